package schema

import (
	"reflect"
	"strings"
	"testing"
)

// go vet refuses such a tag in a declaration.
func TestATagThatCannotBeUnquotedIsNotIgnored(t *testing.T) {
	field := reflect.StructField{Name: "Codes", Type: reflect.TypeFor[[]string](), Tag: `pattern:"\d"`}
	_, err := Of(reflect.StructOf([]reflect.StructField{field}))
	if err == nil || !strings.Contains(err.Error(), "Codes: the tag pattern is malformed") {
		t.Error(err)
	}
}
