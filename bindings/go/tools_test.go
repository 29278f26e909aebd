package ocelli_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ocelli"
)

type Paint struct {
	Colour string `json:"colour" enum:"red"`
}

// thinker is a copy of the llama fixture whose prompts open a thought.
func thinker(t *testing.T) *ocelli.Model {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(llamaFolder)); err != nil {
		t.Fatal(err)
	}
	const flags = `"single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":true}`
	for name, edit := range map[string][2]string{
		"config.json":           {": 256", ": 2048"},
		"tokenizer_config.json": {"else '' -}}", "else '' -}}<think>{{ more }}"},
		"tokenizer.json": {`],"normalizer"`,
			`,{"id":400,"content":"<think>",` + flags + `,{"id":401,"content":"</think>",` + flags + `],"normalizer"`},
	} {
		path := filepath.Join(folder, name)
		edited := strings.Replace(string(must(os.ReadFile(path))), edit[0], edit[1], 1)
		if err := os.WriteFile(path, []byte(edited), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	model := loadTiny(folder)
	t.Cleanup(func() { model.Close() })
	return model
}

// The model wants nothing but "a", so it thinks "aaaa", and then writes what it must.
func thinking(more ...ocelli.Option) []ocelli.Option {
	paint, err := ocelli.ToolFor[Paint]("paint", "Paints the wall.")
	if err != nil {
		panic(err)
	}
	return append([]ocelli.Option{
		ocelli.WithTools(paint), ocelli.WithToolChoice("required"),
		ocelli.WithLogitBias(map[uint32]float64{67: 100}), ocelli.WithReasoningBudget(4),
	}, more...)
}

func withResults(messages []ocelli.Message, result *ocelli.Result) ([]ocelli.Message, error) {
	messages = append(messages, result.Message())
	for _, call := range result.ToolCalls {
		wanted, err := ocelli.DecodeArguments[Paint](call)
		if err != nil {
			return nil, err
		}
		messages = append(messages, ocelli.ToolResult(call.ID, ocelli.Text("It is now "+wanted.Colour)))
	}
	return messages, nil
}

func TestACallAndItsResultGoThroughASession(t *testing.T) {
	model := thinker(t)
	session := newSession(t, model)
	result := must(session.Generate(t.Context(), say("Well?"), thinking()...))
	equal(t, []any{result.Reasoning, result.Text, len(result.ToolCalls)}, []any{"aaaa", "", 1})
	equal(t, result.ToolCalls[0].Name, "paint")
	equal(t, must(ocelli.DecodeArguments[Paint](result.ToolCalls[0])), Paint{"red"})
	equal(t, result.Warnings[0].Code, ocelli.WarnReasoningCut)
	equal(t, result.Usage.ReasoningTokens > 4 && result.Usage.ReasoningTokens < result.Usage.CompletionTokens, true)

	whole := must(withResults(say("Well?"), result))
	options := thinking(ocelli.WithToolChoice("auto"), ocelli.WithRegex("Done"))
	next := must(session.Continue(t.Context(), whole[2:], options...))
	equal(t, []any{next.Text, len(next.ToolCalls), next.Usage.CachedTokens > 0}, []any{"Done", 0, true})
	equal(t, must(model.CountTokens(t.Context(), whole, options...)), next.Usage.PromptTokens)
}

func TestDeltasHaveAllPartsAndChunksOnlyText(t *testing.T) {
	model := thinker(t)
	var all ocelli.Delta
	for delta, err := range model.Deltas(t.Context(), say("Well?"), thinking()...) {
		equal(t, err, nil)
		all.Reasoning += delta.Reasoning
		all.ToolCalls, all.Result = append(all.ToolCalls, delta.ToolCalls...), delta.Result
	}
	equal(t, []any{all.Reasoning, len(all.ToolCalls)}, []any{"aaaa", 1})
	equal(t, all.ToolCalls, all.Result.ToolCalls)

	options := thinking(ocelli.WithToolChoice("none"), ocelli.WithRegex("Done"))
	_, result := drain(t, model.Stream(t.Context(), say("Well?"), options...))
	equal(t, []string{result.Reasoning, result.Text}, []string{"aaaa", "Done"})

	batch := must(newSession(t, model).OpenBatch())
	equal(t, batch.KeepPrefixes(2), nil)
	fails(t, batch.KeepPrefixes(-1), ocelli.ErrInvalidArgument, "-1")
	must(batch.Add(t.Context(), say("Well?"), thinking(ocelli.WithMaxNewTokens(15))...))
	for chunk := range batch.Stream() {
		result = chunk.Result
	}
	equal(t, result.Warnings[1].Code, ocelli.WarnToolCallCut)
	batch.Close()
}

func TestTheTemplateGetsItsVariables(t *testing.T) {
	model := thinker(t)
	info := must(model.Info())
	equal(t, []any{info.ToolFormat, info.HasReasoning}, []any{"plain", true})
	bare := must(model.CountTokens(t.Context(), question))
	more := ocelli.WithTemplateVariables(map[string]any{"more": 123})
	equal(t, must(model.CountTokens(t.Context(), question, more)), bare+3)
}

func TestBadToolsAndCallsAreNamed(t *testing.T) {
	call := ocelli.ToolCall{Name: "paint", Arguments: []byte(`{"colour": 7}`)}
	for words, turn := range map[string]ocelli.Message{
		"assistant's turn": ocelli.User(call),
		"has reasoning":    ocelli.User(ocelli.Reasoning("Hm.")),
		"JSON object":      ocelli.Assistant(ocelli.ToolCall{Name: "paint"}),
		"unknown":          ocelli.ToolResult("unknown"),
		"no call waits":    {Role: ocelli.RoleTool},
		"keep its role":    ocelli.User(ocelli.ToolResult("a").Parts...),
	} {
		fails(t, errorOf(llama().Generate(t.Context(), append(say("Well?"), turn))), ocelli.ErrInvalidArgument, words)
	}
	for words, tool := range map[string]ocelli.Tool{
		"two words": {Name: "two words"},
		"not UTF-8": {Name: "paint", Description: "\xff"},
		"tools":     {Name: "paint", Parameters: []byte("{")},
		"object":    must(ocelli.ToolFor[int]("paint", "")),
	} {
		fails(t, errorOf(llama().Generate(t.Context(), question, ocelli.WithTools(tool))), ocelli.ErrInvalidArgument, words)
	}
	fails(t, errorOf(ocelli.ToolFor[chan int]("paint", "")), ocelli.ErrInvalidConstraint, "chan")
	var undecoded *ocelli.DecodeError
	equal(t, errors.As(errorOf(ocelli.DecodeArguments[Paint](call)), &undecoded), true)
}
