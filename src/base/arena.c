#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MIN_CHUNK_SIZE = 8 << 10, MAX_CHUNK_SIZE = 1 << 20 };

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t size;
    alignas(max_align_t) char bytes[];
} ArenaChunk;

kl_status arena_try(Arena *arena, void (*body)(void *context), void *context) {
    jmp_buf handler, *outer_handler = arena->handler;
    arena->handler = &handler;
    if (!setjmp(handler)) body(context);
    arena->handler = outer_handler;
    kl_status status = arena->thrown;
    arena->thrown = NULL;
    return status;
}

void arena_throw(Arena *arena, kl_status status) {
    assert(arena->handler && status);
    arena->thrown = status;
    longjmp(*arena->handler, 1);
}

void arena_check(Arena *arena, kl_status status) {
    if (status) arena_throw(arena, status);
}

void arena_free(Arena *arena) {
    for (ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free(chunk);
    }
    *arena = (Arena){0};
}

static void add_chunk(Arena *arena, size_t min_size) {
    size_t size = arena->chunks ? 2 * arena->chunks->size : MIN_CHUNK_SIZE;
    if (size > MAX_CHUNK_SIZE) size = MAX_CHUNK_SIZE;
    if (size < min_size) size = min_size;
    ArenaChunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk) arena_throw(arena, status_no_memory());
    chunk->next = arena->chunks;
    chunk->size = size;
    arena->chunks = chunk;
    arena->next = chunk->bytes;
    arena->end = chunk->bytes + size;
}

void *arena_alloc(Arena *arena, size_t size) {
    if (size > SIZE_MAX / 2) arena_throw(arena, status_no_memory());
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->chunks || size > (size_t)(arena->end - arena->next)) add_chunk(arena, size);
    void *memory = arena->next;
    arena->next += size;
    return memory;
}

void *arena_copy(Arena *arena, const void *bytes, size_t size) {
    void *copy = arena_alloc(arena, size + 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *arena_strdup(Arena *arena, const char *string) { return arena_copy(arena, string, strlen(string)); }

char *arena_vformat(Arena *arena, const char *format, va_list values) {
    va_list values_copy;
    va_copy(values_copy, values);
    size_t size = (size_t)vsnprintf(NULL, 0, format, values_copy) + 1;
    va_end(values_copy);
    char *string = arena_alloc(arena, size);
    vsnprintf(string, size, format, values);
    return string;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *string = arena_vformat(arena, format, values);
    va_end(values);
    return string;
}

void *list_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
    if (count < *capacity) return items;
    int new_capacity = count ? 2 * count : 2;
    void *new_items = arena_alloc(arena, (size_t)new_capacity * item_size);
    *capacity = new_capacity;
    return count ? memcpy(new_items, items, (size_t)count * item_size) : new_items;
}
