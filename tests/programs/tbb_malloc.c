// Stands in for libtbbmalloc.so.2, whose heap the sanitizers cannot see into. LeakSanitizer would
// take whatever OpenVINO's thread pool points to for lost; this way nothing needs suppressing.

#include <stdlib.h>

void *scalable_malloc(size_t size) { return malloc(size); }

void scalable_free(void *block) { free(block); }

void *scalable_aligned_malloc(size_t size, size_t alignment) {
    void *block;
    return posix_memalign(&block, alignment, size) == 0 ? block : NULL;
}

void scalable_aligned_free(void *block) { free(block); }
