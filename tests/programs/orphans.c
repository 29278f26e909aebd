// 200 steps with growing shapes after the parents have been freed, as a finaliser might do it.
//
//   orphans MODEL BACKEND QUESTION

#include "requests.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_messages *messages = question(NULL, argv[3]), *other = question(NULL, "Why?");
    ocelli_model *model = load(argv[1], options);
    ocelli_session *session;
    ocelli_embeddings *embeddings;
    ocelli_generation *first, *second, *last;
    OK(ocelli_session_new(model, &session));
    OK(ocelli_model_embed(model, messages, NULL, &embeddings));
    ocelli_model_free(model);

    OK(ocelli_session_generate(session, messages, options, &first));
    const char *json = finish(first);
    OK(ocelli_session_generate(session, other, options, &second));
    finish(second);
    set_int(options, "max_new_tokens", 200);
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("ignore_eos"), 1));
    OK(ocelli_session_generate(session, messages, options, &last));
    ocelli_session_free(session);
    ocelli_messages_free(messages);
    ocelli_messages_free(other);
    ocelli_options_free(options);
    ocelli_generation_free(second);

    ocelli_usage usage = {.size = sizeof usage};
    const char *ids = strstr(json, "\"token_ids\""),
               *longer = strstr(finish(last), "\"token_ids\"");
    REQUIRE(ids && longer && strncmp(ids, longer, strcspn(ids, "]")) == 0);
    OK(ocelli_generation_usage(last, &usage));
    REQUIRE(usage.completion_tokens == 200);
    ocelli_generation_free(last);
    puts(json);
    ocelli_generation_free(first);

    // Nothing else is left, and the sanitizer sees these reads.
    ocelli_embeddings_view view = {.size = sizeof view};
    float energy = 0;
    OK(ocelli_embeddings_read(embeddings, &view));
    for (size_t i = 0; i < view.tokens * view.width; i++) energy += view.values[i] * view.values[i];
    REQUIRE(energy > 0 && view.tokens == usage.prompt_tokens);
    ocelli_embeddings_free(embeddings);
    return 0;
}
