/* Declarations that are private to the toolchain. Functions that take an arena fail by arena_throw. */
#pragma once

#include "base/text.h"
#include "toolchain/toolchain.h"

typedef LIST(const char *) CommandLine;

/* The arguments for "%d.%d", from a version such as 12040. */
#define VERSION_PARTS(version) (version) / 1000, (version) % 1000 / 10

typedef struct Toolkit {
    int major;
    const char *nvrtc_path, *jitlink_path; /* The latter may be NULL if the build needs no linker. */
} Toolkit;

/* Returns the toolkit that best suits `options`, even one that cannot build for them: the build then says why. */
const Toolkit *toolkit_select(Arena *arena, const BuildOptions *options);
void toolkit_add_include_flags(Arena *arena, const Toolkit *toolkit, CommandLine *flags);
/* `problem` is a predicate, such as "was not found". */
kl_status make_unavailable_library_error(const char *name, const char *problem);

typedef struct LibrarySymbol {
    const char *name, *older_name; /* The latter may be NULL. */
    size_t offset;                 /* Of its function pointer in the table. */
} LibrarySymbol;

typedef struct LibraryInterface {
    const char *name;
    const LibrarySymbol *symbols;
    int symbol_count;
    size_t table_size;
    /* Sets the rest of `table`, once its symbols are resolved. `handle` is from dlopen. */
    void (*initialise)(Arena *arena, void *table, void *handle, const char *path);
} LibraryInterface;

/* Returns the table of the library at `path`, which is loaded once and stays valid for the life of the process. */
const void *library_load(Arena *arena, const LibraryInterface *interface, const char *path);

/* Builds without the cache. For a GPU it needs `options->toolkit`. */
BuildResult run_compilers(Arena *arena, const BuildOptions *options);

/* The next four functions need `options->toolkit`. */
int nvrtc_get_version(Arena *arena, const BuildOptions *options);
/* Compiles `options->source` alone, and appends any warnings about the user's code to `warnings`. */
Bytes nvrtc_compile(Arena *arena, const BuildOptions *options, Text *warnings);
/* Returns the newest compute capability that NVRTC supports and a GPU of `options->capability` can run. */
int nvrtc_select_capability(Arena *arena, const BuildOptions *options);
/* Compiles the source and links it with the inputs. */
Bytes jitlink_build(Arena *arena, const BuildOptions *options, Text *warnings);

const char *cc_find(Arena *arena);
/* Appends what determines the output of `cc`, beside the source: its executable, the C library's version, the flags and
 * the processor's features. */
void add_cc_fingerprint(Arena *arena, Text *key);
Bytes cc_build(Arena *arena, const BuildOptions *options);

/* Appends the headers that the sources in `options` include. Returns false if they cannot all be determined. */
bool add_included_headers(Arena *arena, const BuildOptions *options, Text *key);

/* The error for a source that did not compile. */
kl_status make_compile_error(Arena *arena, const BuildOptions *options, const char *log);
