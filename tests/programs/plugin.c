// Fails if dlclose unmaps a plugin that contains ocelli and has loaded an engine: plugin LIBRARY
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#include "ocelli.h"

int main(int count, char **arguments) {
    void *plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    void *symbol = plugin ? dlsym(plugin, "ocelli_engines") : NULL;
    struct ocelli_error *(*engines)(const struct ocelli_options *, struct ocelli_report **);
    struct ocelli_report *report;
    memcpy(&engines, &symbol, sizeof engines);
    if (!symbol || engines(NULL, &report) || dlclose(plugin)) return 2;
    return dlopen(arguments[1], RTLD_NOW | RTLD_NOLOAD) ? 0 : 1;
}
