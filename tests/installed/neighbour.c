// Calls into libocelli.a and into the archive of neighbour.rs.

#include <ocelli.h>
#include <stdbool.h>

bool llg_free_matcher(void);

int main(void) {
    ocelli_error *error = ocelli_options_new(NULL);
    bool refused = ocelli_error_code(error) == OCELLI_ERROR_INVALID_ARGUMENT;
    ocelli_error_free(error);
    return refused && llg_free_matcher() ? 0 : 1;
}
