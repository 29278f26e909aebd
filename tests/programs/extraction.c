// An extraction's fields, a choice's scores and a batch's pieces, with no JSON parser.
//
//   extraction MODEL BACKEND QUESTION

#include <math.h>

#include "requests.h"

// Constants, so that random weights cannot change what is expected.
static const char *const SCHEMA =
    "{\"type\": \"object\", \"properties\": {"
    "\"a/b\": {\"const\": \"x\\u0000\\\"y\"}, \"count\": {\"const\": 9007199254740993},"
    "\"huge\": {\"const\": 1e20}, \"none\": {\"type\": \"null\"}, \"list\": {\"const\": [-1.5, "
    "true]},"
    "\"inner\": {\"properties\": {\"paid\": {\"type\": \"boolean\"}}, \"required\": [\"paid\"]}},"
    "\"required\": [\"a/b\", \"count\", \"huge\", \"none\", \"list\", \"inner\"]}";

static ocelli_field find(const ocelli_extraction *extraction, const char *pointer) {
    ocelli_field field = {.size = sizeof field};
    OK(ocelli_extraction_find(extraction, OCELLI_TEXT(pointer), &field));
    return field;
}

static void values_have_their_kinds(const ocelli_extraction *all) {
    ocelli_field field = find(all, "/a~1b");
    REQUIRE(field.kind == OCELLI_VALUE_STRING && field.text_length == 4);
    REQUIRE(!memcmp(field.text, "x\0\"y", 5));
    field = find(all, "/count");
    REQUIRE(field.kind == OCELLI_VALUE_NUMBER && field.is_integer);
    REQUIRE(field.integer == 9007199254740993 && !strcmp(field.text, "9007199254740993"));
    field = find(all, "/huge");
    REQUIRE(field.number == 1e20 && !field.is_integer);
    field = find(all, "/list/0");
    REQUIRE(field.number == -1.5 && !field.is_integer && find(all, "/list/1").boolean == 1);
    REQUIRE(find(all, "/list").kind == OCELLI_VALUE_ARRAY && find(all, "/list").length == 2);
    REQUIRE(find(all, "").kind == OCELLI_VALUE_OBJECT && find(all, "").length == 6);
    REQUIRE(find(all, "/none").kind == OCELLI_VALUE_NULL && !find(all, "/none").text);
    field = find(all, "/list/2");
    REQUIRE(field.kind == OCELLI_VALUE_ABSENT && !field.pointer && field.confidence == 0);
    FAILS(ocelli_extraction_find(all, OCELLI_TEXT("count"), &field), INVALID_ARGUMENT, "starts");

    const char *order[] = {"/a~1b", "/count", "/huge", "/none", "/list", "/inner/paid"};
    size_t count;
    OK(ocelli_extraction_field_count(all, &count));
    REQUIRE(count == 6);
    for (size_t index = 0; index < count; index++) {
        OK(ocelli_extraction_field(all, index, &field));
        REQUIRE(!strcmp(field.pointer, order[index]));
    }
    FAILS(ocelli_extraction_field(all, count, &field), INVALID_ARGUMENT, "6 fields");
}

static void a_boolean_is_its_likelier_choice(const ocelli_extraction *all) {
    const ocelli_field paid = find(all, "/inner/paid");
    ocelli_choice yes = {.size = sizeof yes}, no = yes;
    REQUIRE(paid.kind == OCELLI_VALUE_BOOLEAN && paid.choice_count == 2 && !paid.printed);
    OK(ocelli_extraction_choice(all, paid.pointer, paid.pointer_length, 0, &yes));
    OK(ocelli_extraction_choice(all, paid.pointer, paid.pointer_length, 1, &no));
    REQUIRE(!strcmp(yes.name, "true") && !strcmp(no.name, "false"));
    REQUIRE(fabsf(yes.probability + no.probability - 1) < 1e-4F);
    REQUIRE(paid.boolean == (yes.probability >= no.probability));
    REQUIRE(paid.confidence > 0 && find(all, "/inner").confidence == paid.confidence);
    FAILS(ocelli_extraction_choice(all, OCELLI_TEXT("/inner/paid"), 2, &no), INVALID_ARGUMENT,
          "2 choices");
}

static void extracting(const ocelli_model *model, const ocelli_messages *messages) {
    ocelli_options *options;
    ocelli_cancel *cancel;
    ocelli_extraction *all;
    OK(ocelli_options_new(&options));
    FAILS(ocelli_model_extract(model, messages, options, &all), INVALID_ARGUMENT, "json_schema");
    set_string(options, "json_schema", SCHEMA);
    OK(ocelli_model_extract(model, messages, options, &all));

    const char *json, *value;
    ocelli_usage usage = {.size = sizeof usage};
    OK(ocelli_extraction_json(all, &json, NULL));
    OK(ocelli_extraction_value(all, &value, NULL));
    OK(ocelli_extraction_usage(all, &usage));
    values_have_their_kinds(all);
    a_boolean_is_its_likelier_choice(all);
    REQUIRE(strstr(value, "\"none\":null") && strstr(json, value) && strstr(json, "\"fields\""));
    REQUIRE(usage.prompt_tokens > 0);
    ocelli_extraction_free(all);

    OK(ocelli_cancel_new(&cancel));
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_cancel_trigger(cancel));
    FAILS(ocelli_model_extract(model, messages, options, &all), CANCELLED, "");
    ocelli_cancel_free(cancel);
    ocelli_options_free(options);
}

static void a_converted_value_keeps_what_was_printed(const ocelli_model *model) {
    ocelli_extraction *date = extract_date(model, "3/4-25");
    ocelli_warning warning = {.size = sizeof warning};
    const ocelli_field field = find(date, "");
    REQUIRE(!strcmp(field.text, "2025-04-03") && !strcmp(field.printed, "3/4-25"));
    OK(ocelli_extraction_warning(date, 0, &warning));
    REQUIRE(!strcmp(warning.code, "ambiguous_date") && !strcmp(warning.path, ""));
    FAILS(ocelli_extraction_warning(date, 9, &warning), INVALID_ARGUMENT, "warnings");
    ocelli_extraction_free(date);
}

static void choices_are_scored(const ocelli_model *model, const ocelli_messages *messages) {
    const char *names[] = {"one", "two", "ten"}, *text;
    ocelli_options *options;
    ocelli_generation *generation;
    ocelli_choice_scores scores = {.size = sizeof scores};
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("choice"),
                               OCELLI_TEXT("[\"one\", \"two\", \"ten\"]")));
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("choice_probabilities"), 1));
    OK(ocelli_model_generate(model, messages, options, &generation));
    OK(ocelli_generation_choice(generation, &scores));
    REQUIRE(scores.count == 0 && !scores.probabilities);
    finish(generation);
    OK(ocelli_generation_choice(generation, &scores));
    OK(ocelli_generation_text(generation, &text, NULL));
    REQUIRE(scores.count == 3 && !strcmp(text, names[scores.index]));
    const float *each = scores.probabilities;
    REQUIRE(fabsf(each[0] + each[1] + each[2] - 1) < 1e-4F);
    REQUIRE(each[scores.index] == fmaxf(each[0], fmaxf(each[1], each[2])));
    ocelli_generation_free(generation);
    ocelli_options_free(options);
}

// Prints the answer of the request that joined at the first one's first piece.
static void a_request_joins_a_batch_that_streams(const ocelli_model *model,
                                                 const ocelli_messages *messages,
                                                 const ocelli_options *options, int in_waves) {
    ocelli_session *session;
    ocelli_batch *batch;
    char joined[2][512] = {"", ""};
    size_t index, added, ended = 0;
    OK(ocelli_session_new(model, &session));
    OK(ocelli_batch_new(session, &batch));
    OK(ocelli_batch_add(batch, messages, options, &added));
    for (;;) {
        const char *piece, *text;
        ocelli_generation *generation;
        OK(ocelli_batch_next_piece(batch, &index, &piece, NULL, &generation));
        if (!piece && !generation) break;
        if (piece) {
            strcat(joined[index], piece);
            if (added == 0) OK(ocelli_batch_add(batch, messages, options, &added));
            continue;
        }
        OK(ocelli_generation_text(generation, &text, NULL));
        REQUIRE(index == ended++ && !strcmp(text, joined[index]));
        REQUIRE((*joined[1] == 0) == (in_waves && index == 0));
        if (index == 1) puts(finish(generation));
        ocelli_generation_free(generation);
    }
    ocelli_batch_free(batch);
    ocelli_session_free(session);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_model *model = load(argv[1], options);
    ocelli_messages *messages = question(NULL, argv[3]);
    extracting(model, messages);
    a_converted_value_keeps_what_was_printed(model);
    choices_are_scored(model, messages);
    a_request_joins_a_batch_that_streams(model, messages, options, !strcmp(argv[2], "openvino"));
    ocelli_messages_free(messages);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
