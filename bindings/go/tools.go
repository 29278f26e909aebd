package ocelli

// #include <ocelli.h>
import "C"

import (
	"encoding/json"
	"strings"
)

// A Tool is a function that the model may call. Offer it with [WithTools].
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Parameters is the JSON Schema of an object. Without it, the tool takes no arguments.
	Parameters json.RawMessage `json:"parameters,omitempty"`
}

// ToolFor returns a tool whose parameters are the fields of a T, as [SchemaFor] describes them.
// [DecodeArguments] reads its calls.
func ToolFor[T any](name, description string) (Tool, error) {
	derived, err := SchemaFor[T]()
	if err != nil {
		return Tool{}, err
	}
	return Tool{Name: name, Description: description, Parameters: json.RawMessage(derived)}, nil
}

// A ToolCall is the model's request to run a tool. It is also a [Part] of an assistant's turn.
type ToolCall struct {
	ID        string          `json:"id"` // What [ToolResult] refers to.
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // An object. In an answer, it fits the tool's parameters.
}

// DecodeArguments reads a call of a tool from [ToolFor], as [Decode] reads an answer. Its errors are
// [*DecodeError].
func DecodeArguments[T any](call ToolCall) (T, error) { return decode[T](string(call.Arguments)) }

// Reasoning is what the model thought, as a [Part] of an assistant's turn. The model's template
// decides whether the model sees it again.
type Reasoning string

// ToolResult returns a tool's turn, for the call with this [ToolCall.ID].
func ToolResult(callID string, parts ...Part) Message {
	return Message{Role: RoleTool, Parts: append([]Part{answeredCall(callID)}, parts...)}
}

// Message returns the answer as the assistant's turn in the next request, with its reasoning and calls.
func (r *Result) Message() Message {
	turn := Assistant(Reasoning(r.Reasoning), Text(strings.TrimPrefix(r.Text, " ")))
	for _, call := range r.ToolCalls {
		turn.Parts = append(turn.Parts, call)
	}
	return turn
}

// answeredCall is a Part, since another field would break unkeyed literals of Message.
type answeredCall string

func (answeredCall) addTo(*C.ocelli_messages) error {
	return errorf(ErrInvalidArgument, "a message from ToolResult must keep its role and its first part")
}

func (a answeredCall) beginResult(list *C.ocelli_messages) error {
	return check(C.ocelli_messages_begin_tool_result(list, chars(string(a)), length(string(a))))
}

func (c ToolCall) addTo(list *C.ocelli_messages) error {
	return check(C.ocelli_messages_add_tool_call(list, chars(c.ID), length(c.ID),
		chars(c.Name), length(c.Name), first[C.char](c.Arguments), count(c.Arguments)))
}

func (r Reasoning) addTo(list *C.ocelli_messages) error {
	return check(C.ocelli_messages_add_reasoning(list, chars(string(r)), length(string(r))))
}
