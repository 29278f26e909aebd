// One conversation of 3,000 frames, from which the oldest turns are dropped. After each 300 it
// prints memory, and to standard error how long a turn took.
//
//   long_watch MODEL BACKEND

#include "callers.h"

enum { ROUNDS = 10, FRAMES = 300, WIDTH = 96, HEIGHT = 64 };

static ocelli_messages *next_frame(unsigned *seed) {
    uint8_t pixels[WIDTH * HEIGHT];
    for (size_t at = 0; at < sizeof pixels; at++) pixels[at] = (uint8_t)rand_r(seed);
    ocelli_image *frame;
    ocelli_messages *messages;
    OK(ocelli_image_from_pixels(OCELLI_PIXELS_GREY, WIDTH, HEIGHT, pixels, sizeof pixels, WIDTH,
                                &frame));
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_add_image(messages, frame));
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT("What changed?")));
    ocelli_image_free(frame);
    return messages;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *options;
    ocelli_session *session;
    OK(ocelli_set_limit(OCELLI_TEXT("context_tokens"), 160));
    OK(ocelli_options_new(&options));
    set_string(options, "backend", argv[2]);
    // The default would take these tiny features the whole run to fill.
    set_int(options, "feature_cache_bytes", 1 << 20);
    // OpenVINO's thread pool takes memory while other tests keep one of its workers from running.
    set_int(options, "threads", 1);
    set_int(options, "max_image_tokens", 16);
    set_string(options, "regex", "no");
    OK(ocelli_options_set_bool(options, OCELLI_TEXT("drop_oldest_turns"), 1));
    ocelli_model *model = load(argv[1], options);
    OK(ocelli_session_new(model, &session));
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        const double started = milliseconds();
        for (int frame = 0; frame < FRAMES; frame++) {
            ocelli_messages *messages = next_frame(&seed);
            ocelli_generation *generation;
            ocelli_usage usage = {.size = sizeof usage};
            OK(ocelli_session_continue(session, messages, options, &generation));
            OK(drain(generation));
            OK(ocelli_generation_usage(generation, &usage));
            REQUIRE(usage.prompt_tokens > 80 || (!round && frame < 2));
            ocelli_generation_free(generation);
            ocelli_messages_free(messages);
        }
        fprintf(stderr, "mean %.2f ms\n", (milliseconds() - started) / FRAMES);
        print_memory();
    }
    ocelli_session_free(session);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
