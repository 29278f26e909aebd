// 2,000 good, bad and cancelled requests from four threads, each with a session of its own. Every
// good answer must be the one that a fresh session gave beforehand. Prints memory ten times.
//
//   soak MODEL BACKEND

#include "callers.h"

enum { ROUNDS = 10, REQUESTS = 2000 / ROUNDS / CALLERS, KINDS = 12 };

static const char *backend;
static ocelli_model *model;
static answer expected[KINDS];
static unsigned seeds[CALLERS] = {1, 2, 3, 4};

static ocelli_messages *messages_for(unsigned kind) {
    ocelli_image *image = kind % 3 ? one_colour(0x30e090 * kind) : NULL;
    return question(image, kind % 2 ? "Which colour?" : "What is <image> here?");
}

static ocelli_options *options_for(unsigned kind) {
    ocelli_options *options = exact_options(backend);
    set_int(options, "max_new_tokens", 5);
    set_int(options, "min_new_tokens", 5);
    set_int(options, "max_image_tokens", 16);
    if (kind % 4 == 1) set_string(options, "regex", "[a-z]{2}-[0-9]{9}");
    if (kind % 4 == 2) set_string(options, "json_schema", "{\"enum\": [[1, 2, 3], \"the rain\"]}");
    if (kind % 4 == 3) set_int(options, "num_beams", 2);
    return options;
}

static ocelli_error *run(const ocelli_session *session, const ocelli_messages *messages,
                         const ocelli_options *options) {
    ocelli_generation *generation = NULL;
    ocelli_error *error = ocelli_session_generate(session, messages, options, &generation);
    if (!error) error = drain(generation);
    ocelli_generation_free(generation);
    return error;
}

static void spoil(unsigned how, const ocelli_session *session, ocelli_messages *messages,
                  ocelli_options *options) {
    if (how == 0) {
        set_string(options, "regex", "[a-");
        FAILS(run(session, messages, options), INVALID_CONSTRAINT, "regular expression");
    } else if (how == 1) {
        const uint8_t cut[60] = {'B',      'M',      [10] = 54, [14] = 40,
                                 [18] = 9, [22] = 9, [26] = 1,  [28] = 24};
        ocelli_image *image;
        OK(ocelli_image_from_bytes(cut, sizeof cut, &image));
        OK(ocelli_messages_add_image(messages, image));
        ocelli_image_free(image);
        FAILS(run(session, messages, options), INVALID_IMAGE, "truncated");
    } else if (how == 2) {
        for (int part = 0; part < 210; part++)
            OK(ocelli_messages_add_text(messages, OCELLI_TEXT("0123456789")));
        FAILS(run(session, messages, options), CONTEXT_OVERFLOW, "2048");
    } else {
        set_int(options, "timeout_ms", 0);
        FAILS(run(session, messages, options), DEADLINE_EXCEEDED, "");
    }
}

static void *trigger(void *cancel) {
    OK(ocelli_cancel_trigger(cancel));
    return NULL;
}

// The cancel races with the request, which may therefore finish.
static void interrupt(const ocelli_session *session, const ocelli_messages *messages,
                      ocelli_options *options, const answer *whole, int after_a_piece) {
    ocelli_cancel *cancel;
    ocelli_generation *generation;
    ocelli_finish_reason reason;
    pthread_t other;
    const char *piece;
    OK(ocelli_cancel_new(&cancel));
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_session_generate(session, messages, options, &generation));
    if (after_a_piece) OK(ocelli_generation_next(generation, &piece, NULL));
    REQUIRE(!pthread_create(&other, NULL, trigger, cancel));
    OK(drain(generation));
    REQUIRE(!pthread_join(other, NULL));
    OK(ocelli_generation_finish_reason(generation, &reason));
    if (reason == OCELLI_FINISH_CANCELLED)
        ocelli_generation_free(generation);
    else
        REQUIRE(is_answer(generation, whole));
    ocelli_cancel_free(cancel);
}

static void *call(void *data) {
    const unsigned caller = *(unsigned *)data;
    ocelli_session *session;
    OK(ocelli_session_new(model, &session));
    for (int request = 0; request < REQUESTS; request++) {
        const unsigned kind = (unsigned)rand_r(&seeds[caller]) % KINDS;
        const unsigned fate = (unsigned)rand_r(&seeds[caller]) % 16;
        ocelli_messages *messages = messages_for(kind);
        ocelli_options *options = options_for(kind);
        ocelli_generation *generation;
        if (fate < 4) {
            spoil(fate, session, messages, options);
        } else if (fate < 8) {
            interrupt(session, messages, options, &expected[kind], fate % 2);
        } else {
            OK(ocelli_session_generate(session, messages, options, &generation));
            REQUIRE(is_answer(generation, &expected[kind]));
        }
        ocelli_options_free(options);
        ocelli_messages_free(messages);
    }
    // Its cache is as long as chance left it, which would blur the samples.
    ocelli_session_free(session);
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    backend = argv[2];
    ocelli_options *loading = exact_options(backend);
    // Without it, most cancels would never meet the tower.
    set_int(loading, "feature_cache_bytes", 0);
    set_int(loading, "max_concurrent_requests", CALLERS - 1);
    // OpenVINO keeps kernels for 5,000 shapes, which would take more than this run to fill.
    OK(ocelli_options_set_json(loading, OCELLI_TEXT("openvino_properties"),
                               OCELLI_TEXT("{\"CPU_RUNTIME_CACHE_CAPACITY\": \"16\"}")));
    model = load(argv[1], loading);
    for (unsigned kind = 0; kind < KINDS; kind++) {
        ocelli_messages *messages = messages_for(kind);
        ocelli_options *options = options_for(kind);
        ocelli_generation *generation;
        OK(ocelli_model_generate(model, messages, options, &generation));
        expected[kind] = answer_of(generation);
        ocelli_options_free(options);
        ocelli_messages_free(messages);
    }
    for (int round = 0; round < ROUNDS; round++) {
        together(CALLERS, call);
        print_memory();
    }
    ocelli_model_free(model);
    ocelli_options_free(loading);
    return 0;
}
