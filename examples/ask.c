// Asks a model about a picture, and streams the answer:
//
//   ask MODEL PICTURE QUESTION [SCHEMA_FILE]

#include <stdio.h>
#include <stdlib.h>

#include "ocelli.h"

static void check(ocelli_error *error) {
    if (error) {
        fprintf(stderr, "error %u: %s\n", (unsigned)ocelli_error_code(error),
                ocelli_error_message(error));
        ocelli_error_free(error);
        exit(1);
    }
}

static void *read_file(const char *path, size_t *length) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *bytes = size >= 0 ? malloc((size_t)size + 1) : NULL;
    if (!bytes) {
        perror(path);
        exit(1);
    }
    rewind(file);
    *length = fread(bytes, 1, (size_t)size, file);
    fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("usage: ask MODEL PICTURE QUESTION [SCHEMA_FILE]\n", stderr);
        return 2;
    }
    size_t length;

    ocelli_messages *messages;
    check(ocelli_messages_new(&messages));
    ocelli_image *image;
    check(ocelli_image_open(OCELLI_TEXT(argv[2]), &image));
    check(ocelli_messages_add_image(messages, image));
    ocelli_image_free(image);
    check(ocelli_messages_add_text(messages, OCELLI_TEXT(argv[3])));

    ocelli_options *options;
    check(ocelli_options_new(&options));
    check(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), 200));
    if (argc > 4) {
        char *schema = read_file(argv[4], &length);
        check(ocelli_options_set_string(options, OCELLI_TEXT("json_schema"), schema, length));
        free(schema);
    }

    ocelli_model *model;
    check(ocelli_model_load(OCELLI_TEXT(argv[1]), options, &model));
    ocelli_generation *generation;
    check(ocelli_model_generate(model, messages, options, &generation));
    for (;;) {
        const char *piece;
        check(ocelli_generation_next(generation, &piece, &length));
        if (!piece) break;
        fwrite(piece, 1, length, stdout);
        fflush(stdout);
    }
    putchar('\n');

    ocelli_finish_reason reason;
    ocelli_usage usage = {.size = sizeof usage};
    ocelli_timings timings = {.size = sizeof timings};
    check(ocelli_generation_finish_reason(generation, &reason));
    check(ocelli_generation_usage(generation, &usage));
    check(ocelli_generation_timings(generation, &timings));
    fprintf(stderr, "%s after %zu tokens, the first in %.0f ms\n",
            reason == OCELLI_FINISH_STOP ? "finished" : "cut off", usage.completion_tokens,
            timings.first_token_ms);

    ocelli_generation_free(generation);
    ocelli_model_free(model);
    ocelli_options_free(options);
    ocelli_messages_free(messages);
    return 0;
}
