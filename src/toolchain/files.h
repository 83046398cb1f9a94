/* Reads and writes whole files. `directory` is a descriptor that `name` is relative to, or AT_FDCWD. */
#pragma once

#include "base/text.h"
#include "system/settings.h"

typedef struct Bytes {
    const char *data; /* NULL if the bytes are absent or could not be read. */
    size_t size;
} Bytes;

/* Returns the contents of a regular file, NUL-terminated. */
Bytes file_read(Arena *arena, int directory, const char *name);
/* Creates a file that must not exist yet. On failure, it leaves no file and sets errno. */
bool file_create(int directory, const char *name, Bytes bytes);
/* Appends the file's path, size and mtime, which change when it is replaced. */
void add_file_fingerprint(Text *text, const char *path);
/* The new directory is private to the user. */
const char *create_temporary_directory(Arena *arena);
/* Returns the first `<directory>/<name>` that allows `access_mode`, or NULL. `directories` is a colon-separated list,
 * or NULL. */
const char *file_search(Arena *arena, const char *directories, const char *name, int access_mode);
