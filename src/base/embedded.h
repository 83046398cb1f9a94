/* Source files that the build embeds as strings: the prelude of generated code. */
#pragma once

typedef struct EmbeddedFile {
    const char *path; /* Relative to src/. */
    const char *text;
} EmbeddedFile;

extern const EmbeddedFile embedded_files[]; /* Ends with a NULL path. */
