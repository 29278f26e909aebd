package ocelli_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"ocelli"
)

func TestRandomWeightsStillFillEveryField(t *testing.T) {
	for seed := range uint64(8) {
		value, result, err := ocelli.Extract[everything](t.Context(), vision(), question,
			ocelli.WithRegex("replaced"), ocelli.WithTemperature(3), ocelli.WithSeed(seed))
		if err != nil {
			t.Fatal(err)
		}
		if !slices.Contains([]string{"north", "south"}, value.Zone) || value.Stars < 1 || value.Stars > 2 ||
			!slices.Contains([]Payment{"cash", "card"}, value.Paid) || len(value.Codes) == 0 || !value.Host.Is4() {
			t.Errorf("%+v from %s", value, result.Text)
		}
		equal(t, result.Usage.PromptTokens, must(vision().CountTokens(t.Context(), question)))
	}
}

func TestExtractTakesASessionAndARecursiveType(t *testing.T) {
	value, _, err := ocelli.Extract[tree](t.Context(), newSession(t, llama()), question)
	equal(t, err, nil)
	equal(t, value.Branches != nil, true)
}

type longNumber float64

func (longNumber) JSONSchema() string { return `{"const": 123456789}` }

func TestACutAnswerIsAnErrorEvenIfItParses(t *testing.T) {
	value, result, err := ocelli.Extract[longNumber](t.Context(), llama(), question, ocelli.WithMaxNewTokens(3))
	var failure *ocelli.DecodeError
	if !errors.Is(err, ocelli.ErrTruncated) || !errors.As(err, &failure) {
		t.Fatal(err)
	}
	equal(t, value, 0)
	equal(t, failure.Text, result.Text)
	equal(t, strings.HasPrefix(failure.Text, "1"), true)
}

type misdescribed int

func (misdescribed) JSONSchema() string { return `{"const": "word"}` }

func TestAnAnswerThatDoesNotDecodeKeepsItsText(t *testing.T) {
	_, _, err := ocelli.Extract[misdescribed](t.Context(), llama(), question)
	var failure *ocelli.DecodeError
	if errors.Is(err, ocelli.ErrTruncated) || !errors.As(err, &failure) {
		t.Fatal(err)
	}
	equal(t, failure.Text, `"word"`)
}
