/* A hash table in an arena, from byte strings to pointers. */
#pragma once

#include "base/arena.h"

typedef struct Map { /* Zeroed, it is empty. */
    struct MapEntry *entries;
    size_t count, capacity;
} Map;

/* NULL if the key is absent. */
void *map_get(const Map *map, const void *key, size_t key_size);
/* Copies the key, and replaces any value that it had. */
void map_put(Arena *arena, Map *map, const void *key, size_t key_size, const void *value);

/* Deterministic across processes. It is not a cryptographic hash. */
uint64_t hash_bytes(const void *bytes, size_t size);
