// A program as it was written against the first header, which calls every function there. It
// stands for the programs that users have built: never change it, or the header beside it.
//
//   program MODEL PICTURE TOKENIZER_JSON NEW_FOLDER

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ocelli.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) expect(call, OCELLI_OK, __LINE__)
#define FAILS(call, code) expect(call, OCELLI_ERROR_##code, __LINE__)

// Follows a struct, to show that a library with a longer one writes no further than its size.
enum { GUARD = 0x5a5a5a5a };

static void require(int holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, what);
        exit(1);
    }
}

static void expect(ocelli_error *error, ocelli_code code, int line) {
    require(ocelli_error_code(error) == code, ocelli_error_message(error), line);
    ocelli_error_free(error);
}

static const char *read_file(const char *path, size_t *length) {
    static char bytes[1 << 20];
    FILE *file = fopen(path, "rb");
    REQUIRE(file != NULL);
    *length = fread(bytes, 1, sizeof bytes, file);
    REQUIRE(feof(file) && fclose(file) == 0);
    return bytes;
}

static void on_log(void *count, ocelli_log_level level, const char *message, size_t length) {
    REQUIRE(level >= OCELLI_LOG_ERROR && level <= OCELLI_LOG_INFO && strlen(message) == length);
    ++*(int *)count;
}

static void on_progress(void *count, ocelli_task task, const char *name, size_t length,
                        uint64_t done, uint64_t total) {
    REQUIRE(strlen(name) == length && done <= total);
    *(int *)count += task == OCELLI_TASK_PREPARE && done == total;
}

static void require_report(ocelli_report *report, const char *field) {
    const char *json;
    size_t length;
    OK(ocelli_report_json(report, &json, &length));
    REQUIRE(strlen(json) == length && strstr(json, field));
    ocelli_report_free(report);
}

static void require_size(ocelli_image *image, uint32_t width, uint32_t height) {
    uint32_t size[2];
    OK(ocelli_image_size(image, &size[0], &size[1]));
    REQUIRE(size[0] == width && size[1] == height);
    ocelli_image_free(image);
}

static ocelli_messages *question(const char *picture) {
    static const uint8_t pixels[64] = {0};
    ocelli_image *image;
    OK(ocelli_image_from_pixels(OCELLI_PIXELS_BGR, 4, 2, pixels, 32, 16, &image));
    require_size(image, 4, 2);
    OK(ocelli_image_from_planes(OCELLI_PIXELS_NV12, 4, 2, pixels, 16, 8, pixels, 4, 4, &image));
    require_size(image, 4, 2);
    FAILS(ocelli_image_from_bytes(pixels, sizeof pixels, &image), INVALID_IMAGE);

    size_t length;
    const char *bytes = read_file(picture, &length);
    uint32_t width, height;
    OK(ocelli_image_from_bytes((const uint8_t *)bytes, length, &image));
    OK(ocelli_image_size(image, &width, &height));

    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    FAILS(ocelli_messages_begin_turn(messages, 0), INVALID_ARGUMENT);
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_USER));
    OK(ocelli_messages_add_image(messages, image));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT("Is it red?")));
    ocelli_image_free(image);

    OK(ocelli_image_open(OCELLI_TEXT(picture), &image));
    require_size(image, width, height);
    return messages;
}

static ocelli_usage finish(ocelli_generation *generation, ocelli_finish_reason wanted,
                           const char *answer) {
    const char *text;
    size_t length, streamed = 0;
    for (;;) {
        OK(ocelli_generation_next(generation, &text, &length));
        if (!text) break;
        streamed += length;
    }
    OK(ocelli_generation_text(generation, &text, &length));
    REQUIRE(strcmp(text, answer) == 0 && length == streamed);
    OK(ocelli_generation_json(generation, &text, NULL));
    REQUIRE(strstr(text, "\"token_ids\"") != NULL);
    ocelli_finish_reason reason;
    OK(ocelli_generation_finish_reason(generation, &reason));
    REQUIRE(reason == wanted);

    struct {
        ocelli_usage usage;
        int after_usage;
        ocelli_timings timings;
        int after_timings;
    } out = {{.size = sizeof out.usage}, GUARD, {.size = sizeof out.timings}, GUARD};
    OK(ocelli_generation_usage(generation, &out.usage));
    OK(ocelli_generation_timings(generation, &out.timings));
    REQUIRE(out.after_usage == GUARD && out.after_timings == GUARD && out.timings.load_ms > 0);
    ocelli_generation_free(generation);
    return out.usage;
}

static size_t embed(const ocelli_model *model, const ocelli_messages *messages) {
    size_t count;
    ocelli_embeddings *embeddings;
    struct {
        ocelli_embeddings_view view;
        int after;
    } out = {{.size = sizeof out.view}, GUARD};
    OK(ocelli_model_count_tokens(model, messages, NULL, &count));
    OK(ocelli_model_embed(model, messages, NULL, &embeddings));
    OK(ocelli_embeddings_read(embeddings, &out.view));
    REQUIRE(out.after == GUARD && out.view.tokens == count && out.view.axes == 1);
    REQUIRE(out.view.token_ids && out.view.positions[count - 1] == (int64_t)count - 1);
    REQUIRE(isfinite(out.view.values[count * out.view.width - 1]));
    ocelli_embeddings_free(embeddings);
    return count;
}

static void answer(const ocelli_model *model, const ocelli_messages *messages) {
    ocelli_options *options;
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), 16));
    OK(ocelli_options_set_float(options, OCELLI_TEXT("temperature"), 0.5));
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("ignore_eos"), 0));
    OK(ocelli_options_set_json(options, OCELLI_TEXT("regex"), OCELLI_TEXT("\"yes\"")));
    FAILS(ocelli_options_set_int(options, OCELLI_TEXT("no such name"), 1), INVALID_ARGUMENT);

    ocelli_generation *generation;
    OK(ocelli_model_generate(model, messages, options, &generation));
    ocelli_usage usage = finish(generation, OCELLI_FINISH_STOP, "yes");
    REQUIRE(usage.prompt_tokens == embed(model, messages) && usage.completion_tokens > 0);

    ocelli_session *session;
    ocelli_messages *more;
    OK(ocelli_session_new(model, &session));
    OK(ocelli_session_generate(session, messages, options, &generation));
    REQUIRE(finish(generation, OCELLI_FINISH_STOP, "yes").cached_tokens == 0);
    OK(ocelli_messages_new(&more));
    OK(ocelli_messages_add_text(more, "Sure?!", 5));
    OK(ocelli_session_continue(session, more, options, &generation));
    REQUIRE(finish(generation, OCELLI_FINISH_STOP, "yes").cached_tokens >= usage.prompt_tokens);

    ocelli_batch *batch;
    size_t index = 9;
    OK(ocelli_batch_new(session, &batch));
    FAILS(ocelli_session_generate(session, more, options, &generation), BUSY);
    OK(ocelli_batch_add(batch, more, options, &index));
    REQUIRE(index == 0);
    OK(ocelli_batch_next(batch, &index, &generation));
    finish(generation, OCELLI_FINISH_STOP, "yes");
    OK(ocelli_batch_next(batch, &index, &generation));
    REQUIRE(generation == NULL);
    ocelli_batch_free(batch);

    ocelli_cancel *cancel;
    OK(ocelli_cancel_new(&cancel));
    OK(ocelli_options_set_cancel(options, cancel));
    OK(ocelli_session_generate(session, more, options, &generation));
    OK(ocelli_cancel_trigger(cancel));
    ocelli_cancel_free(cancel);
    ocelli_session_free(session);
    finish(generation, OCELLI_FINISH_CANCELLED, "");
    ocelli_messages_free(more);
    ocelli_options_free(options);
}

static void require_state(const ocelli_sampler *sampler, ocelli_output_state wanted) {
    ocelli_output_state state;
    OK(ocelli_sampler_state(sampler, &state));
    REQUIRE(state == wanted);
}

static void sample(const char *tokenizer) {
    enum { A, B, C, END, TOKENS };
    const uint32_t stop = END;
    ocelli_vocabulary *vocabulary;
    size_t length, count;
    const char *json = read_file(tokenizer, &length);
    OK(ocelli_vocabulary_from_tokenizer_json(json, length, &stop, 1, &vocabulary));
    OK(ocelli_vocabulary_size(vocabulary, &count));
    REQUIRE(count > 256);
    ocelli_vocabulary_free(vocabulary);

    const size_t lengths[TOKENS] = {1, 1, 1, 0};
    ocelli_options *options;
    ocelli_sampler *sampler, *copy;
    OK(ocelli_vocabulary_from_tokens((const uint8_t *)"abc", lengths, TOKENS, &stop, 1,
                                     &vocabulary));
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_string(options, OCELLI_TEXT("regex"), OCELLI_TEXT("bca*")));
    OK(ocelli_sampler_new(vocabulary, options, NULL, 0, &sampler));
    ocelli_options_free(options);
    ocelli_vocabulary_free(vocabulary);

    uint32_t mask, id;
    float logits[TOKENS] = {4, 3, 2, 1};
    OK(ocelli_sampler_mask(sampler, &mask, 1));
    OK(ocelli_sampler_sample(sampler, logits, TOKENS, &id));
    OK(ocelli_sampler_apply_mask(sampler, logits, TOKENS));
    REQUIRE(mask == 1 << B && id == B && isinf(logits[A]) && logits[B] == 3);
    FAILS(ocelli_sampler_accept(sampler, A), INVALID_ARGUMENT);
    OK(ocelli_sampler_accept(sampler, B));
    OK(ocelli_sampler_forced_tokens(sampler, &id, 1, &count));
    REQUIRE(count == 1 && id == C);
    OK(ocelli_sampler_accept(sampler, C));
    OK(ocelli_sampler_accept(sampler, END));
    OK(ocelli_sampler_clone(sampler, &copy));
    OK(ocelli_sampler_rollback(sampler, 1));
    require_state(sampler, OCELLI_OUTPUT_VALID);
    OK(ocelli_sampler_reset(sampler));
    require_state(sampler, OCELLI_OUTPUT_PARTIAL);
    require_state(copy, OCELLI_OUTPUT_COMPLETE);
    ocelli_sampler_free(copy);
    ocelli_sampler_free(sampler);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    REQUIRE(ocelli_version_number() >= OCELLI_VERSION_NUMBER && strchr(ocelli_version(), '.'));
    REQUIRE(strstr(ocelli_options_names(), "\"max_new_tokens\"") != NULL);
    int logged = 0, graphs = 0;
    OK(ocelli_set_log_callback(OCELLI_LOG_INFO, on_log, &logged));

    ocelli_messages *messages = question(argv[2]);
    ocelli_report *report;
    OK(ocelli_engines(NULL, &report));
    require_report(report, "\"engines\"");
    OK(ocelli_inspect(OCELLI_TEXT(argv[1]), messages, NULL, &report));
    require_report(report, "\"prompt_token_ids\"");

    ocelli_options *options;
    OK(ocelli_options_new(&options));
    OK(ocelli_options_set_progress_callback(options, on_progress, &graphs));
    OK(ocelli_prepare(OCELLI_TEXT(argv[1]), OCELLI_TEXT(argv[4]), options));
    ocelli_options_free(options);

    ocelli_model *model;
    const char *info;
    OK(ocelli_model_load(OCELLI_TEXT(argv[4]), NULL, &model));
    OK(ocelli_model_info(model, &info, NULL));
    REQUIRE(strstr(info, "\"family\"") != NULL);
    answer(model, messages);
    ocelli_model_free(model);
    ocelli_messages_free(messages);
    sample(argv[3]);

    OK(ocelli_set_log_callback(OCELLI_LOG_INFO, NULL, NULL));
    REQUIRE(logged > 0 && graphs > 0);
    return 0;
}
