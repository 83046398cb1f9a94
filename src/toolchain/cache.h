/* A disk cache of compiled code, with keys of any size.
 *
 * An entry is one file that holds its whole key and a checksum, and is published by an atomic rename. So the key's hash
 * only names the file, processes need no lock, and a corrupt or foreign file is a miss that the next store replaces.
 * I/O errors are ignored. These functions run under arena_try, and throw only if out of memory. */
#pragma once

#include "toolchain/files.h"

typedef struct CacheLocation {      /* If zeroed, it selects the root of the per-user directory. */
    const char *directory_override; /* Overrides NUMBA_CACHE_DIR, unless it is NULL. */
    /* If both are set, the entry goes in the `__pycache__` beside `source_file`, or failing that in a subdirectory of
     * the per-user directory that is named by a hash of the source's directory. */
    const char *source_file, *function;
} CacheLocation;

/* The returned value is NUL-terminated. Its `data` is NULL on a miss. */
Bytes cache_find(Arena *arena, const CacheLocation *location, Bytes key);
void cache_store(Arena *arena, const CacheLocation *location, Bytes key, Bytes value);
/* The directory that cache_store would use now. */
const char *cache_get_directory(Arena *arena, const CacheLocation *location);

typedef struct CacheUsage {
    size_t count, size, limit;
    bool is_trusted;
} CacheUsage;

/* Removes the least recently used entries of the per-user directory until the rest fit in `size` bytes. Returns the
 * usage that remains. */
CacheUsage cache_prune(Arena *arena, const CacheLocation *location, size_t size);
