// Holds an engine of your own to a JSON Schema, with no model and no engine from ocelli.
// The "engine" here has one token for each byte, and gives random logits.

#include <stdio.h>
#include <stdlib.h>

#include "ocelli.h"

enum { END = 256, TOKENS, MOST_FORCED = 64 };

static const char *const SCHEMA =
    "{\"type\": \"object\", \"required\": [\"stars\", \"would_return\"],"
    " \"properties\": {\"stars\": {\"type\": \"integer\", \"minimum\": 1, \"maximum\": 5},"
    " \"would_return\": {\"type\": \"boolean\"}}, \"additionalProperties\": false}";

static void check(ocelli_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", ocelli_error_message(error));
        ocelli_error_free(error);
        exit(1);
    }
}

// Your engine goes here: it takes the new tokens, and gives the logits for the one after them.
static void run_engine(const uint32_t *ids, size_t count, float *logits) {
    (void)ids;
    (void)count;
    for (size_t id = 0; id < TOKENS; id++) logits[id] = (float)(rand() % 100) / 10;
}

int main(void) {
    // With a tokenizer.json at hand, ocelli_vocabulary_from_tokenizer_json does this in one call.
    uint8_t bytes[END];
    size_t lengths[TOKENS] = {0};
    for (size_t id = 0; id < END; id++) {
        bytes[id] = (uint8_t)id;
        lengths[id] = 1;
    }
    const uint32_t stop_id = END;
    ocelli_vocabulary *vocabulary;
    check(ocelli_vocabulary_from_tokens(bytes, lengths, TOKENS, &stop_id, 1, &vocabulary));

    ocelli_options *options;
    ocelli_sampler *sampler;
    check(ocelli_options_new(&options));
    check(ocelli_options_set_string(options, OCELLI_TEXT("json_schema"), OCELLI_TEXT(SCHEMA)));
    check(ocelli_options_set_float(options, OCELLI_TEXT("top_p"), 0.9));
    check(ocelli_sampler_new(vocabulary, options, NULL, 0, &sampler));

    float logits[TOKENS];
    uint32_t ids[1 + MOST_FORCED] = {0};
    size_t count = 0;
    ocelli_output_state state;
    do {
        run_engine(ids, count, logits);
        check(ocelli_sampler_sample(sampler, logits, TOKENS, &ids[0]));
        check(ocelli_sampler_accept(sampler, ids[0]));

        // Text that the schema dictates needs no logits, so the engine takes it in one step.
        check(ocelli_sampler_forced_tokens(sampler, ids + 1, MOST_FORCED, &count));
        count += 1;
        for (size_t i = 1; i < count; i++) check(ocelli_sampler_accept(sampler, ids[i]));
        for (size_t i = 0; i < count && ids[i] != END; i++) putchar((int)ids[i]);
        check(ocelli_sampler_state(sampler, &state));
    } while (state != OCELLI_OUTPUT_COMPLETE);
    putchar('\n');

    ocelli_sampler_free(sampler);
    ocelli_options_free(options);
    ocelli_vocabulary_free(vocabulary);
    return 0;
}
