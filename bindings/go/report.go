package ocelli

// #include <ocelli.h>
import "C"

import (
	"context"
	"encoding/json"
)

// Info describes a model.
type Info struct {
	Family           string   `json:"family"`
	ContextLength    int      `json:"context_length"`
	ImagePlaceholder string   `json:"image_placeholder"` // For [WithRaw]. Empty if it takes no pictures.
	StopTokenIDs     []uint32 `json:"stop_token_ids"`
	ToolFormat       string   `json:"tool_format"`   // How it writes calls. Empty if it has no chat template.
	HasReasoning     bool     `json:"has_reasoning"` // Whether it can think before it answers.

	Stages         []Stage  `json:"stages,omitempty"`           // From [Model.Info] only.
	PromptTokenIDs []uint32 `json:"prompt_token_ids,omitempty"` // From [Inspect] with messages only.

	GGUF *GGUFFiles `json:"gguf,omitempty"` // Nil for a model in another layout.

	// JSON is the library's whole report, which has more, such as how each picture is cut.
	JSON json.RawMessage `json:"-"`
}

// GGUFFiles are the paths that a model's name was taken for.
type GGUFFiles struct {
	Model  []string `json:"model"`  // The language model's parts, in order.
	Mmproj string   `json:"mmproj"` // Its vision tower. Empty if it has none.
}

// A Stage says where one of a model's graphs runs.
type Stage struct {
	Name      string `json:"name"`
	Backend   string `json:"backend"`
	Device    string `json:"device"`
	Precision string `json:"precision"`
	Reason    string `json:"reason"` // Why that engine was chosen.
}

// An EngineReport lists what a load would find.
type EngineReport struct {
	Engines []Engine        `json:"engines"`
	JSON    json.RawMessage `json:"-"` // The library's whole report.
}

// An Engine is ONNX Runtime or OpenVINO, as it was found.
type Engine struct {
	Backend string   `json:"backend"` // Its name for [WithBackend].
	Version string   `json:"version"`
	Library string   `json:"library"`
	Devices []string `json:"devices"`
	Error   string   `json:"error,omitempty"` // Why it cannot be used. Empty if it can.
}

// Info describes the model, and the engine and device that run each stage.
func (m *Model) Info() (*Info, error) {
	info := new(Info)
	err := m.handle.use(func(model *C.ocelli_model) error {
		var text *C.char
		var n C.size_t
		if err := check(C.ocelli_model_info(model, &text, &n)); err != nil {
			return err
		}
		info.JSON = copied[byte](text, n)
		return parse(info.JSON, info)
	})
	if err != nil {
		return nil, err
	}
	return info, nil
}

// Inspect says what a model is and, given messages, what it would be fed. It needs no weights and no
// engine.
func Inspect(ctx context.Context, name string, messages []Message, options ...AnyOption) (*Info, error) {
	info := new(Info)
	err := invoke(ctx, messages, options, func(list *C.ocelli_messages, o *C.ocelli_options) error {
		var report *C.ocelli_report
		if err := check(C.ocelli_inspect(chars(name), length(name), list, o, &report)); err != nil {
			return err
		}
		return takeReport(report, &info.JSON, info)
	})
	if err != nil {
		return nil, err
	}
	return info, nil
}

// Engines lists the engines and devices that a load would find. It loads their libraries.
func Engines(ctx context.Context, options ...LoadOption) (*EngineReport, error) {
	found := new(EngineReport)
	err := invoke(ctx, nil, options, func(_ *C.ocelli_messages, o *C.ocelli_options) error {
		var report *C.ocelli_report
		if err := check(C.ocelli_engines(o, &report)); err != nil {
			return err
		}
		return takeReport(report, &found.JSON, found)
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// takeReport copies, parses and frees a report.
func takeReport(report *C.ocelli_report, whole *json.RawMessage, fields any) error {
	defer C.ocelli_report_free(report)
	var text *C.char
	var n C.size_t
	if err := check(C.ocelli_report_json(report, &text, &n)); err != nil {
		return err
	}
	*whole = copied[byte](text, n)
	return parse(*whole, fields)
}
