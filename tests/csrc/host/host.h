/* Calling plugin.c. */
#ifndef NINETOOTHED_TESTS_HOST_H
#define NINETOOTHED_TESTS_HOST_H

#include "../check.h"

#include <dlfcn.h>

/* Enough for two threads. */
enum { LARGE = 1 << 20 };

/* Loads a plugin, calls one function, and unloads it. */
static inline int call_in(const char *path, const char *name, int64_t count) {
    void *plugin = dlopen(path, RTLD_NOW);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        return 0;
    }
    int (*function)(int64_t count);
    *(void **)&function = dlsym(plugin, name);
    const int right = function(count);
    return dlclose(plugin) == 0 && right;
}

static inline int call_plugin(const char *name, int64_t count) {
    return call_in(PLUGIN, name, count);
}

#endif
