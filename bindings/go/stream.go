package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
)

// A Chunk is one step of a streamed answer.
type Chunk struct {
	// Text is one or more whole characters, or empty in the last chunk.
	Text string
	// Result is nil but in the last chunk, and there too if the request was refused.
	Result *Result
}

type starter func(*C.ocelli_messages, *C.ocelli_options, **C.ocelli_generation) error

// stream leaves out all but the text.
func stream(ctx context.Context, messages []Message, options []Option, start starter) iter.Seq2[Chunk, error] {
	all := deltas(ctx, messages, options, start)
	return func(yield func(Chunk, error) bool) {
		for delta, err := range all {
			isLast := delta.Result != nil || err != nil
			if (isLast || delta.Text != "") && !yield(Chunk{delta.Text, delta.Result}, err) {
				return
			}
		}
	}
}

// deltas makes nothing until it is ranged over, so a sequence that is dropped leaks nothing.
func deltas(ctx context.Context, messages []Message, options []Option, start starter) iter.Seq2[Delta, error] {
	settings := settingsOf(options)
	return func(yield func(Delta, error) bool) {
		wanted := true
		result, err := generate(ctx, messages, settings, start, func(delta Delta) bool {
			wanted = yield(delta, nil)
			return wanted
		})
		// The generation is freed by now, so the loop's body may ask the session again.
		if wanted {
			yield(Delta{Result: result}, err)
		}
	}
}

func collect(chunks iter.Seq2[Chunk, error]) (result *Result, err error) {
	for chunk, failure := range chunks {
		result, err = chunk.Result, failure
	}
	return result, err
}

// generate runs one request, and returns nothing if emit ends it.
func generate(
	ctx context.Context, messages []Message, settings []setting, start starter, emit func(Delta) bool,
) (*Result, error) {
	c, err := beginCall(ctx)
	if err != nil {
		return nil, err
	}
	defer c.end()
	worker := startThread()
	defer worker.stop()

	var generation *C.ocelli_generation
	err = c.invoke(messages, settings, func(list *C.ocelli_messages, o *C.ocelli_options) error {
		return worker.run(func() error { return start(list, o, &generation) })
	})
	if err != nil {
		return nil, err
	}
	defer C.ocelli_generation_free(generation)

	for {
		var delta *Delta
		c.poll()
		err := worker.run(func() (err error) {
			delta, err = nextDelta(generation)
			return err
		})
		if delta == nil {
			return c.conclude(generation, err)
		}
		if !emit(*delta) {
			return nil, nil
		}
	}
}

// conclude reads a generation that has ended, perhaps with failure.
func (c *call) conclude(generation *C.ocelli_generation, failure error) (*Result, error) {
	var text *C.char
	var n C.size_t
	var result *Result
	err := check(C.ocelli_generation_json(generation, &text, &n))
	if err == nil {
		result, err = parseResult(copied[byte](text, n))
	}
	if failure != nil {
		return result, c.explain(failure)
	}
	if err == nil && result.FinishReason == FinishCancelled {
		return result, c.explain(errCancelled)
	}
	return result, err
}
