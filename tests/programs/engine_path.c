// A wrong place for the engine is an error that names it, and spoils neither the next load nor
// exit.
//
//   engine_path MODEL BACKEND QUESTION WRONG_PLACE... LIBRARY

#include "requests.h"

int main(int argc, char **argv) {
    REQUIRE(argc > 5);
    char name[32];
    snprintf(name, sizeof name, "%s_library", argv[2]);
    ocelli_options *options = exact_options(argv[2]);
    ocelli_model *model;
    for (int i = 4; i < argc - 1; i++) {
        set_string(options, name, argv[i]);
        FAILS(ocelli_model_load(OCELLI_TEXT(argv[1]), options, &model), ENGINE_NOT_FOUND, argv[i]);
    }
    set_string(options, name, argv[argc - 1]);
    model = load(argv[1], options);
    print_answer(model, argv[3], options);
    ocelli_model_free(model);
    ocelli_options_free(options);
    return 0;
}
