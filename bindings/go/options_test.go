package ocelli

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// Each typed option, under the name that it must set.
var (
	requestOptions = map[string]Option{
		"max_new_tokens":       WithMaxNewTokens(1),
		"max_length":           WithMaxLength(1),
		"min_new_tokens":       WithMinNewTokens(1),
		"stop_token_ids":       WithStopTokenIDs(),
		"ignore_eos":           WithIgnoreEOS(true),
		"stop_strings":         WithStopStrings(),
		"include_stop_string":  WithIncludeStopString(true),
		"do_sample":            WithDoSample(false),
		"temperature":          WithTemperature(0.5),
		"top_k":                WithTopK(0),
		"top_p":                WithTopP(0.5),
		"min_p":                WithMinP(0.5),
		"seed":                 WithSeed(math.MaxUint64),
		"logit_bias":           WithLogitBias(map[uint32]float64{42: -1.5}),
		"repetition_penalty":   WithRepetitionPenalty(1.5),
		"presence_penalty":     WithPresencePenalty(1),
		"frequency_penalty":    WithFrequencyPenalty(1),
		"no_repeat_ngram_size": WithNoRepeatNgramSize(2),
		"num_beams":            WithNumBeams(2),
		"length_penalty":       WithLengthPenalty(2),
		"num_return_sequences": WithNumReturnSequences(2),
		"logprobs":             WithLogprobs(0),
		"echo":                 WithEcho(true),
		"skip_special_tokens":  WithSkipSpecialTokens(false),
		"use_cache":            WithUseCache(false),
		"raw":                  WithRaw(true),
		"drop_oldest_turns":    WithDropOldestTurns(true),
		"timeout_ms":           WithTimeout(time.Second),
		"max_image_tokens":     WithMaxImageTokens(64),
		"max_slice_nums":       WithMaxSliceNums(1),
		"use_image_id":         WithUseImageID(false),
		"json_schema":          WithJSONSchema("{}"),
		"json_object":          WithJSONObject(),
		"regex":                WithRegex("a"),
		"choice":               WithChoice("a"),
		"grammar":              WithGrammar(`start: "a"`),
		"schema_in_prompt":     WithSchemaInPrompt(true),
		"exact_mask":           WithExactMask(true),
		"date_order":           WithDateOrder(MonthFirst),
	}
	loadOptions = map[string]LoadOption{
		"backend":                 WithBackend("onnx"),
		"device":                  WithDevice("cpu"),
		"vision_backend":          WithVisionBackend("openvino"),
		"vision_device":           WithVisionDevice("cpu"),
		"precision":               WithPrecision("int4"),
		"threads":                 WithThreads(1),
		"max_concurrent_requests": WithMaxConcurrentRequests(1),
		"feature_cache_bytes":     WithFeatureCacheBytes(1 << 30),
		"layout":                  WithLayout("onnx"),
		"variant":                 WithVariant("fp16"),
		"onnx_library":            WithONNXLibrary("a"),
		"openvino_library":        WithOpenVINOLibrary("a"),
		"onnx_properties":         WithONNXProperties(map[string]string{"a.b": "c"}),
		"openvino_properties":     WithOpenVINOProperties(nil),
	}
)

func try(t *testing.T, options ...AnyOption) error {
	_, err := Inspect(t.Context(), "../../tests/fixtures/llama", nil, options...)
	return err
}

func covers[O AnyOption](t *testing.T, options map[string]O, names []string) {
	if len(options) != len(names) {
		t.Errorf("%d options for the library's %d", len(options), len(names))
	}
	for _, name := range names {
		s := options[name].setting()
		if s.name != name {
			t.Errorf("the option for %s sets %q", name, s.name)
		}
		// A bad option after it fails the call, and is the one named only if this one was taken.
		if err := try(t, options[name], option("after", errors.ErrUnsupported)); err != errors.ErrUnsupported {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEveryOptionOfTheLibraryIsTyped(t *testing.T) {
	covers(t, requestOptions, optionNames().Generation)
	covers(t, loadOptions, optionNames().Loading)
}

func TestBadOptionsAreNamed(t *testing.T) {
	for words, option := range map[string]AnyOption{
		"top_k":          WithTopK(-1),
		"top_p":          WithTopP(math.NaN()),
		"logit_bias":     WithLogitBias(map[uint32]float64{1: math.Inf(-1)}),
		"date_order":     WithDateOrder("ymd"),
		"not UTF-8":      WithChoice("\xff"),
		"precision":      WithPrecision("f64"),
		"tokens":         WithOption("tokens", 1),
		"chan":           WithOption("seed", make(chan int)),
		"WithLoadOption": WithOption("precision", "f32"),
		"WithOption":     WithLoadOption("top_k", 1),
	} {
		if err := try(t, option); !errors.Is(err, ErrInvalidArgument) || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q in %v", words, err)
		}
	}
}

func TestOptionsByNameAndEmptyOnes(t *testing.T) {
	err := try(t, nil, Option{}, LoadOption{}, WithLogitBias(nil), WithOption("seed", nil),
		WithOption("json_schema", json.RawMessage(`{"type": "integer"}`)), WithLoadOption("threads", 1))
	if err != nil {
		t.Error(err)
	}
}

func TestATimeoutIsRoundedUp(t *testing.T) {
	got := []int64{milliseconds(-1), milliseconds(0), milliseconds(1), milliseconds(time.Second)}
	if !slices.Equal(got, []int64{0, 0, 1, 1000}) {
		t.Error(got)
	}
}
