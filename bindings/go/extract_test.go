package ocelli_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"ocelli"
)

func TestRandomWeightsStillFillEveryField(t *testing.T) {
	for seed := range uint64(8) {
		value, result, err := ocelli.Extract[everything](t.Context(), vision(), question,
			ocelli.WithRegex("replaced"), exactly, ocelli.WithTemperature(3), ocelli.WithSeed(seed))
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
	// Random weights would nest until the context is full.
	closing := ocelli.WithLogitBias(map[uint32]float64{']' - 30: 99})
	value, _, err := ocelli.Extract[tree](t.Context(), newSession(t, llama()), question, closing)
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

// dictating makes a tiny model want to write text and then "~". No character may come twice.
func dictating(text string, more ...ocelli.Option) []ocelli.Option {
	bias := map[uint32]float64{}
	for at, letter := range text + "~" {
		bias[uint32(letter-30)] = float64(3000 - 100*at)
	}
	return append(more, ocelli.WithLogitBias(bias), ocelli.WithRepetitionPenalty(10), ocelli.WithStopTokenIDs('~'-30))
}

func TestAPrintedDateBecomesATimeWithWarnings(t *testing.T) {
	when, result, err := ocelli.Extract[time.Time](t.Context(), vision(), say("Well?"), dictating("3/4-25")...)
	equal(t, err, nil)
	equal(t, when, time.Date(2025, time.April, 3, 0, 0, 0, 0, time.UTC))
	equal(t, result.Text, `"2025-04-03T00:00:00"`)
	var codes []ocelli.WarningCode
	for _, warning := range result.Warnings {
		equal(t, warning.Path, new(string))
		codes = append(codes, warning.Code)
	}
	equal(t, codes, []ocelli.WarningCode{ocelli.WarnValueIncomplete, ocelli.WarnAmbiguousDate})

	_, _, err = ocelli.Extract[time.Time](t.Context(), vision(), say("Well?"), dictating("31/2-45")...)
	fails(t, err, ocelli.ErrInvalidAnswer, "31/2-45")
}

func TestDateOrderAndExactMaskTakeEffect(t *testing.T) {
	ask := func(option ocelli.Option) *ocelli.Result {
		options := dictating("3/4-25", ocelli.WithRegex(`\d{4}-\d{2}-\d{2}`), option)
		return must(vision().Generate(t.Context(), say("Well?"), options...))
	}
	settled := ask(ocelli.WithDateOrder(ocelli.MonthFirst))
	equal(t, settled.Text, "2025-03-04")
	equal(t, len(settled.Warnings), 0)
	equal(t, ask(ocelli.WithExactMask(true)).Text[:5], "3425-")
	equal(t, ask(ocelli.Option{}).Warnings[0].Path, nil)
}

func TestDecodeCompletesTimesAndNothingElse(t *testing.T) {
	type Opened struct{ Day time.Time }
	type visit struct {
		Note string
		Opened
		Clock  *time.Time `json:"at"`
		Stamps map[string][]time.Time
	}
	value, err := ocelli.Decode[visit](&ocelli.Result{FinishReason: ocelli.FinishStop, Text: `{
		"Note": "2024-10-18", "unknown": [{"Day": 1e999}], "Day" : "2024-10-18", "at": "14:30:05",
		"Stamps": {"a": ["2024-10-18T14:30:05.5", "2024-10-18t14:30:05z", "2024-10-18T14:30:05+02:00"]}}`})
	equal(t, err, nil)
	equal(t, value.Note, "2024-10-18")
	var times []string
	for _, when := range append(value.Stamps["a"], value.Day, *value.Clock) {
		times = append(times, when.Format(time.RFC3339Nano))
	}
	equal(t, times, []string{
		"2024-10-18T14:30:05.5Z", "2024-10-18T14:30:05Z", "2024-10-18T14:30:05+02:00",
		"2024-10-18T00:00:00Z", "0000-01-01T14:30:05Z",
	})

	for _, text := range []string{`""`, `"soon"`, `"2024-02-31"`, `["2024-10-18"]`, `"2024-10-18`} {
		var failure *ocelli.DecodeError
		if _, err := ocelli.Decode[time.Time](&ocelli.Result{FinishReason: ocelli.FinishStop, Text: text}); !errors.As(err, &failure) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
