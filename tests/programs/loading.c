// Inspecting, preparing and loading, with the log and progress callbacks.
//
//   loading MODEL BACKEND QUESTION EMPTY_FOLDER

#include "progress.h"
#include "requests.h"

typedef struct {
    ocelli_log_level mildest;
    unsigned stages;
} journal;

static void note(void *data, ocelli_log_level level, const char *message, size_t length) {
    journal *seen = data;
    REQUIRE(level >= OCELLI_LOG_ERROR && level <= seen->mildest && strlen(message) == length);
    seen->stages += level == OCELLI_LOG_INFO && strstr(message, "decoder stage runs on");
}

// Frees `report`.
static int says(ocelli_report *report, const char *words) {
    const char *json;
    size_t length;
    OK(ocelli_report_json(report, &json, &length));
    int is_there = strlen(json) == length && strstr(json, words);
    ocelli_report_free(report);
    return is_there;
}

static void inspecting(const char *name) {
    ocelli_report *report;
    ocelli_messages *messages = question(one_colour(0), "Well?");
    OK(ocelli_inspect(OCELLI_TEXT(name), NULL, NULL, &report));
    REQUIRE(says(report, "\"family\":\"idefics3\",\"context_length\":2048"));
    OK(ocelli_inspect(OCELLI_TEXT(name), messages, NULL, &report));
    REQUIRE(says(report, "\"images\":[{\"width\":1,\"height\":1"));
    FAILS(ocelli_inspect(OCELLI_TEXT("./nulle-pàrt"), NULL, NULL, &report), MODEL_NOT_FOUND,
          "nulle-pàrt");
    ocelli_messages_free(messages);
}

static void preparing(const char *name, const char *folder, ocelli_options *options) {
    ocelli_cancel *cancel;
    OK(ocelli_cancel_new(&cancel));
    watcher seen = {.task = OCELLI_TASK_PREPARE, .cancel = cancel};
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_options_set_progress_callback(options, watch, &seen));
    FAILS(ocelli_prepare(OCELLI_TEXT(name), OCELLI_TEXT(folder), options), CANCELLED, "");
    REQUIRE(seen.done > 0 && seen.finished == 0);
    ocelli_cancel_free(cancel);

    // What was cancelled leaves nothing in the way.
    seen = (watcher){.task = OCELLI_TASK_PREPARE};
    OK(ocelli_options_set_cancel(options, NULL));
    OK(ocelli_prepare(OCELLI_TEXT(name), OCELLI_TEXT(folder), options));
    REQUIRE(seen.finished >= 2 && seen.done == seen.total);
    OK(ocelli_options_set_progress_callback(options, NULL, NULL));
    FAILS(ocelli_prepare(OCELLI_TEXT(name), OCELLI_TEXT(folder), options), INVALID_ARGUMENT,
          "empty");
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    char folder[4096], backend[64];
    snprintf(folder, sizeof folder, "%s/modèle 東京 🦀", argv[4]);
    ocelli_options *options = exact_options(argv[2]);
    inspecting(argv[1]);
    preparing(argv[1], folder, options);

    journal loud = {OCELLI_LOG_DEBUG, 0}, quiet = {OCELLI_LOG_WARNING, 0};
    OK(ocelli_set_log_callback(loud.mildest, note, &loud));
    ocelli_model_free(load(folder, options));
    OK(ocelli_set_log_callback(quiet.mildest, note, &quiet));
    ocelli_model_free(load(folder, options));
    OK(ocelli_set_log_callback(OCELLI_LOG_DEBUG, NULL, NULL));
    ocelli_model *model = load(folder, options);
    REQUIRE(loud.stages == 1 && quiet.stages == 0);

    ocelli_report *report;
    snprintf(backend, sizeof backend, "],\"backend\":\"%s\"", argv[2]);
    OK(ocelli_engines(options, &report));
    // Only an engine that was found has a list of devices before its name.
    REQUIRE(says(report, backend));
    print_answer(model, argv[3], options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
