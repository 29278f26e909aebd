// Further turns, batches, token counts and embeddings.
//
//   conversations MODEL BACKEND QUESTION     prints the JSON of one answer of a batch

#include "expect.h"

static size_t prompt_tokens(ocelli_generation *generation) {
    const char *piece;
    ocelli_usage usage = {.size = sizeof usage};
    do OK(ocelli_generation_next(generation, &piece, NULL));
    while (piece);
    OK(ocelli_generation_usage(generation, &usage));
    ocelli_generation_free(generation);
    return usage.prompt_tokens;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    ocelli_options *options;
    ocelli_messages *messages;
    ocelli_model *model;
    ocelli_session *session;
    ocelli_generation *generation;
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_string(options, OCELLI_TEXT("backend"), OCELLI_TEXT(argv[2])));
    OK(ocelli_options_set_string(options, OCELLI_TEXT("precision"), OCELLI_TEXT("f32")));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), 12));
    OK(ocelli_model_load(OCELLI_TEXT(argv[1]), options, &model));
    OK(ocelli_session_new(model, &session));
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT(argv[3])));

    size_t count, index;
    ocelli_embeddings *embeddings;
    ocelli_embeddings_view view = {.size = sizeof view};
    OK(ocelli_model_count_tokens(model, messages, NULL, &count));
    OK(ocelli_model_embed(model, messages, NULL, &embeddings));
    OK(ocelli_embeddings_read(embeddings, &view));
    REQUIRE(view.tokens == count && view.width == 64 && view.axes == 1);
    REQUIRE(view.positions[count - 1] == (int64_t)count - 1);
    ocelli_embeddings_free(embeddings);

    OK(ocelli_session_continue(session, messages, options, &generation));
    REQUIRE(prompt_tokens(generation) == count);
    OK(ocelli_session_continue(session, messages, options, &generation));
    REQUIRE(prompt_tokens(generation) > count + 12);

    ocelli_batch *batch;
    const char *text;
    OK(ocelli_batch_new(session, &batch));
    FAILS(ocelli_session_generate(session, messages, NULL, &generation), BUSY, "still");
    OK(ocelli_batch_add(batch, messages, options, &index));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("timeout_ms"), 0));
    OK(ocelli_batch_add(batch, messages, options, &index));
    ocelli_session_free(session);
    ocelli_model_free(model);

    OK(ocelli_batch_next(batch, &index, &generation));
    REQUIRE(index == 1);
    FAILS(ocelli_generation_next(generation, &text, NULL), DEADLINE_EXCEEDED, "timeout_ms");
    ocelli_generation_free(generation);
    OK(ocelli_batch_next(batch, &index, &generation));
    OK(ocelli_generation_next(generation, &text, NULL));
    REQUIRE(index == 0 && text);
    OK(ocelli_generation_json(generation, &text, NULL));
    puts(text);
    REQUIRE(prompt_tokens(generation) == count);
    OK(ocelli_batch_next(batch, &index, &generation));
    REQUIRE(!generation);
    ocelli_batch_free(batch);
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return 0;
}
