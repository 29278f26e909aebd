package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
)

// A Session is one conversation's KV cache. Each request computes only what follows the longest
// prefix that the cache already holds. It gives one answer at a time, and says [ErrBusy] to a second.
type Session struct {
	handle *handle[*C.ocelli_session]
}

// NewSession makes an empty session, which goes on working if the model is closed.
func (m *Model) NewSession() (*Session, error) {
	var session *C.ocelli_session
	err := m.handle.use(func(model *C.ocelli_model) error {
		return check(C.ocelli_session_new(model, &session))
	})
	if err != nil {
		return nil, err
	}
	return &Session{own(session, func(p *C.ocelli_session) { C.ocelli_session_free(p) })}, nil
}

// Generate is as [Model.Generate]. It takes the whole conversation so far.
func (s *Session) Generate(ctx context.Context, messages []Message, options ...Option) (*Result, error) {
	return collect(s.Stream(ctx, messages, options...))
}

// Stream is as [Model.Stream]. It takes the whole conversation so far.
func (s *Session) Stream(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Chunk, error] {
	return stream(ctx, messages, options, s.start)
}

// Continue is as [Session.Generate], with the last request's messages and its answer put before
// these messages. An answer whose loop was left early counts as far as it got. One that failed or
// was cancelled is dropped, with its question.
func (s *Session) Continue(ctx context.Context, messages []Message, options ...Option) (*Result, error) {
	return collect(s.ContinueStream(ctx, messages, options...))
}

// ContinueStream is as [Session.Continue], piece by piece.
func (s *Session) ContinueStream(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Chunk, error] {
	return stream(ctx, messages, options, s.resume)
}

// Close frees the session. An answer that has started goes on.
func (s *Session) Close() error { return s.handle.close() }

func (s *Session) start(list *C.ocelli_messages, o *C.ocelli_options, out **C.ocelli_generation) error {
	return s.handle.use(func(session *C.ocelli_session) error {
		return check(C.ocelli_session_generate(session, list, o, out))
	})
}

func (s *Session) resume(list *C.ocelli_messages, o *C.ocelli_options, out **C.ocelli_generation) error {
	return s.handle.use(func(session *C.ocelli_session) error {
		return check(C.ocelli_session_continue(session, list, o, out))
	})
}
