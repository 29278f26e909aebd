package ocelli

// #include <ocelli.h>
import "C"

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"unicode/utf8"
)

// An Option sets something for a request or a [Sampler]. Of two for the same thing, the later
// counts. A bad value is reported by the call that gets it. The zero Option sets nothing.
type Option struct{ s setting }

// A LoadOption is as an [Option], for loading a model.
type LoadOption struct{ s setting }

// An AnyOption is an [Option] or a [LoadOption].
type AnyOption interface{ setting() setting }

func (o Option) setting() setting     { return o.s }
func (o LoadOption) setting() setting { return o.s }

// WithOption sets a request's option by its name in the library, to a value as [json.Marshal]
// writes it. Nil unsets an option that has no fixed default.
func WithOption(name string, value any) Option {
	if slices.Contains(optionNames().Loading, name) {
		return option(name, errorf(ErrInvalidArgument, "%s is for loading; use WithLoadOption", name))
	}
	return option(name, value)
}

// WithLoadOption is as [WithOption], for loading.
func WithLoadOption(name string, value any) LoadOption {
	if slices.Contains(optionNames().Generation, name) {
		return loadOption(name, errorf(ErrInvalidArgument, "%s is for requests; use WithOption", name))
	}
	return loadOption(name, value)
}

var optionNames = sync.OnceValue(func() (names struct{ Loading, Generation []string }) {
	// Without the lists, a misplaced option would only go unreported.
	_ = json.Unmarshal([]byte(C.GoString(C.ocelli_options_names())), &names)
	return names
})

// A setting's value is a string, float64, json.RawMessage, overriding, progressFunc, or the error to
// report.
type setting struct {
	name  string
	value any
}

// An overriding text is set last, even over a JSON request's own fields.
type overriding string

func option(name string, value any) Option { return Option{newSetting(name, value)} }

func loadOption(name string, value any) LoadOption { return LoadOption{newSetting(name, value)} }

// newSetting encodes lists and maps at once, so that the caller may go on to change them.
func newSetting(name string, value any) setting {
	var texts []string
	switch value := value.(type) {
	case string, float64, error:
		return setting{name, value}
	case []string:
		texts = value
	case []Tool:
		for _, tool := range value {
			texts = append(texts, tool.Name, tool.Description)
		}
	case map[string]string:
		texts = slices.AppendSeq(slices.Collect(maps.Keys(value)), maps.Values(value))
	}
	// Marshal would put U+FFFD in silently.
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return setting{name, errorf(ErrInvalidArgument, "%s has %q, which is not UTF-8", name, text)}
		}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return setting{name, errorf(ErrInvalidArgument, "the value for %s: %v", name, err)}
	}
	return setting{name, json.RawMessage(encoded)}
}

// list and table keep nil from becoming JSON's null.
func list[T any](values []T) []T {
	return append([]T{}, values...)
}

func table[K comparable, V any](values map[K]V) map[K]V {
	if values == nil {
		return map[K]V{}
	}
	return values
}

func boolToInt(value bool) int {
	if value {
		return 1
	}
	return 0
}

func settingsOf[O AnyOption](options []O) []setting {
	settings := make([]setting, 0, len(options))
	for _, option := range options {
		if any(option) != nil {
			settings = append(settings, option.setting())
		}
	}
	return settings
}

// newOptions makes the library's options, for the caller to free.
func newOptions(settings []setting) (*C.ocelli_options, error) {
	var options *C.ocelli_options
	if err := check(C.ocelli_options_new(&options)); err != nil {
		return nil, err
	}
	for _, s := range settings {
		if err := s.apply(options); err != nil {
			C.ocelli_options_free(options)
			return nil, err
		}
	}
	return options, nil
}

func (s setting) apply(options *C.ocelli_options) error {
	name, n := chars(s.name), length(s.name)
	switch value := s.value.(type) {
	case string:
		return check(C.ocelli_options_set_string(options, name, n, chars(value), length(value)))
	case float64:
		return check(C.ocelli_options_set_float(options, name, n, C.double(value)))
	case json.RawMessage:
		return check(C.ocelli_options_set_json(options, name, n, first[C.char](value), count(value)))
	case error:
		return value
	}
	return nil
}
