// The steps that most programs share. Each takes MODEL BACKEND QUESTION first, and prints the JSON
// of an answer to compare with transformers'.

#pragma once

#include "expect.h"

enum { ANSWER_TOKENS = 12 };

static inline void set_int(ocelli_options *options, const char *name, int64_t value) {
    OK(ocelli_options_set_int(options, OCELLI_TEXT(name), value));
}

static inline void set_string(ocelli_options *options, const char *name, const char *value) {
    OK(ocelli_options_set_string(options, OCELLI_TEXT(name), OCELLI_TEXT(value)));
}

// Those under which the fixtures' answers were made.
static inline ocelli_options *exact_options(const char *backend) {
    ocelli_options *options;
    OK(ocelli_options_new(&options));
    set_string(options, "backend", backend);
    set_string(options, "precision", "f32");
    set_int(options, "max_new_tokens", ANSWER_TOKENS);
    return options;
}

static inline ocelli_model *load(const char *name, const ocelli_options *options) {
    ocelli_model *model;
    OK(ocelli_model_load(OCELLI_TEXT(name), options, &model));
    return model;
}

// Frees `image`, which may be null.
static inline ocelli_messages *question(ocelli_image *image, const char *text) {
    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    if (image) OK(ocelli_messages_add_image(messages, image));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT(text)));
    ocelli_image_free(image);
    return messages;
}

static inline ocelli_image *one_colour(uint32_t rgb) {
    const uint8_t pixel[] = {(uint8_t)(rgb >> 16), (uint8_t)(rgb >> 8), (uint8_t)rgb};
    ocelli_image *image;
    OK(ocelli_image_from_pixels(OCELLI_PIXELS_RGB, 1, 1, pixel, 3, 3, &image));
    return image;
}

// Runs to the end, and lends the answer's JSON.
static inline const char *finish(ocelli_generation *generation) {
    const char *text;
    do OK(ocelli_generation_next(generation, &text, NULL));
    while (text);
    OK(ocelli_generation_json(generation, &text, NULL));
    return text;
}

// For a date, with biases under which the tiny model wants to write `wanted` and then "~".
static inline ocelli_options *dictating(const char *wanted) {
    char biases[256] = "{\"96\": 1000", *end = biases + strlen(biases);
    for (int at = 0; wanted[at]; at++)
        end += sprintf(end, ", \"%d\": %d", wanted[at] - 30, 3000 - 100 * at);
    strcpy(end, "}");
    ocelli_options *options;
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("logit_bias"), OCELLI_TEXT(biases)));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("stop_token_ids"), OCELLI_TEXT("[96]")));
    set_int(options, "repetition_penalty", 10);
    set_string(options, "json_schema", "{\"type\": \"string\", \"format\": \"date\"}");
    return options;
}

static inline ocelli_generation *dictate_date(const ocelli_model *model, const char *wanted) {
    ocelli_options *options = dictating(wanted);
    ocelli_messages *messages = question(NULL, "Well?");
    ocelli_generation *generation;
    OK(ocelli_model_generate(model, messages, options, &generation));
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return generation;
}

static inline ocelli_extraction *extract_date(const ocelli_model *model, const char *wanted) {
    ocelli_options *options = dictating(wanted);
    ocelli_messages *messages = question(NULL, "Well?");
    ocelli_extraction *extraction;
    OK(ocelli_model_extract(model, messages, options, &extraction));
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return extraction;
}

static inline void print_answer(const ocelli_model *model, const char *text,
                                const ocelli_options *options) {
    ocelli_messages *messages = question(NULL, text);
    ocelli_generation *generation;
    OK(ocelli_model_generate(model, messages, options, &generation));
    puts(finish(generation));
    ocelli_generation_free(generation);
    ocelli_messages_free(messages);
}
