package schema

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"time"
)

var timeParts = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)?T?(?:(\d\d:\d\d:\d\d(?:\.\d+)?)(Z|[+-]\d\d:\d\d)?)?$`)

// CompleteTimes rewrites each string that is bound for a time.Time within a t to the full RFC 3339
// form, which is the only one that it takes. All other bytes stay, as does a text that is not JSON.
func CompleteTimes(t reflect.Type, text string) []byte {
	if !json.Valid([]byte(text)) {
		return []byte(text)
	}
	c := completer{text: text, decoder: json.NewDecoder(strings.NewReader(text))}
	c.decoder.UseNumber()
	c.value(t)
	return append(c.output, text[c.copied:]...)
}

// A completer's text is valid, so its decoder gives no errors.
type completer struct {
	text    string
	decoder *json.Decoder
	// The text up to copied, rewritten.
	output []byte
	copied int
}

// value passes over the next value, which is bound for a t, or for nothing if that is nil.
func (c *completer) value(t reflect.Type) {
	for t != nil && t.Kind() == reflect.Pointer && t.Elem() != t {
		t = t.Elem()
	}
	before := int(c.decoder.InputOffset())
	switch token, _ := c.decoder.Token(); token := token.(type) {
	case string:
		if t != reflect.TypeFor[time.Time]() {
			return
		}
		if full, ok := complete(token); ok {
			content := before + strings.IndexByte(c.text[before:], '"') + 1
			c.output = append(append(c.output, c.text[c.copied:content]...), full...)
			c.copied = int(c.decoder.InputOffset()) - 1
		}
	case json.Delim:
		typeOf := members(t)
		for c.decoder.More() {
			var key string
			if token == '{' {
				name, _ := c.decoder.Token()
				key, _ = name.(string)
			}
			c.value(typeOf(key))
		}
		_, _ = c.decoder.Token()
	}
}

// members says what encoding/json decodes each member or element of a t into.
func members(t reflect.Type) func(key string) reflect.Type {
	var fields []field
	if t != nil && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		switch t.Kind() {
		case reflect.Slice, reflect.Array, reflect.Map:
			return func(string) reflect.Type { return t.Elem() }
		case reflect.Struct:
			fields, _ = fieldsOf(t, "") // A struct that has no schema is left as it is.
		}
	}
	return func(key string) reflect.Type {
		for _, f := range fields {
			if f.key == key {
				return f.Type
			}
		}
		return nil
	}
}

func complete(text string) (string, bool) {
	// RFC 3339 allows a small t or z, which time.Time refuses.
	parts := timeParts.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil || parts[1]+parts[2] == "" {
		return "", false
	}
	return cmp.Or(parts[1], "0000-01-01") + "T" + cmp.Or(parts[2], "00:00:00") + cmp.Or(parts[3], "Z"), true
}
