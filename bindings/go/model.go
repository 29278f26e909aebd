package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
)

// A Model is loaded weights. Any number of goroutines may use it at once.
type Model struct {
	handle *handle[*C.ocelli_model]
}

// Load loads a folder, a GGUF file or a hub name. The first load of a hub model downloads it, and
// the first with each engine and precision writes its graphs into ocelli's cache. The context can
// end those two, and has no bearing on the model afterwards.
func Load(ctx context.Context, name string, options ...LoadOption) (*Model, error) {
	var loaded *Model
	returned := false
	defer func() {
		// A progress callback's panic comes after the load, which may have succeeded.
		if !returned && loaded != nil {
			loaded.Close()
		}
	}()
	err := invoke(ctx, nil, options, func(_ *C.ocelli_messages, o *C.ocelli_options) error {
		var model *C.ocelli_model
		if err := check(C.ocelli_model_load(chars(name), length(name), o, &model)); err != nil {
			return err
		}
		loaded = &Model{own(model, func(p *C.ocelli_model) { C.ocelli_model_free(p) })}
		return nil
	})
	returned = true
	return loaded, err
}

// Prepare writes a self-contained copy of a model into a new or empty folder, to ship and to load
// like any other. It needs no engine.
func Prepare(ctx context.Context, name, folder string, options ...LoadOption) error {
	return invoke(ctx, nil, options, func(_ *C.ocelli_messages, o *C.ocelli_options) error {
		return check(C.ocelli_prepare(chars(name), length(name), chars(folder), length(folder), o))
	})
}

// Generate returns the assistant's answer to a conversation. If the answer fails or the context ends
// once it has started, the result so far comes with the error.
func (m *Model) Generate(ctx context.Context, messages []Message, options ...Option) (*Result, error) {
	return collect(m.Stream(ctx, messages, options...))
}

// Stream is as [Model.Generate], piece by piece. The last chunk, and only that, has the result, the
// error, or both.
//
// Each range over the sequence makes the request, and reads the messages only then. Leaving the loop
// ends the answer. Until then it holds one of the places of [WithMaxConcurrentRequests], but
// gives that up to a request that has waited for a second while the loop's body ran.
func (m *Model) Stream(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Chunk, error] {
	return stream(ctx, messages, options, m.start)
}

func (m *Model) start(list *C.ocelli_messages, o *C.ocelli_options, out **C.ocelli_generation) error {
	return m.handle.use(func(model *C.ocelli_model) error {
		return check(C.ocelli_model_generate(model, list, o, out))
	})
}

// CountTokens returns how many tokens the prompt would have, without running the model.
func (m *Model) CountTokens(ctx context.Context, messages []Message, options ...Option) (int, error) {
	var n C.size_t
	err := invoke(ctx, messages, options, func(list *C.ocelli_messages, o *C.ocelli_options) error {
		return m.handle.use(func(model *C.ocelli_model) error {
			return check(C.ocelli_model_count_tokens(model, list, o, &n))
		})
	})
	return int(n), err
}

// Close lets go of the model. The weights go once its sessions and answers have gone too.
func (m *Model) Close() error { return m.handle.close() }
