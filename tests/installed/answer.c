// Prints the answer that every language's test must give: answer MODEL PICTURE

#include <ocelli.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ocelli_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", ocelli_error_message(error));
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    ocelli_image *image;
    ocelli_messages *messages;
    check(ocelli_image_open(OCELLI_TEXT(argv[2]), &image));
    check(ocelli_messages_new(&messages));
    check(ocelli_messages_add_image(messages, image));
    check(ocelli_messages_add_text(messages, OCELLI_TEXT("What is in this picture?")));

    ocelli_options *options;
    check(ocelli_options_new(&options));
    check(ocelli_options_set_int(options, OCELLI_TEXT("max_image_tokens"), 64));
    check(ocelli_options_set_int(options, OCELLI_TEXT("max_new_tokens"), 24));

    ocelli_model *model;
    ocelli_generation *generation;
    check(ocelli_model_load(OCELLI_TEXT(argv[1]), NULL, &model));
    check(ocelli_model_generate(model, messages, options, &generation));
    for (;;) {
        const char *piece;
        check(ocelli_generation_next(generation, &piece, NULL));
        if (!piece) break;
        fputs(piece, stdout);
    }

    ocelli_generation_free(generation);
    ocelli_model_free(model);
    ocelli_options_free(options);
    ocelli_messages_free(messages);
    ocelli_image_free(image);
    return 0;
}
