// Exits with its handles alive, and in the middle of an answer and of a batch.
//
//   unfreed MODEL BACKEND QUESTION

#include "requests.h"

// What a global points to is no leak.
ocelli_options *options;
ocelli_messages *messages;
ocelli_model *model;
ocelli_session *session;
ocelli_generation *generation, *ended;
ocelli_batch *batch;

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    const char *piece;
    size_t index;
    options = exact_options(argv[2]);
    messages = question(NULL, argv[3]);
    model = load(argv[1], options);
    OK(ocelli_model_generate(model, messages, options, &generation));
    OK(ocelli_generation_next(generation, &piece, NULL));
    OK(ocelli_session_new(model, &session));
    OK(ocelli_batch_new(session, &batch));
    OK(ocelli_batch_add(batch, messages, options, &index));
    OK(ocelli_batch_add(batch, messages, NULL, &index));
    OK(ocelli_batch_next(batch, &index, &ended));
    puts(finish(ended));
    return 0;
}
