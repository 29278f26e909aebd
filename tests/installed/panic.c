// Fails unless a panic comes back as an error. That needs the unwinding tables, which the build
// could lose with no other sign. Rust panics when the clock cannot be read.

#include <errno.h>
#include <ocelli.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    (void)clock;
    (void)time;
    errno = EINVAL;
    return -1;
}

int main(void) {
    ocelli_model *model;
    ocelli_error *error = ocelli_model_load(OCELLI_TEXT("."), NULL, &model);
    return ocelli_error_code(error) == OCELLI_ERROR_INTERNAL ? 0 : 1;
}
