package ocelli

// #include <ocelli.h>
import "C"

// A Role says who speaks in a turn.
type Role string

// The roles.
const (
	RoleSystem    Role = "system"
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool" // The result of the first call that has none yet. [ToolResult] names one.
)

var roles = map[Role]C.uint32_t{
	RoleSystem:    C.OCELLI_ROLE_SYSTEM,
	RoleUser:      C.OCELLI_ROLE_USER,
	RoleAssistant: C.OCELLI_ROLE_ASSISTANT,
	RoleTool:      C.OCELLI_ROLE_TOOL,
}

// A Message is one turn of a conversation, or stands for all those of [FromJSON].
type Message struct {
	Role  Role
	Parts []Part
}

// A Part is a [Text], a [*Video], or an [*Image], which stands for all its pages. An assistant's turn
// may also have [Reasoning] and any [ToolCall].
type Part interface {
	addTo(*C.ocelli_messages) error
}

// Text is words in a message, in UTF-8. A control token or an image placeholder in it is only words.
type Text string

// System returns a turn of instructions.
func System(parts ...Part) Message { return Message{Role: RoleSystem, Parts: parts} }

// User returns a turn of the user's.
func User(parts ...Part) Message { return Message{Role: RoleUser, Parts: parts} }

// Assistant returns an earlier answer.
func Assistant(parts ...Part) Message { return Message{Role: RoleAssistant, Parts: parts} }

func (t Text) addTo(list *C.ocelli_messages) error {
	return check(C.ocelli_messages_add_text(list, chars(string(t)), length(string(t))))
}

func (i *Image) addTo(list *C.ocelli_messages) error {
	if i == nil {
		return errorf(ErrInvalidArgument, "a message has a nil *Image")
	}
	return i.handle.use(func(image *C.ocelli_image) error {
		return check(C.ocelli_messages_add_image(list, image))
	})
}

func (m Message) appendTo(list *C.ocelli_messages, options *C.ocelli_options) error {
	if m.Role == "" && len(m.Parts) == 1 {
		if turns, isJSON := m.Parts[0].(jsonTurns); isJSON {
			return turns.appendTo(list, options)
		}
	}
	parts, err := m.begin(list)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if part == nil {
			return errorf(ErrInvalidArgument, "a message has a nil Part")
		}
		if err := part.addTo(list); err != nil {
			return err
		}
	}
	return nil
}

// begin starts the turn, and returns the parts that are left to add.
func (m Message) begin(list *C.ocelli_messages) ([]Part, error) {
	if m.Role == RoleTool && len(m.Parts) > 0 {
		if call, isNamed := m.Parts[0].(answeredCall); isNamed {
			return m.Parts[1:], call.beginResult(list)
		}
	}
	role, known := roles[m.Role]
	if !known {
		return nil, errorf(ErrInvalidArgument, "the role %q is not system, user, assistant or tool", m.Role)
	}
	return m.Parts, check(C.ocelli_messages_begin_turn(list, role))
}

// newMessages makes the library's list, for the caller to free. A JSON request's fields go into options.
func newMessages(messages []Message, options *C.ocelli_options) (*C.ocelli_messages, error) {
	var list *C.ocelli_messages
	if err := check(C.ocelli_messages_new(&list)); err != nil {
		return nil, err
	}
	for _, message := range messages {
		if err := message.appendTo(list, options); err != nil {
			C.ocelli_messages_free(list)
			return nil, err
		}
	}
	return list, nil
}
