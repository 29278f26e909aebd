package ocelli

// #include <ocelli.h>
import "C"

// SetLimit moves a limit on input, such as "image_pixels", for the whole process.
func SetLimit(name string, value uint64) error {
	return check(C.ocelli_set_limit(chars(name), length(name), C.uint64_t(value)))
}

// Limit returns the present value of a limit.
func Limit(name string) (uint64, error) {
	var value C.uint64_t
	err := check(C.ocelli_limit(chars(name), length(name), &value))
	return uint64(value), err
}
