package ocelli

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func try(t *testing.T, options ...AnyOption) error {
	_, err := Inspect(t.Context(), "../../tests/fixtures/llama", nil, options...)
	return err
}

func covers[O AnyOption](t *testing.T, options []O, names []string) {
	var set []string
	for _, typed := range options {
		name := typed.setting().name
		set = append(set, name)
		// A bad option after it fails the call, and is the one named only if this one was taken.
		if err := try(t, typed, option("after", errors.ErrUnsupported)); err != errors.ErrUnsupported {
			t.Errorf("%s: %v", name, err)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(set)), slices.Sorted(slices.Values(names))) {
		t.Errorf("the options set %v, and the library has %v", set, names)
	}
}

func TestEveryOptionOfTheLibraryIsTyped(t *testing.T) {
	covers(t, requestOptions, optionNames().Generation)
	covers(t, loadOptions, optionNames().Loading)
}

func TestBadOptionsAreNamed(t *testing.T) {
	for words, option := range map[string]AnyOption{
		"top_k":          WithTopK(-1),
		"top_p":          WithTopP(math.NaN()),
		"logit_bias":     WithLogitBias(map[uint32]float64{1: math.Inf(-1)}),
		"date_order":     WithDateOrder("ymd"),
		"not UTF-8":      WithChoice("\xff"),
		"precision":      WithPrecision("f64"),
		"tokens":         WithOption("tokens", 1),
		"chan":           WithOption("seed", make(chan int)),
		"WithLoadOption": WithOption("precision", "f32"),
		"WithOption":     WithLoadOption("top_k", 1),
	} {
		if err := try(t, option); !errors.Is(err, ErrInvalidArgument) || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q in %v", words, err)
		}
	}
}

func TestOptionsByNameAndEmptyOnes(t *testing.T) {
	err := try(t, nil, Option{}, LoadOption{}, WithLogitBias(nil), WithOption("seed", nil),
		WithStopTokenIDs(), WithStopStrings(), WithOpenVINOProperties(nil),
		WithOption("json_schema", json.RawMessage(`{"type": "integer"}`)), WithLoadOption("threads", 1))
	if err != nil {
		t.Error(err)
	}
}

func TestATimeoutIsRoundedUp(t *testing.T) {
	got := []int64{milliseconds(-1), milliseconds(0), milliseconds(1), milliseconds(time.Second)}
	if !slices.Equal(got, []int64{0, 0, 1, 1000}) {
		t.Error(got)
	}
}
