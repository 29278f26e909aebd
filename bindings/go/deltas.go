package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"iter"
)

// A Delta is what a streamed answer has gained. Its parts were written in the order of the fields.
type Delta struct {
	Reasoning string     // In whole characters.
	Text      string     // In whole characters.
	ToolCalls []ToolCall // Those that have become whole.
	// Result is nil but in the last delta, which has nothing else, and there too if the request was refused.
	Result *Result
}

// Deltas is as [Model.Stream], but also yields the reasoning and the calls as they come.
func (m *Model) Deltas(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Delta, error] {
	return deltas(ctx, messages, options, m.start)
}

// Deltas is as [Model.Deltas]. It takes the whole conversation so far.
func (s *Session) Deltas(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Delta, error] {
	return deltas(ctx, messages, options, s.start)
}

// ContinueDeltas is as [Session.ContinueStream], with the reasoning and the calls.
func (s *Session) ContinueDeltas(ctx context.Context, messages []Message, options ...Option) iter.Seq2[Delta, error] {
	return deltas(ctx, messages, options, s.resume)
}

// nextDelta gives nil once the answer has ended.
func nextDelta(generation *C.ocelli_generation) (*Delta, error) {
	lent := C.ocelli_delta{size: C.sizeof_ocelli_delta}
	if err := check(C.ocelli_generation_next_delta(generation, &lent)); err != nil || lent.has_ended != 0 {
		return nil, err
	}
	delta := &Delta{
		Reasoning: copiedText(lent.reasoning, lent.reasoning_length),
		Text:      copiedText(lent.text, lent.text_length),
	}
	for index := range lent.tool_call_count {
		call := C.ocelli_tool_call{size: C.sizeof_ocelli_tool_call}
		if err := check(C.ocelli_generation_tool_call(generation, lent.first_tool_call+index, &call)); err != nil {
			return nil, err
		}
		arguments := copied[byte](call.arguments, call.arguments_length)
		delta.ToolCalls = append(delta.ToolCalls, ToolCall{C.GoString(call.id), C.GoString(call.name), arguments})
	}
	return delta, nil
}
