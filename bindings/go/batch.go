package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
)

// A Request is one conversation of a batch.
type Request struct {
	Messages []Message
	Options  []Option
}

// A BatchItem is the outcome of one request of a batch.
type BatchItem struct {
	Index  int     // The request's place in the slice.
	Result *Result // Nil if the request was refused.
}

// Batch runs requests through shared decoder steps. Requests that begin alike compute that part
// once. It yields every request once, as it ends, with its own error; one that fails does not stop
// the others. If the batch itself fails, each request that is left has that error.
//
// Each range over the sequence runs the batch. Until the loop is left the session is busy, and the
// batch may hold one of the places of [WithMaxConcurrentRequests].
//
// To stream the text, or to add requests while others run, use [Session.OpenBatch].
func (s *Session) Batch(ctx context.Context, requests []Request) iter.Seq2[BatchItem, error] {
	return func(yield func(BatchItem, error) bool) {
		reported := make([]bool, len(requests))
		err := s.runBatch(ctx, requests, func(item BatchItem, err error) bool {
			reported[item.Index] = true
			return yield(item, err)
		})
		if err == nil {
			return
		}
		for index, done := range reported {
			if !done && !yield(BatchItem{Index: index}, err) {
				return
			}
		}
	}
}

// runBatch returns only failures of the whole batch, and none once emit has ended it.
func (s *Session) runBatch(ctx context.Context, requests []Request, emit func(BatchItem, error) bool) error {
	c, err := beginCall(ctx)
	if err != nil {
		return err
	}
	defer c.end()
	worker := startThread()
	defer worker.stop()

	var batch *C.ocelli_batch
	err = s.handle.use(func(session *C.ocelli_session) error {
		return worker.run(func() error { return check(C.ocelli_batch_new(session, &batch)) })
	})
	if err != nil {
		return err
	}
	defer C.ocelli_batch_free(batch)

	// The library numbers only the requests that it accepts.
	var accepted []int
	for index, request := range requests {
		add := func(list *C.ocelli_messages, o *C.ocelli_options) error {
			var number C.size_t
			return check(C.ocelli_batch_add(batch, list, o, &number))
		}
		if err := c.invoke(request.Messages, settingsOf(request.Options), add); err == nil {
			accepted = append(accepted, index)
		} else if !emit(BatchItem{Index: index}, err) {
			return nil
		}
	}

	for {
		var number C.size_t
		var generation *C.ocelli_generation
		c.poll()
		err := worker.run(func() error { return check(C.ocelli_batch_next(batch, &number, &generation)) })
		if err != nil || generation == nil {
			return c.explain(err)
		}
		var piece *C.char
		result, err := c.conclude(generation, check(C.ocelli_generation_next(generation, &piece, nil)))
		C.ocelli_generation_free(generation)
		if !emit(BatchItem{Index: accepted[number], Result: result}, err) {
			return nil
		}
	}
}
