package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

type field struct {
	reflect.StructField
	key      string
	optional bool
	// Of fields with one key, encoding/json takes the shallowest, and then one named by its tag.
	// That one has the lowest rank.
	rank int
}

// fieldsOf lists the fields that encoding/json fills, in the order declared.
func fieldsOf(t reflect.Type, path string) ([]field, error) {
	all, err := flatten([]reflect.Type{t}, path)
	if err != nil {
		return nil, err
	}
	var visible []field
	for _, f := range all {
		if slices.ContainsFunc(all, func(other field) bool { return other.key == f.key && other.rank < f.rank }) {
			continue
		}
		// encoding/json would drop both without a word.
		if slices.ContainsFunc(visible, func(other field) bool { return other.key == f.key }) {
			return nil, fmt.Errorf("%s: two fields are named %q in JSON", path, f.key)
		}
		visible = append(visible, f)
	}
	return visible, nil
}

// flatten lists the fields of the last struct of chain, which each one before it embeds.
func flatten(chain []reflect.Type, path string) ([]field, error) {
	var fields []field
	t := chain[len(chain)-1]
	for i := range t.NumField() {
		f := t.Field(i)
		target := f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		embedsStruct := f.Anonymous && target.Kind() == reflect.Struct
		if f.Tag.Get("json") == "-" || !(f.IsExported() || embedsStruct) {
			continue
		}
		words := strings.Split(f.Tag.Get("json"), ",")
		key, flags := words[0], words[1:]
		switch {
		case !f.IsExported() && target != f.Type:
			return nil, fmt.Errorf("%s.%s: an unexported embedded pointer cannot be set", path, f.Name)
		case slices.Contains(flags, "string"):
			return nil, fmt.Errorf("%s.%s: the json tag's string option is not supported", path, f.Name)
		case strings.ContainsFunc(key, isBarredFromKeys):
			return nil, fmt.Errorf("%s.%s: encoding/json ignores the name %q", path, f.Name, key)
		case embedsStruct && key == "":
			if slices.Contains(chain, target) {
				continue
			}
			inner, err := flatten(append(slices.Clip(chain), target), path)
			if err != nil {
				return nil, err
			}
			fields = append(fields, inner...)
		default:
			rank := 2 * len(chain)
			if key == "" {
				rank++
			}
			optional := slices.Contains(flags, "omitempty") || slices.Contains(flags, "omitzero")
			fields = append(fields, field{f, cmp.Or(key, f.Name), optional, rank})
		}
	}
	return fields, nil
}

func isBarredFromKeys(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
}
