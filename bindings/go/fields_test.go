package ocelli_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"ocelli"
)

type nothing float64

func (nothing) JSONSchema() string { return `{"type": "null"}` }

func TestFieldsComeWithTheirProbabilities(t *testing.T) {
	type sale struct {
		Payment string     `json:"payment" enum:"cash,card"`
		Paid    bool       `json:"is/paid"`
		Stars   int        `json:"stars,omitempty" enum:"3"`
		Tip     *nothing   `json:"tip"`
		Total   longNumber `json:"total"`
	}
	messages := referenceNamed(visionFolder, "one_image").messages()
	value, read, err := ocelli.ExtractFields[sale](t.Context(), vision(), messages, ocelli.WithRegex("replaced"))
	if err != nil {
		t.Fatal(err)
	}
	payment, paid := read.Fields["/payment"].Probabilities, read.Fields["/is~1paid"].Probabilities
	stars := read.Fields["/stars"].Probabilities
	equal(t, math.Abs(payment["cash"]+payment["card"]-1) < 1e-4, true)
	equal(t, payment[value.Payment], max(payment["cash"], payment["card"]))
	equal(t, value.Paid, paid["true"] >= paid["false"])
	equal(t, value.Stars, map[bool]int{true: 3, false: 0}[stars["3"] >= stars["null"]])
	equal(t, value.Tip, nil)
	equal(t, value.Total, 123456789)
	equal(t, read.Fields["/payment"].Confidence > 0 && read.Usage.PromptTokens > 0 && read.Timings.FirstToken > 0, true)

	fails(t, errorOf(vision().ExtractFields(t.Context(), messages)), ocelli.ErrInvalidArgument, "json_schema")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, errorOf(vision().ExtractFields(ctx, messages)), context.Canceled)
}

func TestAFieldKeepsWhatWasPrinted(t *testing.T) {
	// Under these biases the model wants to write the date, and then the stop token.
	biases := map[uint32]float64{96: 1000}
	for at, letter := range "3/4-25" {
		biases[uint32(letter)-30] = float64(3000 - 100*at)
	}
	value, read, err := ocelli.ExtractFields[struct {
		Date time.Time `json:"date" format:"date"`
	}](t.Context(), llama(), say("Well?"),
		ocelli.WithLogitBias(biases), ocelli.WithRepetitionPenalty(10), ocelli.WithStopTokenIDs(96))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, value.Date, time.Date(2025, time.April, 3, 0, 0, 0, 0, time.UTC))
	equal(t, read.Fields["/date"].Printed, "3/4-25")
	equal(t, read.Warnings[0].Code, ocelli.WarnAmbiguousDate)
	equal(t, *read.Warnings[0].Path, "/date")
}

func TestChoicesAreScoredOnRequest(t *testing.T) {
	names := []string{"one", "two", "ten"}
	equal(t, must(llama().Generate(t.Context(), question, ocelli.WithChoice(names...))).Choice, nil)
	result := must(llama().Generate(t.Context(), question, ocelli.WithChoice(names...), ocelli.WithChoiceProbabilities(true)))
	each := result.Choice.Probabilities
	equal(t, result.Text, names[result.Choice.Index])
	equal(t, each[result.Choice.Index], slices.Max(each))
	equal(t, math.Abs(each[0]+each[1]+each[2]-1) < 1e-4, true)
}
