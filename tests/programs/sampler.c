// The sampler that stands alone, on a vocabulary of seven tokens. Prints the options' names.

#include <math.h>

#include "expect.h"

enum { END, A, B, C, AB, SPACE_A, ONE, TOKENS };

static ocelli_vocabulary *make_vocabulary(void) {
    const uint8_t bytes[] = "abcab a1";
    const size_t lengths[TOKENS] = {0, 1, 1, 1, 2, 2, 1};
    const uint32_t stop = END, unknown = TOKENS;
    ocelli_vocabulary *vocabulary;
    size_t size;
    FAILS(ocelli_vocabulary_from_tokens(bytes, lengths, TOKENS, &unknown, 1, &vocabulary),
          INVALID_ARGUMENT, "stop_ids");
    FAILS(ocelli_vocabulary_from_tokens(NULL, lengths, TOKENS, NULL, 0, &vocabulary),
          INVALID_ARGUMENT, "null");
    FAILS(ocelli_vocabulary_from_tokens(NULL, NULL, 0, NULL, 0, &vocabulary), INVALID_ARGUMENT,
          "no tokens");
    FAILS(ocelli_vocabulary_from_tokenizer_json(OCELLI_TEXT("{}"), NULL, 0, &vocabulary),
          INVALID_ARGUMENT, "tokenizer.json");
    OK(ocelli_vocabulary_from_tokens(bytes, lengths, TOKENS, &stop, 1, &vocabulary));
    OK(ocelli_vocabulary_size(vocabulary, &size));
    REQUIRE(size == TOKENS);
    return vocabulary;
}

static int stands_at(const ocelli_sampler *sampler, ocelli_output_state expected, uint32_t mask) {
    uint32_t words[2] = {77, 77};
    ocelli_output_state state;
    OK(ocelli_sampler_mask(sampler, words, 2));
    OK(ocelli_sampler_state(sampler, &state));
    return state == expected && words[0] == mask && words[1] == 0;
}

static void following_a_constraint(ocelli_sampler *sampler) {
    const uint32_t at_start = 1 << A | 1 << AB;
    uint32_t id, forced[4];
    size_t count;
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_PARTIAL, at_start));
    FAILS(ocelli_sampler_accept(sampler, END), INVALID_ARGUMENT, "mask");
    FAILS(ocelli_sampler_accept(sampler, SPACE_A), INVALID_ARGUMENT, "mask");
    FAILS(ocelli_sampler_accept(sampler, UINT32_MAX), INVALID_ARGUMENT, "mask");

    float logits[TOKENS + 1] = {9, 1, 9, 9, 2, 9, 9, 9};
    OK(ocelli_sampler_sample(sampler, logits, AB, &id));
    REQUIRE(id == A);
    OK(ocelli_sampler_sample(sampler, logits, TOKENS + 1, &id));
    REQUIRE(id == AB);
    OK(ocelli_sampler_apply_mask(sampler, logits, TOKENS + 1));
    for (id = 0; id <= TOKENS; id++)
        REQUIRE(logits[id] == (id == A ? 1 : id == AB ? 2 : -INFINITY));

    OK(ocelli_sampler_accept(sampler, AB));
    OK(ocelli_sampler_forced_tokens(sampler, forced, 1, &count));
    REQUIRE(count == 1);
    OK(ocelli_sampler_forced_tokens(sampler, forced, 4, &count));
    REQUIRE(count == 2 && forced[0] == C && forced[1] == AB);
    for (size_t i = 0; i < count; i++) OK(ocelli_sampler_accept(sampler, forced[i]));
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_VALID, 1 << END | 1 << ONE));

    ocelli_sampler *copy;
    OK(ocelli_sampler_clone(sampler, &copy));
    OK(ocelli_sampler_accept(copy, ONE));
    OK(ocelli_sampler_accept(sampler, END));
    REQUIRE(stands_at(copy, OCELLI_OUTPUT_COMPLETE, 1 << END));
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_COMPLETE, 0));
    FAILS(ocelli_sampler_sample(sampler, logits, TOKENS, &id), INVALID_ARGUMENT, "ended");
    ocelli_sampler_free(copy);

    FAILS(ocelli_sampler_rollback(sampler, 5), INVALID_ARGUMENT, "has 4");
    OK(ocelli_sampler_rollback(sampler, 3));
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_PARTIAL, 1 << C));
    OK(ocelli_sampler_reset(sampler));
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_PARTIAL, at_start));
}

static void draw(ocelli_sampler *sampler, uint32_t ids[32]) {
    const float logits[TOKENS] = {0};
    for (size_t i = 0; i < 32; i++) OK(ocelli_sampler_sample(sampler, logits, TOKENS, &ids[i]));
}

static void seeding(const ocelli_vocabulary *vocabulary, ocelli_options *options) {
    const uint32_t prompt[] = {B};
    uint32_t first[32], second[32], again[32];
    ocelli_sampler *sampler, *copy;
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("do_sample"), 1));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("seed"), 7));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("no_repeat_ngram_size"), 1));
    OK(ocelli_sampler_new(vocabulary, options, prompt, 1, &sampler));
    REQUIRE(stands_at(sampler, OCELLI_OUTPUT_VALID, (1 << TOKENS) - 1));
    draw(sampler, first);
    for (size_t i = 0; i < 32; i++) REQUIRE(first[i] != B);

    OK(ocelli_sampler_clone(sampler, &copy));
    draw(sampler, second);
    draw(copy, again);
    REQUIRE(memcmp(second, again, sizeof again) == 0 && memcmp(first, again, sizeof again) != 0);
    OK(ocelli_sampler_reset(sampler));
    draw(sampler, again);
    REQUIRE(memcmp(first, again, sizeof again) == 0);
    ocelli_sampler_free(copy);
    ocelli_sampler_free(sampler);
}

int main(void) {
    ocelli_vocabulary *vocabulary = make_vocabulary();
    ocelli_options *options;
    ocelli_sampler *sampler;
    OK(ocelli_options_new(&options));
    seeding(vocabulary, options);
    ocelli_options_free(options);

    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_string(options, OCELLI_TEXT("regex"), OCELLI_TEXT("[a-")));
    FAILS(ocelli_sampler_new(vocabulary, options, NULL, 0, &sampler), INVALID_CONSTRAINT,
          "unclosed");
    OK(ocelli_options_set_string(options, OCELLI_TEXT("regex"), OCELLI_TEXT("abcab1?")));
    OK(ocelli_sampler_new(vocabulary, options, NULL, 0, &sampler));
    ocelli_options_free(options);
    ocelli_vocabulary_free(vocabulary);
    following_a_constraint(sampler);
    ocelli_sampler_free(sampler);

    puts(ocelli_options_names());
    return 0;
}
