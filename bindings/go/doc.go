// Package ocelli asks a vision-language model about pictures, on your own machine.
//
// [Load] a model, put a picture and a question into a [Message], and call [Model.Generate] for the
// answer, [Model.Stream] for its pieces, or [Extract] for a Go value.
//
// These rules hold throughout.
//
//   - Any goroutine may make any call. A [Session] or a [Sampler] does one thing at a time, and
//     says [ErrBusy] to a second caller.
//   - A call whose context ends returns the context's own error. The library's errors are of the
//     type [*Error].
//   - Close may be called more than once, in any order, and while other calls run: those finish,
//     and later ones say [ErrClosed]. The garbage collector frees what was not closed, but it does
//     not see how much memory that holds.
//   - Later releases may add fields to structs, so write their literals with field names.
//
// The package needs cgo, and finds the installed library through pkg-config.
package ocelli
