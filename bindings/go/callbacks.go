package ocelli

// cgo allows no C definitions in a file with exports, so log.go and progress.go register these.

// #include <ocelli.h>
import "C"

import "runtime/cgo"

//export ocelliGoLog
func ocelliGoLog(level C.uint32_t, message *C.char, n C.size_t) {
	logMessage(level, copiedText(message, n))
}

//export ocelliGoProgress
func ocelliGoProgress(id C.uintptr_t, task C.uint32_t, name *C.char, n C.size_t, done, total C.uint64_t) {
	progress := Progress{Task: Task(task), Name: copiedText(name, n), Done: int64(done), Total: int64(total)}
	cgo.Handle(id).Value().(func(Progress))(progress)
}
