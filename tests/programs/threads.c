// Threads that share what they may, and what they may not: each call is right, or says BUSY.
//
//   threads MODEL BACKEND QUESTION

#include <sched.h>

#include "callers.h"

enum { ROWS = 6, ACCEPTS = 2000 };

static ocelli_options *options;
static ocelli_messages *messages;
static ocelli_model *models[2];
static ocelli_session *session;
static ocelli_generation *generation;
static ocelli_batch *batch;
static ocelli_sampler *sampler;
static unsigned refusals, rows_seen[ROWS];

static answer serial, serial_colours[CALLERS];

static int was_busy(ocelli_error *error) {
    if (!error) return 0;
    FAILS(error, BUSY, "");
    __atomic_add_fetch(&refusals, 1, __ATOMIC_RELAXED);
    sched_yield();
    return 1;
}

static ocelli_generation *ask_about_colour(unsigned index) {
    ocelli_messages *own = question(one_colour(0xff0000u >> index * 6), "Which colour?");
    ocelli_generation *started;
    OK(ocelli_model_generate(models[index % 2], own, options, &started));
    ocelli_messages_free(own);
    return started;
}

static void *on_two_models(void *data) {
    const unsigned index = *(unsigned *)data;
    char role[16];
    snprintf(role, sizeof role, "role %u", 10 + index);
    ocelli_messages *own = question(NULL, "");
    pthread_barrier_wait(&barrier);
    for (int round = 0; round < 3; round++) {
        ocelli_error *error = ocelli_messages_begin_turn(own, 10 + index);
        REQUIRE(is_answer(ask_about_colour(index), &serial_colours[index]));
        FAILS(error, INVALID_ARGUMENT, role);
    }
    ocelli_messages_free(own);
    return NULL;
}

static void *on_one_session(void *data) {
    ocelli_generation *own;
    pthread_barrier_wait(&barrier);
    while (was_busy(ocelli_session_generate(session, messages, options, &own))) continue;
    REQUIRE(is_answer(own, &serial));
    return data;
}

static void *on_one_generation(void *data) {
    // Never read: the other thread's next call ends its life.
    const char *piece = "";
    pthread_barrier_wait(&barrier);
    while (piece) was_busy(ocelli_generation_next(generation, &piece, NULL));
    return data;
}

static void *on_one_batch(void *data) {
    ocelli_generation *own;
    size_t index;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ROWS / 2; i++)
        while (was_busy(ocelli_batch_add(batch, messages, options, &index))) continue;
    for (int i = 0; i < ROWS / 2; i++) {
        while (was_busy(ocelli_batch_next(batch, &index, &own))) continue;
        REQUIRE(own && index < ROWS && is_answer(own, &serial));
        rows_seen[index]++;
    }
    return data;
}

static void *on_one_sampler(void *data) {
    const float logits[] = {0, 1};
    uint32_t id;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < ACCEPTS; i++) {
        while (was_busy(ocelli_sampler_sample(sampler, logits, 2, &id))) continue;
        while (was_busy(ocelli_sampler_accept(sampler, id))) continue;
    }
    return data;
}

static void share_a_session(void) { together(2, on_one_session); }

static void share_a_generation(void) {
    OK(ocelli_session_generate(session, messages, options, &generation));
    together(2, on_one_generation);
    REQUIRE(is_answer(generation, &serial));
}

static void share_a_batch(void) {
    memset(rows_seen, 0, sizeof rows_seen);
    OK(ocelli_batch_new(session, &batch));
    together(2, on_one_batch);
    for (size_t i = 0; i < ROWS; i++) REQUIRE(rows_seen[i] == 1);
    ocelli_batch_free(batch);
}

static void share_a_sampler(void) {
    ocelli_vocabulary *vocabulary;
    const size_t lengths[] = {1, 1};
    OK(ocelli_vocabulary_from_tokens((const uint8_t *)"ab", lengths, 2, NULL, 0, &vocabulary));
    OK(ocelli_sampler_new(vocabulary, NULL, NULL, 0, &sampler));
    together(2, on_one_sampler);
    OK(ocelli_sampler_rollback(sampler, 2 * ACCEPTS));
    FAILS(ocelli_sampler_rollback(sampler, 1), INVALID_ARGUMENT, "has 0");
    ocelli_sampler_free(sampler);
    ocelli_vocabulary_free(vocabulary);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    options = exact_options(argv[2]);
    set_int(options, "feature_cache_bytes", 0);
    set_int(options, "max_image_tokens", 16);
    messages = question(NULL, argv[3]);
    for (size_t i = 0; i < 2; i++) models[i] = load(argv[1], options);
    for (unsigned i = 0; i < CALLERS; i++) {
        serial_colours[i] = answer_of(ask_about_colour(i));
        for (unsigned j = 0; j < i; j++)
            REQUIRE(strcmp(serial_colours[i].json, serial_colours[j].json) != 0);
    }
    together(CALLERS, on_two_models);

    OK(ocelli_session_new(models[0], &session));
    OK(ocelli_session_generate(session, messages, options, &generation));
    puts(finish(generation));
    serial = answer_of(generation);
    // A round in which the threads never met shows nothing, so it is run again.
    void (*const rounds[])(void) = {share_a_session, share_a_generation, share_a_batch,
                                    share_a_sampler};
    for (size_t i = 0; i < 4; i++)
        for (refusals = 0; refusals == 0;) rounds[i]();

    ocelli_session_free(session);
    for (size_t i = 0; i < 2; i++) ocelli_model_free(models[i]);
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return 0;
}
