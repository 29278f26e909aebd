package ocelli

import (
	"encoding/json"
	"reflect"

	"ocelli/internal/schema"
)

// A SchemaProvider is a type that gives its own JSON Schema, such as an enum or one with an
// UnmarshalJSON method. The method is called on a zero value. Its schema is placed inside a larger
// one, so it cannot use $ref.
type SchemaProvider interface {
	JSONSchema() string
}

// SchemaFor derives the JSON Schema of what [Decode] reads into a T.
//
// Fields come in the order declared, under their json tags, with embedded structs flattened. They are
// required unless tagged omitempty or omitzero, and no others are allowed. A pointer may be null.
// Integers stay within their type. A time.Time is a date-time, unless its format tag says date or time,
// and any other encoding.TextUnmarshaler is a string. A map's keys fit their type's schema, if that is
// a [SchemaProvider]. Types may be recursive.
//
// These struct tags set the keyword of the same name:
//
//	enum                                    on strings and numbers, separated by commas
//	pattern, format, minLength, maxLength   on strings
//	minimum, maximum                        on numbers
//	minItems, maxItems                      on slices
//	uniqueItems                             on slices and arrays, as true or false
//	description                             on any field
//
// On a slice or an array, the first three rows apply to its elements.
//
// Interfaces, channels, functions, complex numbers, byte slices, maps whose keys are not strings, the
// json tag's "string" option, and a json.Unmarshaler that is no [SchemaProvider] are
// [ErrInvalidConstraint], with a message that names the field.
func SchemaFor[T any]() (string, error) {
	derived, err := schema.Of(reflect.TypeFor[T]())
	if err != nil {
		return "", errorf(ErrInvalidConstraint, "no JSON Schema for %v", err)
	}
	text, err := json.Marshal(derived)
	if err != nil {
		return "", errorf(ErrInvalidConstraint, "no JSON Schema for %v: %v", reflect.TypeFor[T](), err)
	}
	return string(text), nil
}
