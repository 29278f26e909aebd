// Fails if dlclose unmaps the library, which the engines' threads would outlive: unload LIBRARY

#include <dlfcn.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : 0;
    return library && dlclose(library) == 0 && dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) ? 0 : 1;
}
