package ocelli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A Generator answers a conversation, as a [*Model] and a [*Session] do.
type Generator interface {
	Generate(ctx context.Context, messages []Message, options ...Option) (*Result, error)
}

// ErrTruncated is the cause of a [DecodeError] whose answer was cut off.
var ErrTruncated = errors.New("the token limit or the context cut it off")

// A DecodeError says that an answer did not become a value.
type DecodeError struct {
	Text string // What the model wrote.
	Err  error  // [ErrTruncated], or the error of [json.Unmarshal].
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("ocelli: cannot decode the answer %.200q: %v", e.Text, e.Err)
}

// Unwrap returns the cause.
func (e *DecodeError) Unwrap() error { return e.Err }

// Extract constrains the answer to the schema of [SchemaFor], in place of any constraint among the
// options, and decodes it. The model is not shown the schema, so say in the messages what you want.
//
// With an error the value is zero, and the result is whatever Generate returned. An answer that was
// cut off is a [*DecodeError] even if it parses, as the start of a number would.
func Extract[T any](ctx context.Context, generator Generator, messages []Message, options ...Option) (T, *Result, error) {
	var value, zero T
	schema, err := SchemaFor[T]()
	if err != nil {
		return zero, nil, err
	}
	result, err := generator.Generate(ctx, messages, append(slices.Clip(options), WithJSONSchema(schema))...)
	if err != nil {
		return zero, result, err
	}
	if result.FinishReason != FinishStop {
		return zero, result, &DecodeError{Text: result.Text, Err: ErrTruncated}
	}
	if err := json.Unmarshal([]byte(result.Text), &value); err != nil {
		return zero, result, &DecodeError{Text: result.Text, Err: err}
	}
	return value, result, nil
}
