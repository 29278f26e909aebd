// Clips from files, from frames and from JSON.
//
//   video MODEL BACKEND     prints the JSON of four answers to the case one_clip

#include <math.h>

#include "requests.h"

#define ANIMATION "tests/fixtures/animations/wide.png"
#define QUESTION "What happens?"

enum { SECONDS = 7 };

static ocelli_video *from_frames(void) {
    ocelli_image *frames[SECONDS];
    double times[SECONDS];
    ocelli_video *video;
    for (int second = 0; second < SECONDS; second++) {
        char path[64];
        snprintf(path, sizeof path, "tests/fixtures/frames/%d.png", second);
        OK(ocelli_image_open(OCELLI_TEXT(path), &frames[second]));
        times[second] = second;
    }
    OK(ocelli_video_from_frames((const ocelli_image *const *)frames, times, SECONDS, &video));
    for (int second = 0; second < SECONDS; second++) ocelli_image_free(frames[second]);
    return video;
}

static ocelli_video *from_bytes(void) {
    static uint8_t bytes[1 << 16];
    ocelli_video *video;
    FILE *file = fopen(ANIMATION, "rb");
    REQUIRE(file != NULL);
    OK(ocelli_video_from_bytes(bytes, fread(bytes, 1, sizeof bytes, file), &video));
    fclose(file);
    memset(bytes, 0, sizeof bytes);
    return video;
}

static ocelli_video *from_file(void) {
    ocelli_video *video;
    OK(ocelli_video_open(OCELLI_TEXT(ANIMATION), &video));
    return video;
}

// Frees `video`.
static ocelli_messages *about(ocelli_video *video) {
    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_add_video(messages, video));
    ocelli_video_free(video);
    OK(ocelli_messages_add_text(messages, OCELLI_TEXT(QUESTION)));
    return messages;
}

static ocelli_messages *from_json(void) {
    const char *json = "[{\"role\": \"user\", \"content\": [{\"type\": \"video\", \"video\": "
                       "\"" ANIMATION "\"}, \"" QUESTION "\"]}]";
    ocelli_messages *messages;
    OK(ocelli_messages_new(&messages));
    OK(ocelli_messages_add_json(messages, OCELLI_TEXT(json), OCELLI_FILES_WITHIN, NULL, 0, NULL));
    return messages;
}

static void has_timing(const ocelli_video *video, size_t frames, double first, double end) {
    size_t count;
    const double *times;
    double duration;
    OK(ocelli_video_frame_count(video, &count));
    OK(ocelli_video_times(video, &times));
    OK(ocelli_video_duration(video, &duration));
    REQUIRE(count == frames && duration == end);
    for (size_t at = 0; at < count; at++) REQUIRE(times[at] == first + 0.25 * (double)at);
}

static void windows_outlive_their_clip(void) {
    ocelli_video *whole = from_file(), *window, *longer, *none = whole;
    has_timing(whole, 28, 0, 7);
    OK(ocelli_video_window(whole, 1, 2, &window));
    OK(ocelli_video_window(whole, 7, INFINITY, &none));
    REQUIRE(!none);
    FAILS(ocelli_video_window(whole, NAN, 2, &none), INVALID_ARGUMENT, "window");
    FAILS(ocelli_video_window(whole, 2, 1, &none), INVALID_ARGUMENT, "window");
    ocelli_video_free(whole);
    FAILS(ocelli_video_with_duration(window, 1.5, &longer), INVALID_ARGUMENT, "1.75");
    OK(ocelli_video_with_duration(window, 9, &longer));
    has_timing(window, 4, 1, 2);
    has_timing(longer, 4, 1, 9);
    ocelli_video_free(window);
    ocelli_video_free(longer);
}

static void bad_clips_are_refused(void) {
    const uint8_t film[] = "\0\0\0\030ftypmp42\0\0\0\0isommp42";
    ocelli_image *image = one_colour(0);
    const ocelli_image *frames[] = {image, image, NULL};
    const double times[] = {1, 0, NAN};
    ocelli_video *video = NULL;
    FAILS(ocelli_video_from_frames(NULL, NULL, 0, &video), INVALID_ARGUMENT, "no frames");
    FAILS(ocelli_video_from_frames(frames, times, 2, &video), INVALID_ARGUMENT, "order");
    FAILS(ocelli_video_from_frames(frames, times + 2, 1, &video), INVALID_ARGUMENT, "NaN");
    FAILS(ocelli_video_from_frames(frames, times, 3, &video), INVALID_ARGUMENT, "frames[2]");
    FAILS(ocelli_video_from_frames(frames, times, SIZE_MAX, &video), INVALID_ARGUMENT, "length");
    FAILS(ocelli_video_from_bytes(film, sizeof film, &video), INVALID_IMAGE, "frames");
    FAILS(ocelli_video_open(OCELLI_TEXT("nowhere.gif"), &video), INVALID_IMAGE, "nowhere.gif");
    REQUIRE(!video);
    ocelli_image_free(image);
}

// Frees `video`.
static double confidence_in_a_switch(const ocelli_model *model, ocelli_video *video) {
    ocelli_messages *messages = about(video);
    ocelli_options *options;
    ocelli_extraction *extraction;
    ocelli_field field = {.size = sizeof field};
    OK(ocelli_options_new(&options));
    set_string(options, "json_schema", "{\"type\": \"boolean\"}");
    OK(ocelli_model_extract(model, messages, options, &extraction));
    OK(ocelli_extraction_find(extraction, OCELLI_TEXT(""), &field));
    ocelli_extraction_free(extraction);
    ocelli_options_free(options);
    ocelli_messages_free(messages);
    return field.confidence;
}

static void an_extraction_sees_the_frames(const ocelli_model *model) {
    ocelli_video *whole = from_file(), *start;
    OK(ocelli_video_window(whole, 0, 2, &start));
    const double confidence = confidence_in_a_switch(model, whole);
    REQUIRE(fabs(confidence - confidence_in_a_switch(model, from_frames())) < 1e-5);
    REQUIRE(fabs(confidence - confidence_in_a_switch(model, start)) > 1e-4);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_model *model = load(argv[1], options);
    set_int(options, "max_new_tokens", 2);
    set_int(options, "logprobs", 0);
    ocelli_messages *requests[] = {about(from_file()), about(from_bytes()), about(from_frames()),
                                   from_json()};
    for (size_t index = 0; index < 4; index++) {
        ocelli_generation *generation;
        OK(ocelli_model_generate(model, requests[index], options, &generation));
        ocelli_messages_free(requests[index]);
        puts(finish(generation));
        ocelli_generation_free(generation);
    }
    windows_outlive_their_clip();
    bad_clips_are_refused();
    an_extraction_sees_the_frames(model);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
