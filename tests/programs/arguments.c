// Every function with each of its arguments spoilt in turn: null, not UTF-8, or no value of its
// enum.
//
//   arguments MODEL BACKEND QUESTION EMPTY_FOLDER

#include "requests.h"

static int turn, position;
static const char *complaint;

static int is_spoilt(const char *word) {
    if (position++ != turn) return 0;
    complaint = word;
    return 1;
}

static const char *spoilt_text(const char *text) {
    if (is_spoilt("null")) return NULL;
    // A stray byte, a character cut short, a surrogate, and an overlong NUL.
    const char *broken[] = {"\xff", "a\xe2\x82", "\xed\xa0\x80", "\xc0\x80"};
    for (size_t i = 0; i < 4; i++)
        if (is_spoilt("UTF-8")) text = broken[i];
    return text;
}

static uint32_t spoilt_enum(uint32_t value, uint32_t last) {
    const uint32_t unknown[] = {0, last + 1, UINT32_MAX};
    for (size_t i = 0; i < 3; i++)
        if (is_spoilt("is not an ocelli_")) value = unknown[i];
    return value;
}

#define P(pointer) (is_spoilt("null") ? NULL : (pointer))
#define T(text) OCELLI_TEXT(spoilt_text(text))
#define E(value, last) spoilt_enum(value, last)

// The last turn spoils nothing and must succeed, so each refusal was for its own argument alone.
#define EACH(call)                                                                                 \
    for (turn = 0, complaint = ""; complaint; turn++) {                                            \
        position = 0, complaint = NULL;                                                            \
        ocelli_error *error = call;                                                                \
        ocelli_code code = complaint ? OCELLI_ERROR_INVALID_ARGUMENT : OCELLI_OK;                  \
        expect(error, code, complaint ? complaint : "", __LINE__);                                 \
    }

static void ignore(void *data, ocelli_log_level level, const char *message, size_t length) {
    (void)data, (void)level, (void)message, (void)length;
}

static ocelli_options *make_options(const char *backend) {
    ocelli_options *options;
    ocelli_cancel *cancel;
    EACH(ocelli_options_new(P(&options)));
    EACH(ocelli_options_set_int(P(options), T("max_new_tokens"), ANSWER_TOKENS));
    EACH(ocelli_options_set_float(P(options), T("temperature"), 0));
    EACH(ocelli_options_set_bool(P(options), T("echo"), 0));
    EACH(ocelli_options_set_string(P(options), T("backend"), T(backend)));
    EACH(ocelli_options_set_json(P(options), T("precision"), T("\"f32\"")));
    EACH(ocelli_options_set_progress_callback(P(options), NULL, NULL));
    EACH(ocelli_cancel_new(P(&cancel)));
    EACH(ocelli_cancel_trigger(P(cancel)));
    EACH(ocelli_options_set_cancel(P(options), cancel));
    EACH(ocelli_options_set_cancel(P(options), NULL));
    ocelli_cancel_free(cancel);
    EACH(ocelli_set_log_callback(E(OCELLI_LOG_ERROR, OCELLI_LOG_DEBUG), ignore, NULL));
    return options;
}

static void json_messages(const ocelli_options *defaults) {
    const char *request = "{\"messages\": [{\"role\": \"user\", \"content\": \"Well?\"}]}";
    ocelli_options *options;
    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    EACH(ocelli_options_clone(P(defaults), P(&options)));
    // Here 0 is a value, so E will not do.
    EACH(ocelli_messages_add_json(P(messages), T(request),
                                  is_spoilt("is not an ocelli_") ? OCELLI_FILES_ANY + 1
                                                                 : OCELLI_FILES_NONE,
                                  T("."), P(options)));
    ocelli_messages_free(messages);
    ocelli_options_free(options);
}

static void pictures(void) {
    const uint8_t pixels[6] = {0},
                  header[] = "GIF89a\1\0\1\0\x80\0\0\0\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;";
    const uint32_t nv12 = OCELLI_PIXELS_NV12, last = OCELLI_PIXELS_NV21;
    const uint32_t bt709 = OCELLI_MATRIX_BT709, full = OCELLI_RANGE_FULL;
    ocelli_image *images[6];
    size_t pages;
    ocelli_messages *messages;
    uint32_t width, height;
    EACH(ocelli_image_from_bytes(P(header), sizeof header, P(&images[0])));
    EACH(ocelli_image_open(T("tests/pictures/sign.png"), P(&images[1])));
    EACH(ocelli_image_from_pixels(E(nv12, last), 2, 2, P(pixels), 6, 2, P(&images[2])));
    EACH(ocelli_image_from_planes(E(nv12, last), 2, 2, P(pixels), 4, 2, P(pixels), 2, 2,
                                  P(&images[3])));
    EACH(ocelli_image_from_yuv(E(OCELLI_PIXELS_I420, last), E(bt709, bt709), E(full, full), 2, 2,
                               P(pixels), 4, 2, P(pixels), 1, 1, P(pixels), 1, 1, P(&images[4])));
    EACH(ocelli_image_page_count(P(images[1]), P(&pages)));
    EACH(ocelli_image_page(P(images[1]), pages - 1, P(&images[5])));
    EACH(ocelli_image_size(P(images[1]), P(&width), P(&height)));
    REQUIRE(width == 720 && height == 176);
    EACH(ocelli_messages_new(P(&messages)));
    EACH(ocelli_messages_add_image(P(messages), P(images[0])));
    for (size_t i = 0; i < 6; i++) ocelli_image_free(images[i]);
    ocelli_messages_free(messages);
}

static void clips(void) {
    const uint8_t file[] = "P5 1 1 255 a";
    ocelli_image *image = one_colour(0);
    const ocelli_image *frames[] = {image, image};
    const double times[] = {0, 1}, *lent;
    ocelli_video *videos[5];
    ocelli_messages *messages;
    size_t count;
    double seconds;
    EACH(ocelli_video_from_frames(P(frames), P(times), 2, P(&videos[0])));
    EACH(ocelli_video_from_bytes(P(file), sizeof file - 1, P(&videos[1])));
    EACH(ocelli_video_open(T("tests/pictures/sign.png"), P(&videos[2])));
    EACH(ocelli_video_with_duration(P(videos[0]), 3, P(&videos[3])));
    EACH(ocelli_video_window(P(videos[3]), 1, 9, P(&videos[4])));
    EACH(ocelli_video_frame_count(P(videos[4]), P(&count)));
    EACH(ocelli_video_times(P(videos[4]), P(&lent)));
    EACH(ocelli_video_duration(P(videos[4]), P(&seconds)));
    REQUIRE(count == 1 && lent[0] == 1 && seconds == 3);
    OK(ocelli_messages_new(&messages));
    EACH(ocelli_messages_add_video(P(messages), P(videos[0])));
    for (size_t i = 0; i < 5; i++) ocelli_video_free(videos[i]);
    ocelli_image_free(image);
    ocelli_messages_free(messages);
}

static void reports(const char *name, const char *folder, const ocelli_options *options) {
    ocelli_report *model, *engines;
    const char *json;
    EACH(ocelli_inspect(T(name), NULL, NULL, P(&model)));
    uint64_t limit;
    EACH(ocelli_limit(T("image_pixels"), P(&limit)));
    EACH(ocelli_set_limit(T("image_pixels"), limit));
    EACH(ocelli_engines(NULL, P(&engines)));
    EACH(ocelli_report_json(P(model), P(&json), NULL));
    EACH(ocelli_prepare(T(name), T(folder), options));
    ocelli_report_free(model);
    ocelli_report_free(engines);
}

static void prompts(const ocelli_model *model, const ocelli_messages *messages) {
    ocelli_embeddings *embeddings;
    ocelli_embeddings_view view = {.size = sizeof view};
    const char *json;
    size_t count;
    EACH(ocelli_model_info(P(model), P(&json), NULL));
    EACH(ocelli_model_count_tokens(P(model), P(messages), NULL, P(&count)));
    EACH(ocelli_model_embed(P(model), P(messages), NULL, P(&embeddings)));
    EACH(ocelli_embeddings_read(P(embeddings), P(&view)));
    ocelli_embeddings_free(embeddings);
}

static void answers(const ocelli_model *model, const ocelli_messages *messages,
                    const ocelli_options *options) {
    ocelli_session *session;
    ocelli_generation *generation;
    ocelli_batch *batch;
    size_t index;
    EACH(ocelli_session_new(P(model), P(&session)));
    EACH(ocelli_session_generate(P(session), P(messages), NULL, P(&generation)));
    ocelli_generation_free(generation);
    EACH(ocelli_session_continue(P(session), P(messages), NULL, P(&generation)));
    ocelli_generation_free(generation);
    EACH(ocelli_batch_new(P(session), P(&batch)));
    EACH(ocelli_batch_keep_prefixes(P(batch), SIZE_MAX));
    EACH(ocelli_batch_add(P(batch), P(messages), options, P(&index)));
    EACH(ocelli_batch_next(P(batch), P(&index), P(&generation)));
    REQUIRE(index == 0 && generation);
    ocelli_generation_free(generation);
    const char *text;
    EACH(ocelli_batch_next_piece(P(batch), P(&index), P(&text), NULL, P(&generation)));
    REQUIRE(!text && !generation);
    ocelli_batch_free(batch);
    ocelli_session_free(session);

    ocelli_choice_scores scores = {.size = sizeof scores};
    ocelli_finish_reason reason;
    ocelli_usage usage = {.size = sizeof usage};
    ocelli_timings timings = {.size = sizeof timings};
    EACH(ocelli_model_generate(P(model), P(messages), options, P(&generation)));
    EACH(ocelli_generation_next(P(generation), P(&text), NULL));
    EACH(ocelli_generation_text(P(generation), P(&text), NULL));
    EACH(ocelli_generation_json(P(generation), P(&text), NULL));
    EACH(ocelli_generation_finish_reason(P(generation), P(&reason)));
    EACH(ocelli_generation_usage(P(generation), P(&usage)));
    EACH(ocelli_generation_timings(P(generation), P(&timings)));
    EACH(ocelli_generation_choice(P(generation), P(&scores)));
    puts(finish(generation));
    ocelli_generation_free(generation);

    ocelli_warning warning = {.size = sizeof warning};
    generation = dictate_date(model, "3/4-25");
    finish(generation);
    EACH(ocelli_generation_warning_count(P(generation), P(&index)));
    EACH(ocelli_generation_warning(P(generation), 0, P(&warning)));
    ocelli_generation_free(generation);
}

static void tools(const ocelli_model *model) {
    ocelli_messages *messages = question(NULL, "A");
    ocelli_options *options;
    ocelli_generation *generation;
    ocelli_delta delta = {.size = sizeof delta};
    ocelli_tool_call call = {.size = sizeof call};
    const char *text;
    size_t count;
    OK(ocelli_options_new(&options));
    set_string(options, "tools", "[{\"name\": \"f\"}]");
    set_string(options, "tool_choice", "f");
    OK(ocelli_model_generate(model, messages, options, &generation));
    EACH(ocelli_generation_next_delta(P(generation), P(&delta)));
    EACH(ocelli_generation_reasoning(P(generation), P(&text), NULL));
    EACH(ocelli_generation_tool_call_count(P(generation), P(&count)));
    EACH(ocelli_generation_tool_call(P(generation), 0, P(&call)));

    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_ASSISTANT));
    EACH(ocelli_messages_add_reasoning(P(messages), T(text)));
    EACH(ocelli_messages_add_tool_call(P(messages), T(call.id), T(call.name), T(call.arguments)));
    EACH(ocelli_messages_begin_tool_result(P(messages), T(call.id)));
    ocelli_generation_free(generation);
    ocelli_options_free(options);
    ocelli_messages_free(messages);
}

static void extractions(const ocelli_model *model, const ocelli_messages *messages) {
    ocelli_options *options;
    ocelli_extraction *extraction;
    ocelli_field field = {.size = sizeof field};
    ocelli_choice choice = {.size = sizeof choice};
    ocelli_warning warning = {.size = sizeof warning};
    ocelli_usage usage = {.size = sizeof usage};
    ocelli_timings timings = {.size = sizeof timings};
    const char *json;
    size_t count;
    OK(ocelli_options_new(&options));
    set_string(options, "json_schema", "{\"type\": \"boolean\"}");
    EACH(ocelli_model_extract(P(model), P(messages), P(options), P(&extraction)));
    EACH(ocelli_extraction_json(P(extraction), P(&json), NULL));
    EACH(ocelli_extraction_value(P(extraction), P(&json), NULL));
    EACH(ocelli_extraction_field_count(P(extraction), P(&count)));
    EACH(ocelli_extraction_field(P(extraction), 0, P(&field)));
    EACH(ocelli_extraction_find(P(extraction), T(""), P(&field)));
    EACH(ocelli_extraction_choice(P(extraction), T(""), 0, P(&choice)));
    EACH(ocelli_extraction_usage(P(extraction), P(&usage)));
    EACH(ocelli_extraction_timings(P(extraction), P(&timings)));
    ocelli_extraction_free(extraction);
    ocelli_options_free(options);

    extraction = extract_date(model, "3/4-25");
    EACH(ocelli_extraction_warning_count(P(extraction), P(&count)));
    EACH(ocelli_extraction_warning(P(extraction), 0, P(&warning)));
    ocelli_extraction_free(extraction);
}

static void sampling(void) {
    static char json[1 << 14];
    FILE *file = fopen("tests/fixtures/llama/tokenizer.json", "rb");
    REQUIRE(file && fread(json, 1, sizeof json - 1, file) > 0 && fclose(file) == 0);
    const uint8_t bytes[] = "a";
    const size_t lengths[] = {0, 1};
    uint32_t id = 0;
    size_t count;
    ocelli_vocabulary *vocabulary;
    EACH(ocelli_vocabulary_from_tokenizer_json(T(json), P(&id), 1, P(&vocabulary)));
    ocelli_vocabulary_free(vocabulary);
    EACH(ocelli_vocabulary_from_tokens(P(bytes), P(lengths), 2, P(&id), 1, P(&vocabulary)));
    EACH(ocelli_vocabulary_size(P(vocabulary), P(&count)));

    ocelli_sampler *sampler, *copy;
    ocelli_output_state state;
    float logits[] = {0, 1};
    EACH(ocelli_sampler_new(P(vocabulary), NULL, P(&id), 1, P(&sampler)));
    EACH(ocelli_sampler_mask(P(sampler), P(&id), 1));
    EACH(ocelli_sampler_apply_mask(P(sampler), P(logits), 2));
    EACH(ocelli_sampler_sample(P(sampler), P(logits), 2, P(&id)));
    EACH(ocelli_sampler_accept(P(sampler), id));
    EACH(ocelli_sampler_forced_tokens(P(sampler), P(&id), 1, P(&count)));
    EACH(ocelli_sampler_state(P(sampler), P(&state)));
    EACH(ocelli_sampler_rollback(P(sampler), 1));
    EACH(ocelli_sampler_reset(P(sampler)));
    EACH(ocelli_sampler_clone(P(sampler), P(&copy)));
    ocelli_sampler_free(copy);
    ocelli_sampler_free(sampler);
    ocelli_vocabulary_free(vocabulary);
}

static void where_null_is_allowed(void) {
    REQUIRE(ocelli_error_code(NULL) == OCELLI_OK && *ocelli_error_message(NULL) == '\0');
    ocelli_batch_free(NULL);
    ocelli_cancel_free(NULL);
    ocelli_embeddings_free(NULL);
    ocelli_error_free(NULL);
    ocelli_extraction_free(NULL);
    ocelli_generation_free(NULL);
    ocelli_image_free(NULL);
    ocelli_messages_free(NULL);
    ocelli_model_free(NULL);
    ocelli_options_free(NULL);
    ocelli_report_free(NULL);
    ocelli_sampler_free(NULL);
    ocelli_session_free(NULL);
    ocelli_video_free(NULL);
    ocelli_vocabulary_free(NULL);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5);
    ocelli_options *options = make_options(argv[2]);
    ocelli_messages *messages;
    ocelli_model *model;
    OK(ocelli_messages_new(&messages));
    EACH(ocelli_messages_begin_turn(P(messages), E(OCELLI_ROLE_USER, OCELLI_ROLE_TOOL)));
    EACH(ocelli_messages_add_text(P(messages), T(argv[3])));
    EACH(ocelli_model_load(T(argv[1]), options, P(&model)));
    pictures();
    clips();
    json_messages(options);
    reports(argv[1], argv[4], options);
    prompts(model, messages);
    answers(model, messages, options);
    tools(model);
    extractions(model, messages);
    sampling();
    where_null_is_allowed();
    ocelli_model_free(model);
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return 0;
}
