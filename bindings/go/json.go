package ocelli

// #include <ocelli.h>
import "C"

// AllowedFiles says which files JSON messages may name. Whoever writes the messages can have the
// model describe those files. The zero value allows none.
type AllowedFiles struct {
	access C.uint32_t
	folder string
}

// NoFiles allows only pictures that are inside the JSON.
func NoFiles() AllowedFiles { return AllowedFiles{} }

// FilesWithin allows the files inside a folder, from which relative paths start. No link may lead out
// of it. An empty name is the working folder.
func FilesWithin(folder string) AllowedFiles { return AllowedFiles{C.OCELLI_FILES_WITHIN, folder} }

// AnyFiles allows all that the process can read. Relative paths start from the folder, which is the
// working folder if it is empty.
func AnyFiles(folder string) AllowedFiles { return AllowedFiles{C.OCELLI_FILES_ANY, folder} }

// FromJSON stands for all the turns of a JSON list of messages, or of a request in the style of OpenAI
// or Ollama. A request's own fields, such as max_tokens, go over the options of the call.
//
// It copies the JSON. Each call that gets the message reads that, and its files, and reports what is
// wrong with them. The message has no role, and must be passed on as it is.
func FromJSON(json []byte, files AllowedFiles) Message {
	return Message{Parts: []Part{jsonTurns{string(json), files}}}
}

// jsonTurns is a Part, since another field would break unkeyed literals of Message.
type jsonTurns struct {
	json  string
	files AllowedFiles
}

func (jsonTurns) addTo(*C.ocelli_messages) error {
	return errorf(ErrInvalidArgument, "a message from FromJSON takes no role and no other parts")
}

func (j jsonTurns) appendTo(list *C.ocelli_messages, options *C.ocelli_options) error {
	folder := j.files.folder
	return check(C.ocelli_messages_add_json(
		list, chars(j.json), length(j.json), j.files.access, chars(folder), length(folder), options))
}
