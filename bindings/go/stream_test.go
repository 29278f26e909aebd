package ocelli_test

import (
	"context"
	"iter"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"ocelli"
)

// drain checks what every stream must keep to.
func drain(t *testing.T, chunks iter.Seq2[ocelli.Chunk, error]) (pieces []string, result *ocelli.Result) {
	t.Helper()
	for chunk, err := range chunks {
		if err != nil || result != nil || !utf8.ValidString(chunk.Text) || (chunk.Text == "") != (chunk.Result != nil) {
			t.Fatalf("after %q: %+v, %v", pieces, chunk, err)
		}
		if result = chunk.Result; result == nil {
			pieces = append(pieces, chunk.Text)
		}
	}
	equal(t, strings.Join(pieces, ""), result.Text)
	return pieces, result
}

func TestEachRangeStreamsTheWholeAnswer(t *testing.T) {
	r := referenceNamed(llamaFolder, "text")
	chunks := llama().Stream(t.Context(), r.messages(), twelve)
	for range 2 {
		pieces, result := drain(t, chunks)
		r.check(t, result, nil)
		equal(t, len(pieces) > 1, true)
	}
}

// The tiny model has only byte tokens for this character.
func TestACharacterOfFourTokensArrivesOnce(t *testing.T) {
	const crab = "\U0001F980"
	pieces, result := drain(t, llama().Stream(t.Context(), question, ocelli.WithRegex(crab), twelve))
	equal(t, pieces, []string{crab})
	equal(t, result.FinishReason, ocelli.FinishStop)

	pieces, result = drain(t, llama().Stream(t.Context(), question, ocelli.WithRegex(crab), ocelli.WithMaxNewTokens(2)))
	equal(t, pieces, []string{"\uFFFD"})
	equal(t, result.FinishReason, ocelli.FinishLength)
}

func TestANulIsText(t *testing.T) {
	equal(t, must(llama().Generate(t.Context(), question, ocelli.WithChoice("a\x00b"))).Text, "a\x00b")
}

func TestNoWayOutOfAStreamHoldsAnything(t *testing.T) {
	model := loadTiny(llamaFolder, ocelli.WithMaxConcurrentRequests(1))
	defer model.Close()
	session := newSession(t, model)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	chunks := session.Stream(ctx, question, twelve)
	goroutines := runtime.NumGoroutine()

	for name, leave := range map[string]func(){
		"never ranged": func() { session.Stream(ctx, question) },
		"break": func() {
			for range chunks {
				break
			}
		},
		"panic": func() {
			defer func() { equal(t, recover(), "mine") }()
			for range chunks {
				panic("mine")
			}
		},
		"pull": func() {
			next, stop := iter.Pull2(chunks)
			next()
			stop()
		},
	} {
		leave()
		if _, err := session.Generate(ctx, question, twelve); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
	for runtime.NumGoroutine() > goroutines && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	equal(t, ctx.Err(), nil)
}

func TestACancelGivesTheContextsErrorAndTheTextSoFar(t *testing.T) {
	r, session := referenceNamed(llamaFolder, "text"), newSession(t, llama())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last ocelli.Chunk
	var err error
	for last, err = range session.Stream(ctx, r.messages(), twelve) {
		cancel()
	}
	equal(t, err, context.Canceled)
	equal(t, last.Result.FinishReason, ocelli.FinishCancelled)
	equal(t, last.Result.TokenIDs, r.TokenIDs[:1])

	// The cancelled turn is dropped, so this is a first question again.
	result, err := session.Continue(t.Context(), r.messages(), twelve)
	r.check(t, result, err)
}

func TestATimeoutMatchesBothDeadlineErrors(t *testing.T) {
	_, err := llama().Generate(t.Context(), question, ocelli.WithTimeout(-time.Second))
	fails(t, err, ocelli.ErrDeadlineExceeded, "timeout_ms")
	fails(t, err, context.DeadlineExceeded, "")
}
