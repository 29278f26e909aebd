// A camera's life: one session and one system prompt, 10,000 new frames, and a new schema for each
// fifty. After each thousand it prints memory, and to standard error how long a request took.
//
//   camera MODEL BACKEND

#include "callers.h"

enum { ROUNDS = 10, FRAMES = 1000, WIDTH = 64, HEIGHT = 48 };

static int ascending(const void *one, const void *other) {
    const double first = *(const double *)one, second = *(const double *)other;
    return (first > second) - (first < second);
}

static ocelli_messages *next_frame(unsigned *seed) {
    uint8_t pixels[WIDTH * HEIGHT * 3 / 2];
    for (size_t at = 0; at < sizeof pixels; at++) pixels[at] = (uint8_t)rand_r(seed);
    ocelli_image *frame;
    ocelli_messages *messages;
    OK(ocelli_image_from_pixels(OCELLI_PIXELS_NV12, WIDTH, HEIGHT, pixels, sizeof pixels, WIDTH,
                                &frame));
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_SYSTEM));
    OK(ocelli_messages_add_text(messages,
                                OCELLI_TEXT("You watch a door. Say how many people you see.")));
    OK(ocelli_messages_begin_turn(messages, OCELLI_ROLE_USER));
    OK(ocelli_messages_add_image(messages, frame));
    ocelli_image_free(frame);
    return messages;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *options;
    ocelli_session *session;
    OK(ocelli_options_new(&options));
    set_string(options, "backend", argv[2]);
    // The default would take these tiny features the whole run to fill.
    set_int(options, "feature_cache_bytes", 1 << 20);
    set_int(options, "max_image_tokens", 16);
    ocelli_model *model = load(argv[1], options);
    OK(ocelli_session_new(model, &session));
    unsigned seed = 1;
    for (int round = 0, least = 0; round < ROUNDS; round++) {
        double times[FRAMES];
        for (int frame = 0; frame < FRAMES; frame++) {
            if (frame % 50 == 0) {
                char schema[80];
                least = 1000 + 10 * (round * FRAMES + frame) / 50;
                sprintf(schema, "{\"type\": \"integer\", \"minimum\": %d, \"maximum\": %d}", least,
                        least + 9);
                set_string(options, "json_schema", schema);
            }
            ocelli_messages *messages = next_frame(&seed);
            ocelli_generation *generation;
            ocelli_usage usage = {.size = sizeof usage};
            const char *text;
            const double started = milliseconds();
            OK(ocelli_session_generate(session, messages, options, &generation));
            OK(drain(generation));
            times[frame] = milliseconds() - started;
            OK(ocelli_generation_text(generation, &text, NULL));
            OK(ocelli_generation_usage(generation, &usage));
            REQUIRE(atoi(text) / 10 == least / 10 &&
                    (usage.cached_tokens > 20 || !(round + frame)));
            ocelli_generation_free(generation);
            ocelli_messages_free(messages);
        }
        qsort(times, FRAMES, sizeof *times, ascending);
        fprintf(stderr, "median %.2f ms, 99th percentile %.2f ms\n", times[FRAMES / 2],
                times[FRAMES * 99 / 100]);
        print_memory();
    }
    ocelli_session_free(session);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
