package ocelli

/*
#include <ocelli.h>

void ocelliGoProgress(uintptr_t, uint32_t, char *, size_t, uint64_t, uint64_t);

static void forward_progress(void *id, ocelli_task task, const char *name, size_t length,
                             uint64_t done, uint64_t total) {
	ocelliGoProgress((uintptr_t)id, task, (char *)name, length, done, total);
}

static ocelli_error *set_progress(ocelli_options *options, uintptr_t id) {
	return ocelli_options_set_progress_callback(options, forward_progress, (void *)id);
}
*/
import "C"

import (
	"runtime/cgo"
	"sync"
)

// A Task is a slow part of loading. Later releases may add tasks.
type Task uint32

const (
	TaskDownload Task = 1 // Fetching a file from the hub. The units are bytes.
	TaskPrepare  Task = 2 // Writing a graph for an engine. The units are its operations.
)

// Progress says how far a task has come. A task's last report has Done == Total.
type Progress struct {
	Task        Task
	Name        string // The file or the graph.
	Done, Total int64
}

// WithProgress has report told of downloads and of graphs being written, while [Load], [Prepare] or
// [Inspect] runs. Its calls come one at a time, from another goroutine. It may cancel the context,
// but must not call this package. If it panics, the work is cancelled and the caller panics.
func WithProgress(report func(Progress)) LoadOption {
	return LoadOption{setting{value: progressFunc(report)}}
}

type progressFunc func(Progress)

// withProgress runs work with the last progress function among settings, if any, set in options.
func (c *call) withProgress(settings []setting, options *C.ocelli_options, work func() error) error {
	var report progressFunc
	for _, s := range settings {
		if function, is := s.value.(progressFunc); is {
			report = function
		}
	}
	if report == nil {
		return work()
	}

	// The library orders the calls already, but Go's memory model does not know that.
	var order sync.Mutex
	var panicked any
	id := cgo.NewHandle(func(progress Progress) {
		order.Lock()
		defer order.Unlock()
		defer func() {
			if cause := recover(); cause != nil {
				panicked = cause
				c.trigger()
			}
		}()
		if panicked == nil {
			report(progress)
			c.poll()
		}
	})
	defer id.Delete()
	if err := check(C.set_progress(options, C.uintptr_t(id))); err != nil {
		return err
	}
	err := work()
	order.Lock()
	defer order.Unlock()
	if panicked != nil {
		panic(panicked)
	}
	return err
}
