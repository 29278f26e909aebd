package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// The struct tags that become keywords, with the JSON types that each is for.
var keywords = []struct {
	name  string
	types []string
}{
	{"enum", []string{"string", "integer", "number"}},
	{"pattern", []string{"string"}},
	{"format", []string{"string"}},
	{"minLength", []string{"string"}},
	{"maxLength", []string{"string"}},
	{"minimum", []string{"integer", "number"}},
	{"maximum", []string{"integer", "number"}},
	{"minItems", []string{"array"}},
	{"maxItems", []string{"array"}},
	{"uniqueItems", []string{"array"}},
}

// checkTags finds a keyword that Lookup passes over because it cannot unquote it, as pattern:"\d".
func checkTags(tag reflect.StructTag, path string) error {
	for _, keyword := range keywords {
		if _, has := tag.Lookup(keyword.name); !has && strings.Contains(" "+string(tag), " "+keyword.name+`:"`) {
			return fmt.Errorf("%s: the tag %s is malformed; backslashes must be doubled", path, keyword.name)
		}
	}
	return nil
}

// splitTags parts a list's own keywords from its elements'. An array's length is fixed, so bounds on a
// length are for its elements.
func splitTags(tag reflect.StructTag, kind reflect.Kind) (own, forItems reflect.StructTag) {
	for _, keyword := range keywords {
		text, has := tag.Lookup(keyword.name)
		if !has {
			continue
		}
		pair := reflect.StructTag(fmt.Sprintf("%s:%q ", keyword.name, text))
		if keyword.name == "uniqueItems" || keyword.types[0] == "array" && kind == reflect.Slice {
			own += pair
		} else {
			forItems += pair
		}
	}
	return own, forItems
}

func applyTags(schema *Object, t reflect.Type, tag reflect.StructTag, path string) error {
	jsonType, _ := schema.get("type").(string)
	for _, keyword := range keywords {
		text, has := tag.Lookup(keyword.name)
		if !has {
			continue
		}
		if !slices.Contains(keyword.types, jsonType) {
			return fmt.Errorf("%s: the tag %s does not apply to %v", path, keyword.name, t)
		}
		value, err := tagValue(keyword.name, text, t, jsonType)
		if err != nil {
			return fmt.Errorf("%s: the tag %s: %w", path, keyword.name, err)
		}
		schema.set(keyword.name, value)
	}
	return nil
}

func tagValue(keyword, text string, t reflect.Type, jsonType string) (any, error) {
	switch keyword {
	case "pattern", "format":
		return text, nil
	case "uniqueItems":
		return strconv.ParseBool(text)
	case "minimum", "maximum":
		return number(text, t)
	case "enum":
		var values []any
		for word := range strings.SplitSeq(text, ",") {
			var value any = strings.TrimSpace(word)
			if jsonType != "string" {
				var err error
				if value, err = number(word, t); err != nil {
					return nil, err
				}
			}
			values = append(values, value)
		}
		return values, nil
	}
	return strconv.ParseUint(text, 10, 32)
}

// number checks that a t can hold text.
func number(text string, t reflect.Type) (json.Number, error) {
	text = strings.TrimSpace(text)
	if text == "null" || json.Unmarshal([]byte(text), reflect.New(t).Interface()) != nil {
		return "", fmt.Errorf("%q is not a value of %v", text, t)
	}
	return json.Number(text), nil
}
