package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"errors"
)

// A call ties a context to the library's cancel handle, for as long as some work runs.
type call struct {
	ctx     context.Context
	cancel  *handle[*C.ocelli_cancel]
	unwatch func() bool
}

func beginCall(ctx context.Context) (*call, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var cancel *C.ocelli_cancel
	if err := check(C.ocelli_cancel_new(&cancel)); err != nil {
		return nil, err
	}
	c := &call{ctx: ctx, cancel: own(cancel, func(p *C.ocelli_cancel) { C.ocelli_cancel_free(p) })}
	c.unwatch = context.AfterFunc(ctx, c.trigger)
	return c, nil
}

func (c *call) end() {
	c.unwatch()
	c.cancel.close()
}

func (c *call) trigger() {
	// It fails only once the call has ended, when there is nothing left to cancel.
	_ = c.cancel.use(func(p *C.ocelli_cancel) error { return check(C.ocelli_cancel_trigger(p)) })
}

// poll makes a cancel from a loop's body or a callback count at once. The watcher has a goroutine
// of its own, which may run after the work has ended.
func (c *call) poll() {
	if c.ctx.Err() != nil {
		c.trigger()
	}
}

// explain puts the context's error in place of the library's word for it.
func (c *call) explain(err error) error {
	if errors.Is(err, errCancelled) && c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	return err
}

// A nativeCall is a C function that reads messages and options. It may ignore either.
type nativeCall func(*C.ocelli_messages, *C.ocelli_options) error

// invoke runs work with arguments that this call can cancel.
func (c *call) invoke(messages []Message, settings []setting, work nativeCall) error {
	options, err := newOptions(settings)
	if err != nil {
		return err
	}
	defer C.ocelli_options_free(options)
	list, err := newMessages(messages, options)
	if err != nil {
		return err
	}
	defer C.ocelli_messages_free(list)
	for _, s := range settings {
		if final, isFinal := s.value.(overriding); isFinal {
			if err := (setting{s.name, string(final)}).apply(options); err != nil {
				return err
			}
		}
	}
	err = c.cancel.use(func(cancel *C.ocelli_cancel) error {
		return check(C.ocelli_options_set_cancel(options, cancel))
	})
	if err != nil {
		return err
	}
	return c.explain(c.withProgress(settings, options, func() error { return work(list, options) }))
}

// invoke is for work that is over when one C function returns.
func invoke[O AnyOption](ctx context.Context, messages []Message, options []O, work nativeCall) error {
	c, err := beginCall(ctx)
	if err != nil {
		return err
	}
	defer c.end()
	return c.invoke(messages, settingsOf(options), work)
}
