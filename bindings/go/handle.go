package ocelli

import (
	"runtime"
	"sync"
)

// A handle owns one of the library's pointers. It counts the calls that use it, because a free must
// not overlap them, and waiting for them in close would deadlock a caller who is inside one.
type handle[P any] struct {
	pointer  P
	free     func(P)
	backstop runtime.Cleanup

	mutex  sync.Mutex
	users  int
	closed bool
}

func own[P any](pointer P, free func(P)) *handle[P] {
	h := &handle[P]{pointer: pointer, free: free}
	h.backstop = runtime.AddCleanup(h, free, pointer)
	return h
}

// use lends the pointer to call. The nil handle of a zero value counts as closed.
func (h *handle[P]) use(call func(P) error) error {
	if h == nil || !h.enter() {
		return ErrClosed
	}
	// This also keeps h reachable, and so the backstop from running, until call has returned.
	defer h.leave()
	return call(h.pointer)
}

func (h *handle[P]) enter() bool {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.closed {
		h.users++
	}
	return !h.closed
}

func (h *handle[P]) leave() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.users--
	h.freeIfUnused()
}

func (h *handle[P]) close() error {
	if h == nil {
		return nil
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if !h.closed {
		h.closed = true
		h.freeIfUnused()
	}
	return nil
}

func (h *handle[P]) freeIfUnused() {
	if h.closed && h.users == 0 {
		h.backstop.Stop()
		h.free(h.pointer)
	}
}
