// Opens the library, asks, and closes it, three times, as a host of plug-ins does.
//
//   reopen MODEL BACKEND QUESTION LIBRARY

#include <dlfcn.h>

#include "expect.h"

// Nothing is linked: each function is looked up, with the type that the header gives it.
#define CALL(name) (__extension__(__typeof__(&ocelli_##name)) dlsym(library, "ocelli_" #name))

static void ask(void *library, char **argv) {
    ocelli_options *options;
    ocelli_messages *messages;
    ocelli_model *model;
    ocelli_generation *generation;
    const char *text;
    REQUIRE(!CALL(options_new)(&options) && !CALL(messages_new)(&messages));
    REQUIRE(!CALL(options_set_string)(options, OCELLI_TEXT("backend"), OCELLI_TEXT(argv[2])));
    REQUIRE(!CALL(options_set_string)(options, OCELLI_TEXT("precision"), OCELLI_TEXT("f32")));
    REQUIRE(!CALL(options_set_int)(options, OCELLI_TEXT("max_new_tokens"), 12));
    REQUIRE(!CALL(messages_add_text)(messages, OCELLI_TEXT(argv[3])));
    REQUIRE(!CALL(model_load)(OCELLI_TEXT(argv[1]), options, &model));
    REQUIRE(!CALL(model_generate)(model, messages, options, &generation));
    do REQUIRE(!CALL(generation_next)(generation, &text, NULL));
    while (text);
    REQUIRE(!CALL(generation_json)(generation, &text, NULL));
    puts(text);
    CALL(generation_free)(generation);
    CALL(model_free)(model);
    CALL(messages_free)(messages);
    CALL(options_free)(options);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 5 && !dlopen(argv[4], RTLD_NOW | RTLD_NOLOAD));
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(argv[4], RTLD_NOW | RTLD_LOCAL);
        require(library != NULL, dlerror(), __LINE__);
        ask(library, argv);
        REQUIRE(dlclose(library) == 0);
    }
    return 0;
}
