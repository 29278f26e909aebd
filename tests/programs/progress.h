// A progress callback that checks the header's promises, and can cancel halfway.

#pragma once

#include "expect.h"

typedef struct {
    ocelli_task task;
    // Triggered in the middle of the task, if it is not null.
    const ocelli_cancel *cancel;
    char name[256];
    uint64_t done, total;
    unsigned finished;
} watcher;

static inline void watch(void *data, ocelli_task task, const char *name, size_t length,
                         uint64_t done, uint64_t total) {
    watcher *seen = data;
    REQUIRE(length > 0 && length < sizeof seen->name && strlen(name) == length && done <= total);
    if (task != seen->task) return;
    if (strcmp(name, seen->name) == 0)
        REQUIRE(done >= seen->done && total == seen->total);
    else
        REQUIRE(seen->done == seen->total);
    seen->finished += done == total;
    strcpy(seen->name, name);
    seen->done = done;
    seen->total = total;
    if (seen->cancel && done > 0 && done < total) OK(ocelli_cancel_trigger(seen->cancel));
}
