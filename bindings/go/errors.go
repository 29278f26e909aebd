package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"errors"
	"fmt"
)

// ErrClosed is the error of a call on, or with, something that has been closed.
var ErrClosed = errors.New("ocelli: use after Close")

// A Code is a kind of [Error], and a target for [errors.Is]. Later releases may add codes.
type Code uint32

// The codes have the numbers of the C header's ocelli_code.
const (
	ErrInvalidArgument   Code = 1  // An argument, option or message list is not valid.
	ErrInvalidImage      Code = 2  // A picture is missing, damaged or in a format that cannot be read.
	ErrInvalidConstraint Code = 3  // A schema, Go type, pattern or grammar cannot be enforced.
	ErrContextOverflow   Code = 4  // The prompt does not fit the model's context.
	ErrLimitExceeded     Code = 5  // An input is larger than a stated limit.
	ErrModelNotFound     Code = 6  // No such folder, and no such model on the hub or in its cache.
	ErrUnsupportedModel  Code = 7  // This build cannot run the model's type, layout or format.
	ErrInvalidModel      Code = 8  // A model's files are incomplete or damaged.
	ErrDownload          Code = 9  // A download failed or was refused.
	ErrEngineNotFound    Code = 10 // No usable ONNX Runtime or OpenVINO library was found.
	ErrDeviceUnavailable Code = 11 // The device is missing, or cannot run the model.
	ErrEngine            Code = 12 // The engine failed while loading or running a graph.
	ErrIO                Code = 13 // A file could not be read or written.
	ErrBusy              Code = 14 // Another call is using the session or the sampler.
	ErrInternal          Code = 15 // A fault in ocelli itself.
	ErrDeadlineExceeded  Code = 17 // The time of [WithTimeout] was up.
	ErrForked            Code = 18 // The handle or the engine is from before a fork.
	ErrInvalidAnswer     Code = 19 // The model wrote a value that cannot fit the constraint, such as 31 February.
)

// Callers get their context's error in place of this one.
const errCancelled Code = C.OCELLI_ERROR_CANCELLED

var codeNames = map[Code]string{
	ErrInvalidArgument:   "invalid argument",
	ErrInvalidImage:      "invalid image",
	ErrInvalidConstraint: "invalid constraint",
	ErrContextOverflow:   "context overflow",
	ErrLimitExceeded:     "limit exceeded",
	ErrModelNotFound:     "model not found",
	ErrUnsupportedModel:  "unsupported model",
	ErrInvalidModel:      "invalid model",
	ErrDownload:          "download",
	ErrEngineNotFound:    "engine not found",
	ErrDeviceUnavailable: "device unavailable",
	ErrEngine:            "engine",
	ErrIO:                "io",
	ErrBusy:              "busy",
	ErrInternal:          "internal",
	errCancelled:         "cancelled",
	ErrDeadlineExceeded:  "deadline exceeded",
	ErrForked:            "forked",
	ErrInvalidAnswer:     "invalid answer",
}

func (c Code) Error() string {
	if name, known := codeNames[c]; known {
		return "ocelli: " + name + " error"
	}
	return fmt.Sprintf("ocelli: error %d", uint32(c))
}

// Is makes [ErrDeadlineExceeded] match [context.DeadlineExceeded], so one check covers both.
func (c Code) Is(target error) bool {
	return c == ErrDeadlineExceeded && target == context.DeadlineExceeded
}

// An Error is a failure that the library reports.
type Error struct {
	Code    Code
	Message string // The cause and the remedy, in English.
}

func (e *Error) Error() string { return "ocelli: " + e.Message }

// Unwrap returns the code.
func (e *Error) Unwrap() error { return e.Code }

func errorf(code Code, format string, arguments ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

// check turns what a C function returned into an error, and frees it.
func check(failure *C.ocelli_error) error {
	if failure == nil {
		return nil
	}
	defer C.ocelli_error_free(failure)
	return &Error{
		Code:    Code(C.ocelli_error_code(failure)),
		Message: C.GoString(C.ocelli_error_message(failure)),
	}
}
