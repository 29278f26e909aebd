// The engines' threads outlive dlclose, and call back into the shared library. ELF has a linker
// flag to keep it mapped, and on Windows the Rust code pins it. macOS needs this.

#ifdef __APPLE__
#include <dlfcn.h>

__attribute__((constructor)) static void stay_loaded(void) {
    static const char here = 0;
    Dl_info library;
    if (dladdr(&here, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}
#else
typedef int iso_c_forbids_an_empty_file;
#endif
