/* An arena allocator, whose memory is freed all at once, and growable lists that are allocated in it.
 *
 * Code that owns only arena memory needs no cleanup, so it does not return its errors: it runs under arena_try, and
 * arena_throw (or a failed allocation) unwinds to there. An arena is not thread-safe. */
#pragma once

#include "base/status.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>

typedef struct Arena { /* A zeroed arena is empty and ready. */
    struct ArenaChunk *chunks;
    char *next, *end;
    jmp_buf *handler;
    kl_status thrown;
} Arena;

/* Runs `body`, and returns what it throws, or NULL. Calls may nest. */
kl_status arena_try(Arena *arena, void (*body)(void *context), void *context);
_Noreturn void arena_throw(Arena *arena, kl_status status);
/* Throws `status` if it is a failure. */
void arena_check(Arena *arena, kl_status status);
void arena_free(Arena *arena);

/* These must run under arena_try. The memory is zeroed, and aligned for any type. */
void *arena_alloc(Arena *arena, size_t size) __attribute__((returns_nonnull));
void *arena_copy(Arena *arena, const void *bytes, size_t size); /* Appends a NUL byte to the copy. */
char *arena_strdup(Arena *arena, const char *string);
char *arena_format(Arena *arena, const char *format, ...) PRINTF(2, 3);
char *arena_vformat(Arena *arena, const char *format, va_list values) PRINTF(2, 0);

#define NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (size_t)(count)))

/* A growable array, which is empty if zeroed. PUSH may reallocate `items`, so its `item` expression must not push onto
 * the same list. */
#define LIST(type) \
    struct { \
        type *items; \
        int count, capacity; \
    }
#define PUSH(arena, list, item) \
    ((list).items = list_grow(arena, (list).items, (list).count, &(list).capacity, sizeof(__typeof__(*(list).items))), \
     (list).items[(list).count] = (item), (void)(list).count++)
void *list_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size);

/* Iterates over a copy of each item of `list`, including items pushed during the loop. The index is in
 * `<name>_index`. */
#define EACH(name, list) \
    for (int name##_index = 0, name##_inside = 0; !name##_inside && name##_index < (list).count; name##_index++) \
        for (__typeof__(*(list).items) name = (list).items[name##_index]; (name##_inside = !name##_inside);)

/* Rounds `size` up to a multiple of `alignment`, which is a power of two. */
static inline size_t align_up(size_t size, size_t alignment) { return (size + alignment - 1) & ~(alignment - 1); }

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
