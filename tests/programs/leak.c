// Loses a model on purpose, to show that the other programs would be caught if they did.
//
//   leak MODEL BACKEND

#include <pthread.h>

#include "requests.h"

// On a thread that ends, so that no stack keeps a stale copy of the pointer.
static void *lose(void *data) {
    char **argv = data;
    ocelli_options *options = exact_options(argv[2]);
    load(argv[1], options);
    ocelli_options_free(options);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    REQUIRE(argc == 3 && !pthread_create(&thread, NULL, lose, argv) && !pthread_join(thread, NULL));
    return 0;
}
