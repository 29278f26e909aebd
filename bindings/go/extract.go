package ocelli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"ocelli/internal/schema"
)

// A Generator answers a conversation, as a [*Model] and a [*Session] do.
type Generator interface {
	Generate(ctx context.Context, messages []Message, options ...Option) (*Result, error)
}

// ErrTruncated is the cause of a [DecodeError] whose answer was cut off.
var ErrTruncated = errors.New("the token limit or the context cut it off")

// A DecodeError says that an answer did not become a value.
type DecodeError struct {
	Text string // The answer's text.
	Err  error  // [ErrTruncated], or the error of [json.Unmarshal].
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("ocelli: cannot decode the answer %.200q: %v", e.Text, e.Err)
}

// Unwrap returns the cause.
func (e *DecodeError) Unwrap() error { return e.Err }

// Extract constrains the answer to the schema of [SchemaFor], in place of any constraint among the
// options or in a JSON request, and reads it with [Decode]. The model is not shown the schema, so say
// in the messages what you want. For the values of a document, [ExtractFields] reads better.
//
// With an error the value is zero, and the result is whatever Generate returned. Without one, see
// [Result.Warnings] for what was ambiguous or changed.
func Extract[T any](ctx context.Context, generator Generator, messages []Message, options ...Option) (T, *Result, error) {
	var zero T
	options, err := withSchemaFor[T](options)
	if err != nil {
		return zero, nil, err
	}
	result, err := generator.Generate(ctx, messages, options...)
	if err != nil {
		return zero, result, err
	}
	value, err := Decode[T](result)
	return value, result, err
}

func withSchemaFor[T any](options []Option) ([]Option, error) {
	derived, err := SchemaFor[T]()
	return append(slices.Clip(options), Option{setting{"json_schema", overriding(derived)}}), err
}

// Decode reads an answer that had the schema of [SchemaFor], such as one from a stream or a batch.
//
// It is [json.Unmarshal], except that a [time.Time] may lack what documents leave out. As with
// [time.Parse], one without a zone is in UTC, one without a time of day is at midnight, and one without
// a date is on 1 January of year 0.
//
// Its errors are [*DecodeError]. An answer that was cut off is one even if it parses, as the start of
// a number would.
func Decode[T any](result *Result) (T, error) {
	var zero T
	if result.FinishReason != FinishStop {
		return zero, &DecodeError{Text: result.Text, Err: ErrTruncated}
	}
	return decode[T](result.Text)
}

func decode[T any](text string) (T, error) {
	var value, zero T
	if err := json.Unmarshal(schema.CompleteTimes(reflect.TypeFor[T](), text), &value); err != nil {
		return zero, &DecodeError{Text: text, Err: err}
	}
	return value, nil
}
