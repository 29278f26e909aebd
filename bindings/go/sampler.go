package ocelli

// #include <ocelli.h>
import "C"

import "context"

// A Sampler chooses the tokens of one output from logits that you compute. It needs no model and no
// engine. Of two calls that overlap, the later may say [ErrBusy]. After [ErrLimitExceeded] or
// [ErrInvalidConstraint], close it.
type Sampler struct {
	handle *handle[*C.ocelli_sampler]
}

// An OutputState says how far a sampler's output has come.
type OutputState uint32

const (
	OutputPartial  OutputState = 1 // It does not fit the constraint yet.
	OutputValid    OutputState = 2 // It fits the constraint, if there is one, and may end or go on.
	OutputComplete OutputState = 3 // It fits, and has ended.
)

// NewSampler makes a sampler, and compiles its constraint. It reads the options for sampling,
// penalties, constraints and stop tokens. The penalties read promptIDs, which may be empty. The
// context has no bearing on the sampler afterwards.
func (v *Vocabulary) NewSampler(ctx context.Context, promptIDs []uint32, options ...Option) (*Sampler, error) {
	var made *C.ocelli_sampler
	err := invoke(ctx, nil, options, func(_ *C.ocelli_messages, o *C.ocelli_options) error {
		return v.handle.use(func(vocabulary *C.ocelli_vocabulary) error {
			ids := first[C.uint32_t](promptIDs)
			return check(C.ocelli_sampler_new(vocabulary, o, ids, count(promptIDs), &made))
		})
	})
	if err != nil {
		return nil, err
	}
	return ownSampler(made), nil
}

// Sample picks a token from a model's raw logits, with the penalties, the mask and the filters. It
// does not accept the token. There may be more or fewer logits than the vocabulary has tokens.
func (s *Sampler) Sample(logits []float32) (uint32, error) {
	var id C.uint32_t
	err := s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_sample(p, first[C.float](logits), count(logits), &id))
	})
	return uint32(id), err
}

// Accept adds a token to the output. One outside the mask is [ErrInvalidArgument], and changes nothing.
func (s *Sampler) Accept(id uint32) error {
	return s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_accept(p, C.uint32_t(id)))
	})
}

// Mask fills words with the tokens that the constraint lets come next: token id is bit id%32 of
// words[id/32].
func (s *Sampler) Mask(words []uint32) error {
	return s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_mask(p, first[C.uint32_t](words), count(words)))
	})
}

// ApplyMask sets the logits of the tokens outside the mask to minus infinity, and changes no other.
func (s *Sampler) ApplyMask(logits []float32) error {
	return s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_apply_mask(p, first[C.float](logits), count(logits)))
	})
}

// ForcedTokens returns tokens that the constraint forces next, to accept and to feed in one step.
// None come before the first token, and more may follow these.
func (s *Sampler) ForcedTokens() ([]uint32, error) {
	// As many as the library's own loop feeds at once.
	ids := make([]uint32, 64)
	var n C.size_t
	err := s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_forced_tokens(p, first[C.uint32_t](ids), count(ids), &n))
	})
	if err != nil {
		return nil, err
	}
	return ids[:n], nil
}

// State says whether the tokens accepted so far are a valid output, and whether it has ended.
func (s *Sampler) State() (OutputState, error) {
	var state C.ocelli_output_state
	err := s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_state(p, &state))
	})
	return OutputState(state), err
}

// Rollback takes back the last n accepted tokens, a stop token included. The random numbers go on.
func (s *Sampler) Rollback(n int) error {
	if n < 0 {
		return errorf(ErrInvalidArgument, "cannot take back %d tokens", n)
	}
	return s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_rollback(p, C.size_t(n)))
	})
}

// Reset takes back every token. With a seed, the random numbers start again too.
func (s *Sampler) Reset() error {
	return s.handle.use(func(p *C.ocelli_sampler) error { return check(C.ocelli_sampler_reset(p)) })
}

// Clone makes an independent copy, which will draw the same random numbers.
func (s *Sampler) Clone() (*Sampler, error) {
	var made *C.ocelli_sampler
	err := s.handle.use(func(p *C.ocelli_sampler) error {
		return check(C.ocelli_sampler_clone(p, &made))
	})
	if err != nil {
		return nil, err
	}
	return ownSampler(made), nil
}

// Close frees the sampler.
func (s *Sampler) Close() error { return s.handle.close() }

func ownSampler(made *C.ocelli_sampler) *Sampler {
	return &Sampler{own(made, func(p *C.ocelli_sampler) { C.ocelli_sampler_free(p) })}
}
