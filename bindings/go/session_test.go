package ocelli_test

import (
	"context"
	"slices"
	"testing"

	"ocelli"
)

func TestASessionReusesItsCache(t *testing.T) {
	r, session := referenceNamed(visionFolder, "one_image"), newSession(t, vision())
	equal(t, r.ask(t, session).Usage.CachedTokens, 0)
	equal(t, r.ask(t, session).Usage.CachedTokens, len(r.PromptTokenIDs)-1)
}

func TestContinuingIsAsSendingTheWholeConversation(t *testing.T) {
	r := referenceNamed(llamaFolder, "turns")
	whole, session := r.messages(), newSession(t, llama())
	opening := []ocelli.Message{ocelli.System(whole[0].Parts...), ocelli.User(whole[1].Parts...)}
	answer := r.Messages[2].Content[0].Text
	equal(t, ocelli.Assistant(ocelli.Text(answer)), whole[2])

	equal(t, must(session.Continue(t.Context(), opening, ocelli.WithChoice(answer))).Text, answer)
	_, result := drain(t, session.ContinueStream(t.Context(), whole[3:], twelve))
	r.check(t, result, nil)
	equal(t, result.Usage.CachedTokens > 0, true)
}

func TestASessionIsBusyAtTheFirstChunkAndFreeAtTheLast(t *testing.T) {
	session := newSession(t, llama())
	var attempts []error
	for _, err := range session.Stream(t.Context(), question, twelve) {
		equal(t, err, nil)
		attempts = append(attempts, errorOf(session.Generate(t.Context(), question, twelve)))
	}
	fails(t, attempts[0], ocelli.ErrBusy, "still answering")
	equal(t, attempts[len(attempts)-1], nil)
}

func TestABatchGivesEachRequestItsOwnOutcome(t *testing.T) {
	all := references(visionFolder)
	requests := []ocelli.Request{
		{Messages: question, Options: []ocelli.Option{ocelli.WithRegex("[a-")}},
		{Messages: question, Options: []ocelli.Option{ocelli.WithTimeout(0)}},
	}
	for _, r := range all {
		requests = append(requests, ocelli.Request{Messages: r.messages(), Options: []ocelli.Option{twelve}})
	}
	seen := make([]int, len(requests))
	for item, err := range newSession(t, vision()).Batch(t.Context(), requests) {
		switch seen[item.Index]++; item.Index {
		case 0:
			fails(t, err, ocelli.ErrInvalidConstraint, "unclosed")
		case 1:
			fails(t, err, ocelli.ErrDeadlineExceeded, "timeout_ms")
		default:
			all[item.Index-2].check(t, item.Result, err)
		}
	}
	equal(t, seen, slices.Repeat([]int{1}, len(requests)))
}

func TestABatchThatIsLeftCancelledOrRefused(t *testing.T) {
	r, session := referenceNamed(llamaFolder, "text"), newSession(t, llama())
	requests := []ocelli.Request{
		{Messages: r.messages(), Options: []ocelli.Option{ocelli.WithMaxNewTokens(1)}},
		{Messages: r.messages(), Options: []ocelli.Option{twelve}},
	}
	for range session.Batch(t.Context(), requests) {
		fails(t, errorOf(session.Generate(t.Context(), question)), ocelli.ErrBusy, "")
		break
	}
	r.ask(t, session)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcomes := func(ctx context.Context) (errs []error) {
		for _, err := range session.Batch(ctx, requests) {
			cancel()
			errs = append(errs, err)
		}
		return errs
	}
	equal(t, outcomes(ctx), []error{nil, context.Canceled})
	equal(t, outcomes(ctx), []error{context.Canceled, context.Canceled})
	session.Close()
	equal(t, outcomes(t.Context()), []error{ocelli.ErrClosed, ocelli.ErrClosed})
}
