package ocelli_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"ocelli"
)

type Payment string

func (Payment) JSONSchema() string { return `{"enum": ["cash", "card"]}` }

type stamp struct {
	ID     uint8
	Hidden bool `json:"zone"`
}

type tree struct {
	Branches []tree `json:"branches" maxItems:"1"`
}

type everything struct {
	Zone string `json:"zone" enum:"north, south" description:"Where"`
	stamp
	Count   int64      `json:"count"`
	Stars   int8       `json:"stars" enum:"1,2"`
	Price   *float32   `json:"price,omitempty" minimum:"0" maximum:"9.5"`
	Codes   []string   `json:"codes" pattern:"^\\d$" minItems:"1" maxItems:"2"`
	Corner  [2]bool    `json:"corner"`
	Paid    Payment    `json:"paid"`
	When    time.Time  `json:"when,omitzero"`
	Host    netip.Addr `json:"host" format:"ipv4"`
	Tree    tree       `json:"tree"`
	Skipped chan int   `json:"-"`
	private func()
}

func TestASchemaFollowsItsType(t *testing.T) {
	equal(t, must(ocelli.SchemaFor[everything]()), strings.Join(strings.Fields(`{"type":"object","properties":{
		"zone":{"type":"string","enum":["north","south"],"description":"Where"},
		"ID":{"type":"integer","minimum":0,"maximum":255},
		"count":{"type":"integer","minimum":-9223372036854775808,"maximum":9223372036854775807},
		"stars":{"type":"integer","minimum":-128,"maximum":127,"enum":[1,2]},
		"price":{"anyOf":[{"type":"number","minimum":0,"maximum":9.5},{"type":"null"}]},
		"codes":{"type":"array","items":{"type":"string","pattern":"^\\d$"},"minItems":1,"maxItems":2},
		"corner":{"type":"array","items":{"type":"boolean"},"minItems":2,"maxItems":2},
		"paid":{"enum":["cash","card"]},
		"when":{"type":"string","format":"date-time"},
		"host":{"type":"string","format":"ipv4"},
		"tree":{"$ref":"#/$defs/type1"}},
		"required":["zone","ID","count","stars","codes","corner","paid","host","tree"],
		"additionalProperties":false,
		"$defs":{"type1":{"type":"object",
			"properties":{"branches":{"type":"array","items":{"$ref":"#/$defs/type1"},"maxItems":1}},
			"required":["branches"],"additionalProperties":false}}}`), ""))
	equal(t, must(ocelli.SchemaFor[map[string]json.Number]()), `{"type":"object","additionalProperties":{"type":"number"}}`)
	equal(t, must(ocelli.SchemaFor[struct{}]()), `{"type":"object","properties":{},"required":[],"additionalProperties":false}`)
}

func TestWideIntegersSetsAndNamedKeys(t *testing.T) {
	equal(t, must(ocelli.SchemaFor[uint64]()), `{"type":"integer","minimum":0,"maximum":18446744073709551615}`)
	equal(t, must(ocelli.SchemaFor[map[Payment]bool]()),
		`{"type":"object","additionalProperties":{"type":"boolean"},"propertyNames":{"enum":["cash","card"]}}`)

	type wallet struct {
		Ways  []Payment        `json:"ways" uniqueItems:"true" minItems:"2"`
		Limit map[Payment]bool `json:"limit"`
		Most  uint64           `json:"most" minimum:"18446744073709551615"`
	}
	for seed := range uint64(4) {
		value, _, err := ocelli.Extract[wallet](t.Context(), vision(), question,
			exactly, ocelli.WithTemperature(3), ocelli.WithSeed(seed))
		equal(t, err, nil)
		equal(t, slices.Sorted(slices.Values(value.Ways)), []Payment{"card", "cash"})
		equal(t, value.Most, math.MaxUint64)
		delete(value.Limit, "cash")
		delete(value.Limit, "card")
		equal(t, len(value.Limit), 0)
	}
}

type (
	Left    struct{ Name string }
	Right   struct{ Name string }
	garbled int
)

func (garbled) JSONSchema() string { return "[" }

func refused[T any](t *testing.T, words string) {
	t.Helper()
	fails(t, errorOf(ocelli.SchemaFor[T]()), ocelli.ErrInvalidConstraint, words)
}

func TestUnsupportedTypesAreNamed(t *testing.T) {
	type order struct{ Lines []struct{ Extra any } }
	refused[order](t, "order.Lines[].Extra: interface {}")
	refused[complex64](t, "complex64")
	refused[[]byte](t, "base64")
	refused[map[int]string](t, "keys")
	refused[big.Int](t, "JSONSchema method")
	refused[garbled](t, "JSON object")
	refused[struct{ *stamp }](t, "embedded pointer")
	refused[struct {
		Left
		Right
	}](t, `two fields are named "Name"`)
	refused[struct {
		N int `json:",string"`
	}](t, "string option")
	refused[struct {
		N uint8 `enum:"1,256"`
	}](t, `"256" is not a value of uint8`)
	refused[struct {
		N []int `maxLength:"3"`
	}](t, "maxLength does not apply to int")
	refused[struct {
		S string `maxLength:"-1"`
	}](t, "maxLength")
}
