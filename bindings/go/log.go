package ocelli

/*
#include <ocelli.h>

void ocelliGoLog(uint32_t, char *, size_t);

static void forward_log(void *data, ocelli_log_level level, const char *message, size_t length) {
	(void)data;
	ocelliGoLog(level, (char *)message, length);
}

static ocelli_error *set_log(int on) {
	return ocelli_set_log_callback(OCELLI_LOG_DEBUG, on ? forward_log : NULL, NULL);
}
*/
import "C"

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
)

var (
	currentLogger atomic.Pointer[slog.Logger]
	loggerChange  sync.Mutex
)

// SetLogger sends the whole process's messages to logger; nil turns the log off, as it is at first.
// Once it has returned, the logger before gets no more. The engines' own messages are at
// [slog.LevelDebug]. The handler must not call this package.
func SetLogger(logger *slog.Logger) error {
	loggerChange.Lock()
	defer loggerChange.Unlock()
	currentLogger.Store(logger)
	// Every level is asked for, since a handler's own may change later.
	return check(C.set_log(C.int(boolToInt(logger != nil))))
}

func logMessage(level C.uint32_t, message string) {
	// A panic must not unwind through the library, and there may be no caller to hand it to.
	defer func() {
		if cause := recover(); cause != nil {
			fmt.Fprintln(os.Stderr, "ocelli: the log handler panicked:", cause)
		}
	}()
	if logger := currentLogger.Load(); logger != nil {
		logger.Log(context.Background(), slogLevel(level), message)
	}
}

func slogLevel(level C.uint32_t) slog.Level {
	switch level {
	case C.OCELLI_LOG_ERROR:
		return slog.LevelError
	case C.OCELLI_LOG_WARNING:
		return slog.LevelWarn
	case C.OCELLI_LOG_INFO:
		return slog.LevelInfo
	}
	return slog.LevelDebug
}
