package ocelli

// #cgo pkg-config: ocelli
// #include <ocelli.h>
import "C"

import "unsafe"

// Version returns the release of the library that is running, such as "0.2.0".
func Version() string {
	return C.GoString(C.ocelli_version())
}

// The library borrows arguments only for the call, so Go's memory is passed without a copy.

func chars(text string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text)))
}

func length(text string) C.size_t {
	return C.size_t(len(text))
}

// first points to a slice's elements as To, which must be C's name for the same type.
func first[To, From any](values []From) *To {
	if len(values) == 0 {
		return nil
	}
	return (*To)(unsafe.Pointer(&values[0]))
}

func count[T any](values []T) C.size_t {
	return C.size_t(len(values))
}

// copied takes an array out of the library's memory. To must be Go's name for the same type.
func copied[To, From any](values *From, n C.size_t) []To {
	return append([]To(nil), unsafe.Slice((*To)(unsafe.Pointer(values)), n)...)
}

func copiedText(text *C.char, n C.size_t) string {
	return string(unsafe.Slice((*byte)(unsafe.Pointer(text)), n))
}
