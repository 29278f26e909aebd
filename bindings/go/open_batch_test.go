package ocelli_test

import (
	"context"
	"testing"

	"ocelli"
)

// On the default precision, for which there is no reference but the same request alone.
func TestARequestJoinsABatchThatStreams(t *testing.T) {
	ctx := t.Context()
	model := must(ocelli.Load(ctx, llamaFolder, ocelli.WithThreads(1)))
	defer model.Close()
	batch := must(newSession(t, model).OpenBatch())
	defer batch.Close()
	equal(t, must(batch.Add(ctx, question, twelve)), 0)
	var texts [2]string
	var results []string
	for chunk, err := range batch.Stream() {
		equal(t, err, nil)
		if texts[0] == "" {
			equal(t, must(batch.Add(ctx, say("Why?"), twelve)), 1)
		}
		texts[chunk.Index] += chunk.Text
		if chunk.Result != nil {
			equal(t, chunk.Result.Text == texts[chunk.Index] && texts[1] != "", true)
			results = append(results, chunk.Result.Text)
		}
	}
	equal(t, len(results), 2)
	equal(t, texts[0], must(model.Generate(ctx, question, twelve)).Text)
	equal(t, texts[1], must(model.Generate(ctx, say("Why?"), twelve)).Text)
}

func TestAnOpenBatchIsPausedCancelledAndClosed(t *testing.T) {
	r, session := referenceNamed(llamaFolder, "text"), newSession(t, llama())
	batch := must(session.OpenBatch())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	fails(t, errorOf(batch.Add(ctx, question, ocelli.WithRegex("[a-"))), ocelli.ErrInvalidConstraint, "unclosed")
	cancelled := must(batch.Add(ctx, question, twelve))
	for range batch.Stream() {
		break
	}
	cancel()
	together(3, func(int) { must(batch.Add(t.Context(), r.messages(), twelve)) })
	ended := 0
	for chunk, err := range batch.Stream() {
		if chunk.Result == nil {
			continue
		}
		if ended++; chunk.Index == cancelled {
			equal(t, err, context.Canceled)
		} else {
			r.check(t, chunk.Result, err)
		}
	}
	equal(t, ended, 4)

	must(batch.Add(t.Context(), question, twelve))
	var errs []error
	for _, err := range batch.Stream() {
		errs = append(errs, err, batch.Close())
	}
	equal(t, errs, []error{nil, nil, ocelli.ErrClosed, nil})
	equal(t, errorOf(batch.Add(t.Context(), question)), ocelli.ErrClosed)
	r.ask(t, session)
}
