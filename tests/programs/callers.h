// Callers on small stacks, their answers, and the memory that they take.

#pragma once

#include <malloc.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "requests.h"

enum { CALLERS = 4, SMALL_STACK = 256 << 10 };

static pthread_barrier_t barrier;

typedef struct {
    char json[512];
} answer;

// The JSON up to the counts and times, which vary. Frees `from`.
static inline answer answer_of(ocelli_generation *from) {
    const char *json = finish(from), *end = strstr(json, "\"usage\"");
    answer whole = {{0}};
    REQUIRE(end && (size_t)(end - json) < sizeof whole.json);
    memcpy(whole.json, json, (size_t)(end - json));
    ocelli_generation_free(from);
    return whole;
}

static inline int is_answer(ocelli_generation *from, const answer *expected) {
    const answer found = answer_of(from);
    return strcmp(found.json, expected->json) == 0;
}

static inline ocelli_error *drain(ocelli_generation *generation) {
    const char *piece = "";
    ocelli_error *error = NULL;
    while (piece && !error) error = ocelli_generation_next(generation, &piece, NULL);
    return error;
}

// Gives each thread a pointer to its index.
static inline void together(unsigned count, void *(*work)(void *)) {
    pthread_t threads[CALLERS];
    unsigned indices[CALLERS] = {0, 1, 2, 3};
    pthread_attr_t small;
    REQUIRE(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, SMALL_STACK));
    REQUIRE(!pthread_barrier_init(&barrier, NULL, count));
    for (size_t i = 0; i < count; i++)
        REQUIRE(!pthread_create(&threads[i], &small, work, &indices[i]));
    for (size_t i = 0; i < count; i++) REQUIRE(!pthread_join(threads[i], NULL));
    REQUIRE(!pthread_barrier_destroy(&barrier) && !pthread_attr_destroy(&small));
}

static inline double milliseconds(void) {
    struct timespec now;
    REQUIRE(!clock_gettime(CLOCK_MONOTONIC, &now));
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// The heap in use and the resident set, in bytes.
static inline void print_memory(void) {
    const struct mallinfo2 heap = mallinfo2();
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1 && fclose(file) == 0);
    printf("[%zu, %ld]\n", heap.uordblks + heap.hblkhd, pages * sysconf(_SC_PAGESIZE));
}
