// Makes 1,000 requests of changing kinds, and prints the heap in use and the resident set, in
// bytes, after each hundred. No two have the same picture or constraint.
//
//   memory MODEL BACKEND

#include "callers.h"

enum { REQUESTS = 1000, TURNS = 5 };

static ocelli_options *options_for(unsigned request, const char *backend) {
    char text[64];
    ocelli_options *options = exact_options(backend);
    set_int(options, "max_new_tokens", 3);
    set_int(options, "min_new_tokens", 3);
    set_int(options, "max_image_tokens", 16);
    if (request % 4 == 1) {
        snprintf(text, sizeof text, "[0-9]{8}x%u", request);
        set_string(options, "regex", text);
    } else if (request % 4 == 2) {
        snprintf(text, sizeof text, "{\"type\": \"integer\", \"minimum\": %u}", 1000 + request);
        set_string(options, "json_schema", text);
    } else if (request % 4 == 3) {
        set_int(options, "top_k", 20);
        set_int(options, "seed", request);
        set_int(options, "logprobs", 2);
    }
    return options;
}

static ocelli_generation *start(unsigned request, const ocelli_session *session,
                                const ocelli_options *options) {
    ocelli_messages *messages = question(one_colour(request * 16411), "Which colour?");
    ocelli_generation *generation;
    ocelli_batch *batch;
    size_t index;
    if (request % TURNS == 1) {
        OK(ocelli_session_continue(session, messages, options, &generation));
    } else if (request % TURNS == 2) {
        OK(ocelli_batch_new(session, &batch));
        OK(ocelli_batch_add(batch, messages, options, &index));
        OK(ocelli_batch_next(batch, &index, &generation));
        ocelli_batch_free(batch);
    } else {
        OK(ocelli_session_generate(session, messages, options, &generation));
    }
    ocelli_messages_free(messages);
    return generation;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *loading = exact_options(argv[2]);
    set_int(loading, "feature_cache_bytes", 32 << 10);
    set_int(loading, "threads", 1);
    ocelli_model *model = load(argv[1], loading);
    ocelli_session *session = NULL;
    for (unsigned request = 0; request < REQUESTS; request++) {
        if (request % TURNS == 0) {
            ocelli_session_free(session);
            OK(ocelli_session_new(model, &session));
        }
        const char *piece;
        ocelli_options *options = options_for(request, argv[2]);
        ocelli_generation *generation = start(request, session, options);
        // Some are dropped after their first piece.
        OK(ocelli_generation_next(generation, &piece, NULL));
        if (request % TURNS != 3) finish(generation);
        FAILS(ocelli_options_set_int(options, OCELLI_TEXT("top_k"), -1), INVALID_ARGUMENT, "top_k");
        ocelli_generation_free(generation);
        ocelli_options_free(options);
        if (request % 100 == 99) print_memory();
    }
    ocelli_session_free(session);
    ocelli_model_free(model);
    ocelli_options_free(loading);
    return 0;
}
