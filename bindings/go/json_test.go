package ocelli_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"ocelli"
)

// The reference one_image as OpenAI's clients write it, with more fields.
func describe(url, fields string) []byte {
	return fmt.Appendf(nil, `{"messages": [{"role": "user", "content": [
		{"type": "image_url", "image_url": {"url": %q}},
		{"type": "text", "text": "Describe this image."}]}], %s}`, url, fields)
}

func inline(fields string) []ocelli.Message {
	picture := base64.StdEncoding.EncodeToString(must(os.ReadFile(checkout + "tests/pictures/window.png")))
	return []ocelli.Message{ocelli.FromJSON(describe("data:image/png;base64,"+picture, fields), ocelli.NoFiles())}
}

func TestAJSONRequestGoesWhereverMessagesDo(t *testing.T) {
	ctx, model, want := t.Context(), vision(), referenceNamed(visionFolder, "one_image")
	messages, two := inline(`"max_tokens": 12`), ocelli.WithMaxNewTokens(2)
	session := newSession(t, model)

	result, err := model.Generate(ctx, messages, two)
	want.check(t, result, err)
	result, err = session.Continue(ctx, messages, two)
	want.check(t, result, err)
	result, err = session.Generate(ctx, messages, two)
	want.check(t, result, err)
	equal(t, must(model.CountTokens(ctx, messages)), len(want.PromptTokenIDs))
	equal(t, must(model.Embed(ctx, messages)).TokenIDs, want.PromptTokenIDs)
	equal(t, must(ocelli.Inspect(ctx, visionFolder, messages)).PromptTokenIDs, want.PromptTokenIDs)

	// The first request's fields must not reach the second.
	shared := []ocelli.Option{two}
	requests := []ocelli.Request{{Messages: messages, Options: shared}, {Messages: want.messages(), Options: shared}}
	answers := make([][]uint32, 2)
	for item, err := range session.Batch(ctx, requests) {
		answers[item.Index] = must(item, err).Result.TokenIDs
	}
	equal(t, answers, [][]uint32{want.TokenIDs, want.TokenIDs[:2]})
}

func TestJSONNamesOnlyAllowedFiles(t *testing.T) {
	ctx, model, want := t.Context(), vision(), referenceNamed(visionFolder, "one_image")
	const folder = checkout + "tests/pictures"
	body := describe("window.png", `"max_tokens": 12`)
	request := ocelli.FromJSON(body, ocelli.FilesWithin(folder))
	result, err := model.Generate(ctx, []ocelli.Message{request}, ocelli.WithMaxNewTokens(100))
	want.check(t, result, err)

	outside := describe("../pictures/window.png", `"max_tokens": 12`)
	ask := func(files ocelli.AllowedFiles) (*ocelli.Result, error) {
		return model.Generate(ctx, []ocelli.Message{ocelli.FromJSON(outside, files)})
	}
	fails(t, errorOf(ask(ocelli.AllowedFiles{})), ocelli.ErrInvalidArgument, "may not name files")
	fails(t, errorOf(ask(ocelli.FilesWithin(visionFolder+"/.."))), ocelli.ErrInvalidArgument, "outside")
	result, err = ask(ocelli.AnyFiles(visionFolder + "/.."))
	want.check(t, result, err)
}

func TestJSONTurnsTakeTheirPlaceAmongOthers(t *testing.T) {
	want := referenceNamed(visionFolder, "turns")
	list := []byte(`[{"role": "user", "content": "Where is the café in Zürich?"},
		{"role": "assistant", "content": "On the corner, naïve friend."}]`)
	turns, middle := want.messages(), ocelli.FromJSON(list, ocelli.NoFiles())
	clear(list)
	result, err := vision().Generate(t.Context(), []ocelli.Message{turns[0], middle, turns[3]}, twelve)
	want.check(t, result, err)

	err = errorOf(vision().Generate(t.Context(), []ocelli.Message{ocelli.User(middle.Parts...)}))
	fails(t, err, ocelli.ErrInvalidArgument, "FromJSON")
	err = errorOf(vision().Generate(t.Context(), []ocelli.Message{ocelli.FromJSON(nil, ocelli.NoFiles())}))
	fails(t, err, ocelli.ErrInvalidArgument, "JSON")
}

type eight int

func (eight) JSONSchema() string { return `{"const": 8}` }

func TestARequestsFormatGoesOverTheOptionsAndATypeOverBoth(t *testing.T) {
	messages := inline(`"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}`)
	six := ocelli.WithChoice("6")
	equal(t, must(vision().Generate(t.Context(), messages, six)).Text, "7")
	value, _, err := ocelli.Extract[eight](t.Context(), vision(), messages, six)
	equal(t, must(value, err), 8)
}

func TestWhatARequestLosesIsAWarning(t *testing.T) {
	only := func(result *ocelli.Result, code ocelli.WarningCode) {
		t.Helper()
		equal(t, len(result.Warnings), 1)
		equal(t, result.Warnings[0].Code, code)
		equal(t, result.Warnings[0].Path, nil)
	}
	misspelt := must(vision().Generate(t.Context(), inline(`"max_tokens": 1, "temprature": 0`)))
	only(misspelt, ocelli.WarnIgnoredField)
	equal(t, misspelt.DroppedMessages, 0)

	long := append(say(strings.Repeat("7", 2100)), ocelli.Assistant(ocelli.Text("Yes.")), question[0])
	result, err := vision().Generate(t.Context(), long, twelve, ocelli.WithDropOldestTurns(true))
	referenceNamed(visionFolder, "text").check(t, result, err)
	only(result, ocelli.WarnDroppedTurns)
	equal(t, result.DroppedMessages, 2)
}
