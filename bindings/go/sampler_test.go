package ocelli_test

import (
	"bytes"
	"context"
	"math"
	"os"
	"slices"
	"testing"

	"ocelli"
)

const (
	tokenEnd uint32 = iota
	tokenA
	tokenB
	tokenC
	tokenAB
	tokenOne
)

func sixTokens(t *testing.T) *ocelli.Vocabulary {
	vocabulary := must(ocelli.VocabularyFromTokens(bytes.Split([]byte(",a,b,c,ab,1"), []byte(",")), []uint32{tokenEnd}))
	t.Cleanup(func() { vocabulary.Close() })
	return vocabulary
}

func standsAt(t *testing.T, sampler *ocelli.Sampler, state ocelli.OutputState, mask uint32) {
	t.Helper()
	words := []uint32{77, 77}
	equal(t, sampler.Mask(words), nil)
	equal(t, words, []uint32{mask, 0})
	equal(t, must(sampler.State()), state)
}

func TestASamplerFollowsItsConstraint(t *testing.T) {
	vocabulary := sixTokens(t)
	equal(t, vocabulary.Size(), 6)
	ctx, cancel := context.WithCancel(t.Context())
	sampler := must(vocabulary.NewSampler(ctx, nil, ocelli.WithRegex("abcab1?")))
	cancel()
	vocabulary.Close()
	standsAt(t, sampler, ocelli.OutputPartial, 1<<tokenA|1<<tokenAB)
	fails(t, sampler.Accept(tokenEnd), ocelli.ErrInvalidArgument, "mask")

	logits, never := []float32{9, 1, 9, 9, 2, 9, 9}, float32(math.Inf(-1))
	equal(t, must(sampler.Sample(logits)), tokenAB)
	equal(t, sampler.ApplyMask(logits), nil)
	equal(t, logits, []float32{never, 1, never, never, 2, never, never})

	equal(t, sampler.Accept(tokenAB), nil)
	equal(t, must(sampler.ForcedTokens()), []uint32{tokenC, tokenAB})
	equal(t, []error{sampler.Accept(tokenC), sampler.Accept(tokenAB)}, []error{nil, nil})
	branch := must(sampler.Clone())
	defer branch.Close()
	equal(t, sampler.Accept(tokenEnd), nil)
	standsAt(t, sampler, ocelli.OutputComplete, 0)
	standsAt(t, branch, ocelli.OutputValid, 1<<tokenEnd|1<<tokenOne)

	fails(t, sampler.Rollback(-1), ocelli.ErrInvalidArgument, "-1")
	equal(t, sampler.Rollback(3), nil)
	standsAt(t, sampler, ocelli.OutputPartial, 1<<tokenC)
	equal(t, sampler.Reset(), nil)
	standsAt(t, sampler, ocelli.OutputPartial, 1<<tokenA|1<<tokenAB)

	equal(t, sampler.Close(), nil)
	equal(t, errorOf(sampler.Sample(logits)), ocelli.ErrClosed)
	equal(t, errorOf(vocabulary.NewSampler(t.Context(), nil)), ocelli.ErrClosed)
}

func TestASamplerReadsItsSeedAndThePrompt(t *testing.T) {
	draw := func(seed uint64) (ids []uint32) {
		sampler := must(sixTokens(t).NewSampler(t.Context(), []uint32{tokenB},
			ocelli.WithDoSample(true), ocelli.WithSeed(seed), ocelli.WithNoRepeatNgramSize(1)))
		defer sampler.Close()
		for range 64 {
			ids = append(ids, must(sampler.Sample(make([]float32, 6))))
		}
		return ids
	}
	equal(t, draw(7), draw(7))
	equal(t, slices.Equal(draw(7), draw(8)), false)
	equal(t, slices.Contains(draw(7), tokenB), false)
}

func TestASamplerPicksTransformersTokensFromItsLogits(t *testing.T) {
	r := referenceNamed(visionFolder, "text")
	logits := tensor(visionFolder+"/expected.safetensors", "text.logits")
	vocabulary := must(ocelli.VocabularyFromTokenizerJSON(must(os.ReadFile(visionFolder+"/tokenizer.json")), []uint32{399}))
	defer vocabulary.Close()
	sampler := must(vocabulary.NewSampler(t.Context(), r.PromptTokenIDs))
	defer sampler.Close()
	var ids []uint32
	for row := range slices.Chunk(logits, len(logits)/len(r.TokenIDs)) {
		ids = append(ids, must(sampler.Sample(row)))
		equal(t, sampler.Accept(ids[len(ids)-1]), nil)
	}
	equal(t, ids, r.TokenIDs)
}

func TestBadVocabularies(t *testing.T) {
	fails(t, errorOf(ocelli.VocabularyFromTokens(nil, nil)), ocelli.ErrInvalidArgument, "no tokens")
	fails(t, errorOf(ocelli.VocabularyFromTokenizerJSON(nil, nil)), ocelli.ErrInvalidArgument, "tokenizer.json")
}
