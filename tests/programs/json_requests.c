// Messages and requests in JSON, and the files that they may name.
//
//   json_requests MODEL BACKEND     prints the JSON of three answers to the case one_image

#include "requests.h"

#define TURN(picture)                                                                              \
    "{\"role\": \"user\", \"content\": \"Describe this image.\", \"images\": [\"" picture "\"]}"
#define REQUEST(turns, fields) "{\"messages\": [" turns "], " fields "}"

// Frees `messages`.
static ocelli_generation *print(const ocelli_model *model, ocelli_messages *messages,
                                const ocelli_options *options) {
    ocelli_generation *generation;
    OK(ocelli_model_generate(model, messages, options, &generation));
    ocelli_messages_free(messages);
    puts(finish(generation));
    return generation;
}

static void a_request_changes_only_its_copy(const ocelli_model *model, ocelli_options *defaults) {
    const char *body = REQUEST(TURN("window.png"), "\"max_tokens\": 12, \"temprature\": 0");
    ocelli_messages *messages;
    ocelli_options *options;
    ocelli_generation *generation;
    set_int(defaults, "max_new_tokens", 2);

    OK(ocelli_messages_new(&messages));
    OK(ocelli_options_clone(defaults, &options));
    OK(ocelli_messages_add_json(messages, OCELLI_TEXT(body), OCELLI_FILES_WITHIN,
                                OCELLI_TEXT("tests/pictures"), options));

    ocelli_usage usage = {.size = sizeof usage};
    OK(ocelli_model_generate(model, messages, defaults, &generation));
    finish(generation);
    OK(ocelli_generation_usage(generation, &usage));
    REQUIRE(usage.completion_tokens == 2);
    ocelli_generation_free(generation);

    ocelli_warning warning = {.size = sizeof warning};
    generation = print(model, messages, options);
    OK(ocelli_generation_warning(generation, 0, &warning));
    REQUIRE(!strcmp(warning.code, "ignored_field") && strstr(warning.message, "temprature"));
    REQUIRE(!warning.path);
    ocelli_generation_free(generation);
    ocelli_options_free(options);
}

// Each refused request has a good turn or a good option, which would show in the answer.
static void an_error_changes_nothing(const ocelli_model *model, ocelli_options *options) {
#define ADD(json, files, folder, options)                                                          \
    ocelli_messages_add_json(messages, OCELLI_TEXT(json), OCELLI_FILES_##files,                    \
                             OCELLI_TEXT(folder), options)
#define AFTER_A_GOOD_TURN(picture)                                                                 \
    REQUEST("{\"role\": \"system\", \"content\": \"Be brief.\"}, " TURN(picture),                  \
            "\"max_tokens\": 1")
    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    FAILS(ADD(AFTER_A_GOOD_TURN("window.png"), NONE, "tests/pictures", options), INVALID_ARGUMENT,
          "may not name files");
    FAILS(ADD(AFTER_A_GOOD_TURN("../pictures/window.png"), WITHIN, "tests/fixtures", options),
          INVALID_ARGUMENT, "outside");
    FAILS(ADD(AFTER_A_GOOD_TURN("window.png"), WITHIN, "tests/pictures", NULL), INVALID_ARGUMENT,
          "would be lost");
    FAILS(ADD(REQUEST(TURN("window.png"), "\"max_tokens\": 1, \"top_k\": \"some\""), WITHIN,
              "tests/pictures", options),
          INVALID_ARGUMENT, "top_k");
    FAILS(ADD("[" TURN("window.png") ", ", WITHIN, "tests/pictures", options), INVALID_ARGUMENT,
          "");
    OK(ADD("[" TURN("../pictures/window.png") "]", ANY, "tests/fixtures", NULL));
    ocelli_generation_free(print(model, messages, options));

    // A list leaves the options as they are, and no folder means the working folder.
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_add_json(messages, OCELLI_TEXT("[" TURN("tests/pictures/window.png") "]"),
                                OCELLI_FILES_WITHIN, NULL, 0, options));
    ocelli_generation_free(print(model, messages, options));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_model *model = load(argv[1], options);
    an_error_changes_nothing(model, options);
    a_request_changes_only_its_copy(model, options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
