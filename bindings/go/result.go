package ocelli

import (
	"encoding/json"
	"time"
)

// A FinishReason says why an answer ended. It is empty if it failed. Later releases may add reasons.
type FinishReason string

const (
	FinishStop      FinishReason = "stop"      // At a stop token, a stop string or the constraint's end.
	FinishLength    FinishReason = "length"    // At the token limit, or with the context full.
	FinishCancelled FinishReason = "cancelled" // The context ended.
)

// A Result is an answer. After a beam search, it is the best beam.
type Result struct {
	Text         string       `json:"text"`      // With any values converted. It may start with a space.
	TokenIDs     []uint32     `json:"token_ids"` // As the model wrote them, without the stop token.
	FinishReason FinishReason `json:"finish_reason"`
	StopTokenID  *uint32      `json:"stop_token_id"`       // The token that ended it, if one did.
	Logprobs     []Logprob    `json:"logprobs,omitempty"`  // With [WithLogprobs], one for each token.
	Sequences    []Sequence   `json:"sequences,omitempty"` // With [WithNumBeams], best first.
	Warnings     []Warning    `json:"warnings"`
	Usage        Usage        `json:"usage"`
	Timings      Timings      `json:"timings"`

	// DroppedMessages is how many messages after the system messages [WithDropOldestTurns] left out.
	DroppedMessages int `json:"dropped_messages,omitempty"`
	// Choice is nil unless [WithChoiceProbabilities] asked for it.
	Choice *ChoiceScores `json:"choice,omitempty"`
	// Reasoning is what a thinking model wrote before its answer.
	Reasoning string `json:"reasoning,omitempty"`
	// ToolCalls are those that the model wants made. The finish reason is [FinishStop] after them too.
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
}

// ChoiceScores say how likely the model finds each text of [WithChoice] as its whole answer.
type ChoiceScores struct {
	Index         int       `json:"index"`         // The likeliest choice's place in the list, from 0.
	Probabilities []float64 `json:"probabilities"` // One for each choice, in their order. They sum to 1.
}

// A Sequence is one beam. Its fields are as those of a [Result].
type Sequence struct {
	Text         string       `json:"text"`
	TokenIDs     []uint32     `json:"token_ids"`
	FinishReason FinishReason `json:"finish_reason"`
	StopTokenID  *uint32      `json:"stop_token_id"`
	Logprobs     []Logprob    `json:"logprobs,omitempty"`
	Warnings     []Warning    `json:"warnings"`
	Score        float64      `json:"score"` // The log-probability, after the length penalty.
	Reasoning    string       `json:"reasoning,omitempty"`
	ToolCalls    []ToolCall   `json:"tool_calls,omitempty"`
}

// A Warning names something in a request or its answer that was ambiguous, changed or left out.
type Warning struct {
	Code    WarningCode `json:"code"`
	Message string      `json:"message"` // In English.
	Path    *string     `json:"path"`    // A JSON Pointer to a value of a JSON answer; otherwise nil.
}

// A WarningCode is a kind of [Warning]. Later releases may add codes.
type WarningCode string

const (
	WarnAmbiguousDate   WarningCode = "ambiguous_date"   // A date has another reading.
	WarnAmbiguousNumber WarningCode = "ambiguous_number" // A number has another reading.
	WarnOutOfRange      WarningCode = "out_of_range"     // The model wanted a number that the schema bars.
	WarnRepeatedItem    WarningCode = "repeated_item"    // An item that a set had already was left out.
	WarnValueCut        WarningCode = "value_cut"        // The value cannot hold all that the model wanted.
	WarnValueIncomplete WarningCode = "value_incomplete" // A part that the model left out was filled in.
	WarnListCut         WarningCode = "list_cut"         // An extracted list had not ended at its token limit.
	WarnUnreadableValue WarningCode = "unreadable_value" // An extracted field was left out, or is only a guess.
)

// The warnings about a request.
const (
	WarnDroppedTurns    WarningCode = "dropped_turns"    // The oldest turns were left out to fit the context.
	WarnDroppedText     WarningCode = "dropped_text"     // The chat template left out a message's text.
	WarnDroppedFrames   WarningCode = "dropped_frames"   // Only the first frame of an animation was shown.
	WarnUnspellableText WarningCode = "unspellable_text" // The tokenizer cannot spell some characters.
	WarnIgnoredField    WarningCode = "ignored_field"    // A field of JSON messages was not understood.
	WarnIgnoredSetting  WarningCode = "ignored_setting"  // A setting of the model's generation_config.json was not used.
	WarnReasoningCut    WarningCode = "reasoning_cut"    // Its budget or the token limit ended the reasoning.
	WarnToolCallCut     WarningCode = "tool_call_cut"    // The token limit came inside a call, which is left out.

	WarnAssumedFrameRate WarningCode = "assumed_frame_rate" // A clip in JSON has frames without their times.
)

// A Logprob is a token's log-probability, before penalties, filters and constraints.
type Logprob struct {
	ID        uint32      `json:"id"`
	Logprob   float64     `json:"logprob"`
	Top       []Candidate `json:"top"` // The likeliest tokens at its place.
	ByteRange ByteRange   `json:"byte_range"`
}

// A Candidate is a token that could have stood at some place.
type Candidate struct {
	ID      uint32  `json:"id"`
	Logprob float64 `json:"logprob"`
}

// A ByteRange is a token's place, as Text[Start:End]. It may start or end inside a character.
type ByteRange struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

// Usage counts tokens.
type Usage struct {
	PromptTokens     int `json:"prompt_tokens"`              // In the whole prompt, pictures included.
	CachedTokens     int `json:"cached_tokens"`              // Of those, how many the session already held.
	CompletionTokens int `json:"completion_tokens"`          // In the answer, without the stop token.
	ReasoningTokens  int `json:"reasoning_tokens,omitempty"` // Of those, how many are reasoning.
}

// Timings say where the time went.
type Timings struct {
	Load       time.Duration `json:"load_ns"`        // Loading the model, with any download.
	Vision     time.Duration `json:"vision_ns"`      // Decoding, cutting and encoding the pictures.
	Prefill    time.Duration `json:"prefill_ns"`     // The decoder's pass over the prompt.
	FirstToken time.Duration `json:"first_token_ns"` // From the request to the first token.
	Decode     time.Duration `json:"decode_ns"`      // From the first token to the last.
}

func parseResult(encoded []byte) (*Result, error) {
	result := new(Result)
	wire := struct {
		*Result
		Timings wireTimings `json:"timings"`
	}{Result: result}
	if err := parse(encoded, &wire); err != nil {
		return nil, err
	}
	result.Timings = wire.Timings.timings()
	return result, nil
}

// wireTimings are as the library writes them, in milliseconds.
type wireTimings map[string]any

func (m wireTimings) timings() Timings {
	took := func(name string) time.Duration {
		number, _ := m[name].(float64)
		return time.Duration(number * float64(time.Millisecond))
	}
	return Timings{
		Load:       took("load_ms"),
		Vision:     took("vision_ms"),
		Prefill:    took("prefill_ms"),
		FirstToken: took("first_token_ms"),
		Decode:     took("decode_ms"),
	}
}

func parse(encoded []byte, into any) error {
	if err := json.Unmarshal(encoded, into); err != nil {
		return errorf(ErrInternal, "the library's JSON cannot be read: %v", err)
	}
	return nil
}
