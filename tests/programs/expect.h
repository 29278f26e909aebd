// Checks that end the program with the line that failed.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ocelli.h"

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) expect(call, OCELLI_OK, "", __LINE__)
#define FAILS(call, code, word) expect(call, OCELLI_ERROR_##code, word, __LINE__)

static inline void require(int holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, what);
        exit(1);
    }
}

static inline void expect(ocelli_error *error, ocelli_code code, const char *word, int line) {
    const char *message = ocelli_error_message(error);
    int is_expected = ocelli_error_code(error) == code && strstr(message, word);
    require(is_expected, error ? message : "the call succeeded", line);
    ocelli_error_free(error);
}
