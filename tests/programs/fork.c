// What a child of fork() can and cannot do, while its parent is in the middle of an answer.
//
//   fork MODEL BACKEND QUESTION

#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <sys/wait.h>
#include <unistd.h>

#include "requests.h"

static char **arguments;
static ocelli_options *options;
static ocelli_messages *messages;
static ocelli_image *image;
static ocelli_video *video;
static ocelli_cancel *cancel;
static ocelli_model *model;
static ocelli_session *session;
static ocelli_generation *generation;
static ocelli_batch *batch;
static ocelli_embeddings *embeddings;
static ocelli_report *report;
static ocelli_vocabulary *vocabulary;
static ocelli_sampler *sampler;
static int has_lost_threads;

// What only the parent's other threads point to is lost in the child, whoever allocated it.
int __lsan_is_turned_off(void) { return has_lost_threads; }

// The child ends with exit(), so that the engines' own handlers run.
static void in_a_child(void (*work)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        work();
        exit(0);
    }
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

static void before_any_engine(void) {
    ocelli_options *own = exact_options(arguments[2]);
    ocelli_model *loaded;
    FAILS(ocelli_model_load(OCELLI_TEXT(arguments[1]), options, &loaded), FORKED, "`options`");
    loaded = load(arguments[1], own);
    print_answer(loaded, arguments[3], own);
    ocelli_model_free(loaded);
    ocelli_options_free(own);
}

#define FORKED(call) FAILS(call, FORKED, "fork()")
#define SURVIVES(free, handle) (free(handle), REQUIRE(!__asan_address_is_poisoned(handle)))

static void after_an_engine(void) {
    has_lost_threads = 1;
    alarm(20);
    const char *text;
    size_t size;
    uint32_t side;
    ocelli_embeddings_view view = {.size = sizeof view};
    FORKED(ocelli_options_set_int(options, OCELLI_TEXT("top_k"), 1));
    FORKED(ocelli_messages_add_text(messages, OCELLI_TEXT("More")));
    FORKED(ocelli_image_size(image, &side, &side));
    FORKED(ocelli_video_frame_count(video, &size));
    FORKED(ocelli_cancel_trigger(cancel));
    FORKED(ocelli_model_info(model, &text, NULL));
    FORKED(ocelli_session_new(model, &session));
    FORKED(ocelli_batch_new(session, &batch));
    FORKED(ocelli_generation_next(generation, &text, NULL));
    FORKED(ocelli_batch_next(batch, &size, &generation));
    FORKED(ocelli_embeddings_read(embeddings, &view));
    FORKED(ocelli_report_json(report, &text, NULL));
    FORKED(ocelli_vocabulary_size(vocabulary, &size));
    FORKED(ocelli_sampler_reset(sampler));

    SURVIVES(ocelli_options_free, options);
    SURVIVES(ocelli_messages_free, messages);
    SURVIVES(ocelli_image_free, image);
    SURVIVES(ocelli_video_free, video);
    SURVIVES(ocelli_cancel_free, cancel);
    SURVIVES(ocelli_model_free, model);
    SURVIVES(ocelli_session_free, session);
    SURVIVES(ocelli_generation_free, generation);
    SURVIVES(ocelli_batch_free, batch);
    SURVIVES(ocelli_embeddings_free, embeddings);
    SURVIVES(ocelli_report_free, report);
    SURVIVES(ocelli_vocabulary_free, vocabulary);
    SURVIVES(ocelli_sampler_free, sampler);

    ocelli_options *own = exact_options(arguments[2]);
    FORKED(ocelli_model_load(OCELLI_TEXT(arguments[1]), own, &model));
    FORKED(ocelli_model_load(OCELLI_TEXT(arguments[1]), NULL, &model));
    ocelli_options_free(own);
    REQUIRE(__asan_address_is_poisoned(own));
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    arguments = argv;
    options = exact_options(argv[2]);
    set_int(options, "threads", 2);
    in_a_child(before_any_engine);

    const size_t length = 1;
    const char *piece;
    ocelli_session *other;
    model = load(argv[1], options);
    messages = question(NULL, argv[3]);
    image = one_colour(0);
    OK(ocelli_video_open(OCELLI_TEXT("tests/pictures/sign.png"), &video));
    OK(ocelli_cancel_new(&cancel));
    OK(ocelli_session_new(model, &session));
    OK(ocelli_session_new(model, &other));
    OK(ocelli_batch_new(other, &batch));
    ocelli_session_free(other);
    OK(ocelli_model_embed(model, messages, NULL, &embeddings));
    OK(ocelli_inspect(OCELLI_TEXT(argv[1]), NULL, NULL, &report));
    OK(ocelli_vocabulary_from_tokens((const uint8_t *)"a", &length, 1, NULL, 0, &vocabulary));
    OK(ocelli_sampler_new(vocabulary, NULL, NULL, 0, &sampler));
    OK(ocelli_session_generate(session, messages, options, &generation));
    OK(ocelli_generation_next(generation, &piece, NULL));
    in_a_child(after_an_engine);

    puts(finish(generation));
    ocelli_sampler_free(sampler);
    ocelli_vocabulary_free(vocabulary);
    ocelli_report_free(report);
    ocelli_embeddings_free(embeddings);
    ocelli_batch_free(batch);
    ocelli_generation_free(generation);
    ocelli_session_free(session);
    ocelli_model_free(model);
    ocelli_cancel_free(cancel);
    ocelli_video_free(video);
    ocelli_image_free(image);
    ocelli_messages_free(messages);
    ocelli_options_free(options);
    return 0;
}
