// The C interface's own rules: errors, ownership and growth.
//
//   interface MODEL BACKEND QUESTION     prints the answer's JSON

#include <math.h>

#include "requests.h"

static void bad_arguments(ocelli_options *options, ocelli_messages *messages) {
    FAILS(ocelli_options_new(NULL), INVALID_ARGUMENT, "`options` is null");
    FAILS(ocelli_options_set_int(options, OCELLI_TEXT("tokens"), 1), INVALID_ARGUMENT, "top_k");
    FAILS(ocelli_options_set_int(options, OCELLI_TEXT("top_k"), -1), INVALID_ARGUMENT, "top_k");
    FAILS(ocelli_options_set_float(options, OCELLI_TEXT("top_p"), NAN), INVALID_ARGUMENT, "NaN");
    FAILS(ocelli_options_set_json(options, OCELLI_TEXT("choice"), "[", 1), INVALID_ARGUMENT,
          "JSON");
    FAILS(ocelli_options_set_string(options, OCELLI_TEXT("json_schema"), "{", 1),
          INVALID_CONSTRAINT, "line 1");
    FAILS(ocelli_messages_begin_turn(messages, 9), INVALID_ARGUMENT, "role 9");
    FAILS(ocelli_messages_add_text(messages, "\xff", 1), INVALID_ARGUMENT, "UTF-8");
    FAILS(ocelli_messages_add_text(messages, OCELLI_TEXT(NULL)), INVALID_ARGUMENT, "null");
    FAILS(ocelli_messages_add_image(messages, NULL), INVALID_ARGUMENT, "`image` is null");

    ocelli_model *untouched = (ocelli_model *)options;
    FAILS(ocelli_model_load(OCELLI_TEXT("./nowhere"), NULL, &untouched), MODEL_NOT_FOUND,
          "nowhere");
    REQUIRE(untouched == (ocelli_model *)options);
    ocelli_model_free(NULL);
    ocelli_generation_free(NULL);
}

static void cancelling(const ocelli_session *session, const ocelli_messages *messages) {
    ocelli_options *options;
    ocelli_cancel *cancel;
    ocelli_generation *generation, *second;
    OK(ocelli_options_new(&options));
    OK(ocelli_cancel_new(&cancel));
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_session_generate(session, messages, options, &generation));
    FAILS(ocelli_session_generate(session, messages, NULL, &second), BUSY, "still answering");

    const char *piece;
    ocelli_finish_reason reason;
    OK(ocelli_generation_next(generation, &piece, NULL));
    OK(ocelli_generation_finish_reason(generation, &reason));
    REQUIRE(piece && reason == OCELLI_FINISH_NONE);
    OK(ocelli_cancel_trigger(cancel));
    ocelli_cancel_free(cancel);
    while (piece) OK(ocelli_generation_next(generation, &piece, NULL));
    OK(ocelli_generation_finish_reason(generation, &reason));
    REQUIRE(reason == OCELLI_FINISH_CANCELLED);
    ocelli_generation_free(generation);
    ocelli_options_free(options);
}

// The tiny model has only byte tokens for this character.
static void split_character(const ocelli_model *model, const ocelli_messages *messages) {
    const char *crab = "\xF0\x9F\xA6\x80", *replacement = "\xEF\xBF\xBD", *piece;
    for (int cut = 0; cut < 2; cut++) {
        ocelli_options *options;
        ocelli_generation *generation;
        ocelli_finish_reason reason;
        OK(ocelli_options_new(&options));
        OK(ocelli_options_set_string(options, OCELLI_TEXT("regex"), OCELLI_TEXT(crab)));
        OK(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), cut ? 2 : 9));
        OK(ocelli_model_generate(model, messages, options, &generation));
        OK(ocelli_generation_next(generation, &piece, NULL));
        REQUIRE(piece && strcmp(piece, cut ? replacement : crab) == 0);
        OK(ocelli_generation_next(generation, &piece, NULL));
        OK(ocelli_generation_finish_reason(generation, &reason));
        REQUIRE(!piece && reason == (cut ? OCELLI_FINISH_LENGTH : OCELLI_FINISH_STOP));
        ocelli_generation_free(generation);
        ocelli_options_free(options);
    }
}

static void long_numbers(const ocelli_model *model, const ocelli_messages *messages) {
    const char *schema = "{\"const\": 123456789012345678901234567890}";
    ocelli_options *options;
    ocelli_generation *generation;
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("json_schema"), OCELLI_TEXT(schema)));
    OK(ocelli_model_generate(model, messages, options, &generation));
    REQUIRE(strstr(finish(generation), "\"text\":\"123456789012345678901234567890\"") != NULL);
    ocelli_generation_free(generation);
    ocelli_options_free(options);
}

static void printed_dates(const ocelli_model *model) {
    ocelli_generation *generation = dictate_date(model, "3/4-25");
    REQUIRE(strstr(finish(generation), "\"warnings\":[{\"code\":\"ambiguous_date\"") != NULL);
    size_t count;
    ocelli_warning warning = {.size = sizeof warning};
    OK(ocelli_generation_warning_count(generation, &count));
    OK(ocelli_generation_warning(generation, 0, &warning));
    REQUIRE(count == 1 && strcmp(warning.code, "ambiguous_date") == 0);
    REQUIRE(strstr(warning.message, "2025-03-04") && warning.path && warning.path_length == 0);
    FAILS(ocelli_generation_warning(generation, 1, &warning), INVALID_ARGUMENT, "`index` is 1");
    ocelli_generation_free(generation);

    const char *piece;
    generation = dictate_date(model, "31/2-45");
    FAILS(ocelli_generation_next(generation, &piece, NULL), INVALID_ANSWER, "31/2-45");
    ocelli_generation_free(generation);
}

// A program built against an older or a newer header has a shorter or a longer struct.
static void struct_sizes(const ocelli_generation *generation) {
    ocelli_usage older = {offsetof(ocelli_usage, cached_tokens), 0, 77, 77, 77};
    OK(ocelli_generation_usage(generation, &older));
    REQUIRE(older.prompt_tokens > 0 && older.cached_tokens == 77);

    struct {
        ocelli_usage known;
        size_t added;
    } newer = {{sizeof newer, 0, 0, 0, 0}, 77};
    OK(ocelli_generation_usage(generation, &newer.known));
    REQUIRE(newer.known.cached_tokens == older.prompt_tokens - 1 && newer.added == 0);

    ocelli_timings unset = {0};
    FAILS(ocelli_generation_timings(generation, &unset), INVALID_ARGUMENT, "sizeof");
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", OCELLI_VERSION_MAJOR, OCELLI_VERSION_MINOR,
             OCELLI_VERSION_PATCH);
    REQUIRE(strcmp(version, ocelli_version()) == 0);
    REQUIRE(ocelli_version_number() == OCELLI_VERSION_NUMBER);

    ocelli_options *options;
    ocelli_messages *messages;
    OK(ocelli_options_new(&options));
    OK(ocelli_messages_new(&messages));
    bad_arguments(options, messages);

    ocelli_model *model;
    ocelli_session *session;
    const char *text;
    OK(ocelli_options_set_string(options, OCELLI_TEXT("backend"), OCELLI_TEXT(argv[2])));
    OK(ocelli_options_set_string(options, "precision!", 9, "f32!", 3));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), 12));
    OK(ocelli_options_set_float(options, OCELLI_TEXT("temperature"), 0.0));
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("ignore_eos"), 1));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("stop_strings"), OCELLI_TEXT("[\"never\"]")));
    OK(ocelli_model_load(OCELLI_TEXT(argv[1]), options, &model));
    OK(ocelli_model_info(model, &text, NULL));
    REQUIRE(strstr(text, argv[2]) && strstr(text, "f32"));
    OK(ocelli_session_new(model, &session));

    ocelli_generation *generation;
    FAILS(ocelli_model_generate(model, messages, NULL, &generation), INVALID_ARGUMENT,
          "no messages");
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_USER));
    OK(ocelli_messages_add_text(messages, NULL, 0));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT(argv[3])));
    cancelling(session, messages);
    split_character(model, messages);
    long_numbers(model, messages);
    printed_dates(model);

    // Everything that the generation came from goes first, as a garbage collector might have it.
    OK(ocelli_session_generate(session, messages, options, &generation));
    ocelli_model_free(model);
    ocelli_session_free(session);
    ocelli_messages_free(messages);
    ocelli_options_free(options);

    char joined[512];
    size_t length, total = 0;
    do {
        OK(ocelli_generation_next(generation, &text, &length));
        REQUIRE(text ? length > 0 && text[length] == '\0' : length == 0);
        REQUIRE(total + length <= sizeof joined);
        if (text) memcpy(joined + total, text, length);
        total += length;
    } while (text);
    OK(ocelli_generation_text(generation, &text, &length));
    REQUIRE(length == total && memcmp(text, joined, total) == 0);
    struct_sizes(generation);

    OK(ocelli_generation_json(generation, &text, NULL));
    puts(text);
    ocelli_generation_free(generation);
    return 0;
}
