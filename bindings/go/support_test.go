package ocelli_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"ocelli"
)

const (
	checkout     = "../../"
	llamaFolder  = checkout + "tests/fixtures/llama"
	visionFolder = checkout + "tests/fixtures/idefics3"
)

var (
	llama  = sync.OnceValue(func() *ocelli.Model { return loadTiny(llamaFolder) })
	vision = sync.OnceValue(func() *ocelli.Model { return loadTiny(visionFolder) })

	// As many tokens as the references have.
	twelve = ocelli.WithMaxNewTokens(12)
	// What random weights print may not convert.
	exactly = ocelli.WithExactMask(true)
	// The llama fixture answers this at length.
	question = say("What is the total of 12 and 30?")
)

func loadTiny(folder string, options ...ocelli.LoadOption) *ocelli.Model {
	options = append(options, ocelli.WithPrecision("f32"), ocelli.WithThreads(1))
	return must(ocelli.Load(context.Background(), folder, options...))
}

// A reference is what transformers answered.
type reference struct {
	Name     string
	Messages []struct {
		Role    ocelli.Role
		Content []struct{ Text, Path string }
	}
	PromptTokenIDs []uint32 `json:"prompt_token_ids"`
	TokenIDs       []uint32 `json:"token_ids"`
	StopTokenID    *uint32  `json:"stop_token_id"`
	Text           string
	Logprobs       []float64
}

func references(folder string) (all []reference) {
	if err := json.Unmarshal(must(os.ReadFile(folder+"/expected.json")), &all); err != nil {
		panic(err)
	}
	return all
}

func referenceNamed(folder, name string) reference {
	for _, r := range references(folder) {
		if r.Name == name {
			return r
		}
	}
	panic("no reference is named " + name)
}

func (r reference) messages() (messages []ocelli.Message) {
	for _, turn := range r.Messages {
		message := ocelli.Message{Role: turn.Role}
		for _, part := range turn.Content {
			if part.Path != "" {
				message.Parts = append(message.Parts, must(ocelli.OpenImage(checkout+part.Path)))
			} else {
				message.Parts = append(message.Parts, ocelli.Text(part.Text))
			}
		}
		messages = append(messages, message)
	}
	return messages
}

func (r reference) check(t *testing.T, result *ocelli.Result, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v", r.Name, err)
		return
	}
	equal(t, result.TokenIDs, r.TokenIDs)
	equal(t, result.Text, r.Text)
	equal(t, result.StopTokenID, r.StopTokenID)
}

func (r reference) ask(t *testing.T, generator ocelli.Generator) *ocelli.Result {
	t.Helper()
	result, err := generator.Generate(t.Context(), r.messages(), twelve)
	r.check(t, result, err)
	return result
}

func say(text string) []ocelli.Message {
	return []ocelli.Message{ocelli.User(ocelli.Text(text))}
}

func newSession(t *testing.T, model *ocelli.Model) *ocelli.Session {
	session := must(model.NewSession())
	t.Cleanup(func() { session.Close() })
	return session
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func fails(t *testing.T, err, target error, words string) {
	t.Helper()
	if !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want %v with %q", err, target, words)
	}
}
