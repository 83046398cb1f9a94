/* A string builder that allocates in an arena. */
#pragma once

#include "base/arena.h"

typedef struct Text { /* Start with `Text text = {arena}`. */
    Arena *arena;
    char *bytes;
    size_t length, capacity;
} Text;

void text_add(Text *text, const char *string);
void text_add_bytes(Text *text, const void *bytes, size_t size);
void text_format(Text *text, const char *format, ...) PRINTF(2, 3);
/* Returns a NUL-terminated string, never NULL. Adding to `text` invalidates it. */
const char *text_get_string(const Text *text);
