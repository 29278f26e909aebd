package ocelli_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"ocelli"
)

func TestAnswersAreThoseOfTransformers(t *testing.T) {
	for folder, model := range map[string]*ocelli.Model{llamaFolder: llama(), visionFolder: vision()} {
		for _, r := range references(folder) {
			result, err := model.Generate(t.Context(), r.messages(), twelve, ocelli.WithLogprobs(2))
			r.check(t, result, err)
			equal(t, result.FinishReason == ocelli.FinishStop, r.StopTokenID != nil)
			equal(t, result.FinishReason == ocelli.FinishLength, r.StopTokenID == nil)
			equal(t, result.Usage, ocelli.Usage{PromptTokens: len(r.PromptTokenIDs), CompletionTokens: len(r.TokenIDs)})
			equal(t, must(model.CountTokens(t.Context(), r.messages())), len(r.PromptTokenIDs))

			equal(t, len(result.Logprobs), len(r.TokenIDs))
			joined := ""
			for i, token := range result.Logprobs {
				if math.Abs(token.Logprob-r.Logprobs[i]) > 2e-3 || len(token.Top) != 2 {
					t.Errorf("%s: token %d is %+v, want %v", r.Name, i, token, r.Logprobs[i])
				}
				equal(t, token.Top[0], ocelli.Candidate{ID: r.TokenIDs[i], Logprob: token.Logprob})
				joined += result.Text[token.ByteRange.Start:token.ByteRange.End]
			}
			equal(t, joined, r.Text)
		}
	}
}

func TestTimingsAreDurations(t *testing.T) {
	model, began := vision(), time.Now()
	took := referenceNamed(visionFolder, "one_image").ask(t, model).Timings
	if min(took.Load, took.Vision, took.Prefill, took.Decode) < 10*time.Microsecond ||
		took.FirstToken < took.Prefill || took.FirstToken+took.Decode > time.Since(began) {
		t.Errorf("%+v, in %v", took, time.Since(began))
	}
}

func TestBeamsAreReportedBestFirst(t *testing.T) {
	result := must(llama().Generate(t.Context(), question, twelve, ocelli.WithNumBeams(3), ocelli.WithNumReturnSequences(2)))
	equal(t, len(result.Sequences), 2)
	best, second := result.Sequences[0], result.Sequences[1]
	equal(t, best.TokenIDs, result.TokenIDs)
	equal(t, second.Score < best.Score && best.Score < 0, true)
}

func tensor(path, name string) []float32 {
	file := must(os.ReadFile(path))
	end := 8 + binary.LittleEndian.Uint64(file)
	var header map[string]struct {
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(file[8:end], &header); err != nil {
		panic(err)
	}
	data := file[end:][header[name].Offsets[0]:header[name].Offsets[1]]
	values := make([]float32, len(data)/4)
	must(binary.Decode(data, binary.LittleEndian, values))
	return values
}

func TestEmbeddingsAreThoseOfTransformers(t *testing.T) {
	r := referenceNamed(visionFolder, "one_image")
	want := tensor(visionFolder+"/expected.safetensors", "one_image.embeddings")
	got := must(vision().Embed(t.Context(), r.messages()))
	tokens := len(r.PromptTokenIDs)
	equal(t, got.TokenIDs, r.PromptTokenIDs)
	equal(t, []int{got.Width, len(got.Values), got.Axes}, []int{len(want) / tokens, len(want), 1})
	equal(t, got.Positions[tokens-1], int64(tokens-1))
	for i := range want {
		if math.Abs(float64(got.Values[i]-want[i])) > 2e-3 {
			t.Fatalf("value %d is %v, want %v", i, got.Values[i], want[i])
		}
	}
}

func TestReports(t *testing.T) {
	info := must(vision().Info())
	equal(t, []any{info.Family, info.ContextLength, info.ImagePlaceholder, info.StopTokenIDs},
		[]any{"idefics3", 2048, "<image>", []uint32{399}})
	stage := info.Stages[0]
	equal(t, stage.Precision, "f32")

	r := referenceNamed(visionFolder, "two_images")
	inspected := must(ocelli.Inspect(t.Context(), visionFolder, r.messages(), twelve, ocelli.WithLayout("auto")))
	equal(t, inspected.PromptTokenIDs, r.PromptTokenIDs)
	equal(t, strings.Contains(string(inspected.JSON), `"width":720`), true)
	equal(t, must(ocelli.Inspect(t.Context(), llamaFolder, nil)).PromptTokenIDs, nil)

	engine := engineInUse(t)
	equal(t, engine.Error == "" && engine.Version != "" && len(engine.Devices) > 0, true)
	nowhere := t.TempDir()
	missing := must(ocelli.Engines(t.Context(), ocelli.WithONNXLibrary(nowhere), ocelli.WithOpenVINOLibrary(nowhere)))
	equal(t, strings.Contains(missing.Engines[0].Error, nowhere), true)
	equal(t, strings.Count(ocelli.Version(), "."), 2)
}

func engineInUse(t *testing.T) ocelli.Engine {
	for _, engine := range must(ocelli.Engines(t.Context())).Engines {
		if engine.Backend == must(vision().Info()).Stages[0].Backend {
			return engine
		}
	}
	panic("the engine in use is not listed")
}

func TestErrorsKeepTheirCodeAndMessage(t *testing.T) {
	model, err := ocelli.Load(t.Context(), "./nowhere")
	var failure *ocelli.Error
	if model != nil || !errors.As(err, &failure) || errors.Is(err, ocelli.ErrIO) {
		t.Fatal(model, err)
	}
	equal(t, failure.Code, ocelli.ErrModelNotFound)
	equal(t, strings.Contains(failure.Message, "nowhere"), true)

	ask := func(messages ...ocelli.Message) error { return errorOf(llama().Generate(t.Context(), messages)) }
	fails(t, ask(), ocelli.ErrInvalidArgument, "no messages")
	fails(t, ask(ocelli.User(ocelli.Text("\xff"))), ocelli.ErrInvalidArgument, "UTF-8")
	fails(t, ask(ocelli.Message{Role: "critic"}), ocelli.ErrInvalidArgument, `"critic"`)
	fails(t, ask(ocelli.User(nil)), ocelli.ErrInvalidArgument, "nil Part")
	fails(t, ask(ocelli.User((*ocelli.Image)(nil))), ocelli.ErrInvalidArgument, "nil *Image")
	fails(t, ask(say(strings.Repeat("1 2 ", 9000))...), ocelli.ErrContextOverflow, "context")
}

func TestAnEndedContextStartsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, err := range []error{
		errorOf(ocelli.Load(ctx, llamaFolder)),
		errorOf(ocelli.Inspect(ctx, llamaFolder, nil)),
		errorOf(ocelli.Engines(ctx)),
		ocelli.Prepare(ctx, llamaFolder, t.TempDir()),
		errorOf(llama().Generate(ctx, question)),
		errorOf(llama().CountTokens(ctx, question)),
		errorOf(llama().Embed(ctx, question)),
	} {
		equal(t, err, context.Canceled)
	}
}

func TestTagsStayUnlessEverySpecialTokenIsSkipped(t *testing.T) {
	model := loadTiny(checkout + "tests/fixtures/qwen2_vl")
	defer model.Close()
	const boxStart = 381
	one, box := ocelli.WithMaxNewTokens(1), ocelli.WithLogitBias(map[uint32]float64{boxStart: 1000})
	equal(t, must(model.Generate(t.Context(), question, one, box)).Text, "<|box_start|>")
	equal(t, must(model.Generate(t.Context(), question, one, box, ocelli.WithSkipSpecialTokens(true))).Text, "")
}
