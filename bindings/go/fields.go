package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"encoding/json"
)

// An Extraction is the values that a document shows, and how sure each is.
type Extraction struct {
	Value json.RawMessage `json:"value"` // Valid under the schema.
	// Fields has each value that was read or found absent, under its JSON Pointer, such as "/total".
	Fields   map[string]Field `json:"fields"`
	Warnings []Warning        `json:"warnings"`
	Usage    Usage            `json:"usage"` // Summed over all the questions.
	Timings  Timings          `json:"timings"`
}

// A Field says how one value was read.
type Field struct {
	// Confidence is from 0 to 1, to rank values from doubtful to sure.
	Confidence float64 `json:"confidence"`
	// Printed is what the model read, before it was converted. Choices and absent values have none.
	Printed string `json:"printed,omitempty"`
	// Probabilities has the choices of an enum or a bool. One that is not a string is named by its JSON.
	Probabilities map[string]float64 `json:"probabilities,omitempty"`
}

// ExtractFields reads a T from a document, with one question for each field. Small models read far
// better so than in the single pass of [Extract]. The last message has the pictures, PDF pages, clip or text,
// and may have an instruction. The schema of [SchemaFor] replaces any other constraint, and the
// questions come from its names and descriptions.
//
// A field that the document does not show is nil if it is a pointer, and zero if it is tagged omitempty
// or omitzero. Any other field always gets a value. Times are read as by [Decode].
//
// With an error the value is zero. With a [*DecodeError] there is still an extraction.
func ExtractFields[T any](ctx context.Context, model *Model, messages []Message, options ...Option) (T, *Extraction, error) {
	var zero T
	options, err := withSchemaFor[T](options)
	if err != nil {
		return zero, nil, err
	}
	extraction, err := model.ExtractFields(ctx, messages, options...)
	if err != nil {
		return zero, nil, err
	}
	value, err := decode[T](string(extraction.Value))
	return value, extraction, err
}

// ExtractFields is as the function [ExtractFields], for a schema that [WithJSONSchema] gives.
func (m *Model) ExtractFields(ctx context.Context, messages []Message, options ...Option) (*Extraction, error) {
	worker := startThread()
	defer worker.stop()
	var made *C.ocelli_extraction
	err := invoke(ctx, messages, options, func(list *C.ocelli_messages, o *C.ocelli_options) error {
		return m.handle.use(func(model *C.ocelli_model) error {
			return worker.run(func() error { return check(C.ocelli_model_extract(model, list, o, &made)) })
		})
	})
	if err != nil {
		return nil, err
	}
	defer C.ocelli_extraction_free(made)
	var text *C.char
	var n C.size_t
	if err := check(C.ocelli_extraction_json(made, &text, &n)); err != nil {
		return nil, err
	}
	extraction := new(Extraction)
	wire := struct {
		*Extraction
		Timings wireTimings `json:"timings"`
	}{Extraction: extraction}
	if err := parse(copied[byte](text, n), &wire); err != nil {
		return nil, err
	}
	extraction.Timings = wire.Timings.timings()
	return extraction, nil
}
