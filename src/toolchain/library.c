/* Loads NVRTC and nvJitLink. A process with GPUs of different generations may load two versions of each. */
#include "toolchain/internal.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct LoadedLibrary { /* Never unloaded. */
    struct LoadedLibrary *next;
    char *path;
    max_align_t table[];
} LoadedLibrary;

static LoadedLibrary *loaded_libraries;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct LibraryLoad {
    Arena *arena;
    const LibraryInterface *interface;
    const char *path;
    const LoadedLibrary *library;
} LibraryLoad;

static _Noreturn void throw_loader_error(const LibraryLoad *load) {
    const char *problem = arena_format(load->arena, "could not be loaded: %s", dlerror());
    arena_throw(load->arena, make_unavailable_library_error(load->interface->name, problem));
}

static void *resolve_symbols(const LibraryLoad *load) {
    const LibraryInterface *interface = load->interface;
    void *handle = dlopen(load->path, RTLD_LAZY);
    if (!handle) throw_loader_error(load);
    char *table = arena_alloc(load->arena, interface->table_size);
    for (int i = 0; i < interface->symbol_count; i++) {
        const LibrarySymbol *symbol = &interface->symbols[i];
        void *address = dlsym(handle, symbol->name);
        if (!address && symbol->older_name) address = dlsym(handle, symbol->older_name);
        if (!address) throw_loader_error(load);
        memcpy(table + symbol->offset, (const void *)&address, sizeof address);
    }
    interface->initialise(load->arena, table, handle, load->path);
    return table;
}

/* Needs `load_lock`. */
static void find_or_load_library(void *library_load) {
    LibraryLoad *load = library_load;
    for (load->library = loaded_libraries; load->library; load->library = load->library->next)
        if (strcmp(load->library->path, load->path) == 0) return;
    const void *table = resolve_symbols(load);
    size_t table_size = load->interface->table_size;
    LoadedLibrary *library = malloc(sizeof *library + table_size + strlen(load->path) + 1);
    if (!library) arena_throw(load->arena, status_no_memory());
    library->next = loaded_libraries;
    library->path = (char *)library->table + table_size;
    memcpy(library->table, table, table_size);
    memcpy(library->path, load->path, strlen(load->path) + 1);
    load->library = loaded_libraries = library;
}

const void *library_load(Arena *arena, const LibraryInterface *interface, const char *path) {
    LibraryLoad load = {arena, interface, path};
    pthread_mutex_lock(&load_lock);
    kl_status status = arena_try(arena, find_or_load_library, &load);
    pthread_mutex_unlock(&load_lock);
    arena_check(arena, status);
    return load.library->table;
}
