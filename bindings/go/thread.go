package ocelli

import "runtime"

// A thread runs the steps of one answer or batch on an OS thread that runs nothing else.
//
// The library lets a thread that holds one of a model's places in again at once, so goroutines that
// shared threads would exceed max_concurrent_requests. Locking the caller's goroutine instead would
// be fatal under iter.Pull, which cannot yield while locked.
type thread struct {
	steps    chan func() error
	outcomes chan error
}

func startThread() thread {
	t := thread{make(chan func() error), make(chan error)}
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for step := range t.steps {
			t.outcomes <- step()
		}
	}()
	return t
}

func (t thread) run(step func() error) error {
	t.steps <- step
	return <-t.outcomes
}

func (t thread) stop() {
	close(t.steps)
}
