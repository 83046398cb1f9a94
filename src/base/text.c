#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Grows `text` by `size` bytes, and returns the address of the first new byte. */
static char *extend_text(Text *text, size_t size) {
    if (text->length + size >= text->capacity) {
        text->capacity = 2 * (text->length + size) + 32;
        char *new_bytes = arena_alloc(text->arena, text->capacity);
        text->bytes = text->length ? memcpy(new_bytes, text->bytes, text->length) : new_bytes;
    }
    text->length += size;
    text->bytes[text->length] = 0;
    return text->bytes + text->length - size;
}

void text_add_bytes(Text *text, const void *bytes, size_t size) {
    if (size) memcpy(extend_text(text, size), bytes, size);
}

void text_add(Text *text, const char *string) { text_add_bytes(text, string, strlen(string)); }

void text_format(Text *text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, values);
    va_end(values);
    char *destination = extend_text(text, size);
    va_start(values, format);
    vsnprintf(destination, size + 1, format, values);
    va_end(values);
}

const char *text_get_string(const Text *text) { return text->length ? text->bytes : ""; }
