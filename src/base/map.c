#include "base/map.h"

#include <string.h>

typedef struct MapEntry {
    const void *key; /* NULL in a free entry. */
    size_t key_size;
    uint64_t hash;
    const void *value;
} MapEntry;

static uint64_t mix_hash(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
    const char *cursor = bytes;
    uint64_t hash = mix_hash(1, size), word;
    for (; size >= sizeof word; size -= sizeof word, cursor += sizeof word) {
        memcpy(&word, cursor, sizeof word);
        hash = mix_hash(hash, word);
    }
    word = 0;
    if (size) memcpy(&word, cursor, size);
    return mix_hash(mix_hash(hash, word), 0);
}

/* Returns the entry of `key`, or else the free entry where it would be inserted. */
static MapEntry *find_entry(const Map *map, const void *key, size_t key_size, uint64_t hash) {
    for (size_t index = hash;; index++) {
        MapEntry *entry = &map->entries[index & (map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->key_size == key_size && !memcmp(entry->key, key, key_size)) return entry;
    }
}

static void grow_table(Arena *arena, Map *map) {
    Map new_map = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    new_map.entries = NEW_ARRAY(arena, MapEntry, new_map.capacity);
    for (const MapEntry *entry = map->entries; map->count && entry < map->entries + map->capacity; entry++)
        if (entry->key) *find_entry(&new_map, entry->key, entry->key_size, entry->hash) = *entry;
    *map = new_map;
}

void *map_get(const Map *map, const void *key, size_t key_size) {
    return map->count ? (void *)find_entry(map, key, key_size, hash_bytes(key, key_size))->value : NULL;
}

void map_put(Arena *arena, Map *map, const void *key, size_t key_size, const void *value) {
    if (2 * map->count >= map->capacity) grow_table(arena, map);
    uint64_t hash = hash_bytes(key, key_size);
    MapEntry *entry = find_entry(map, key, key_size, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(arena, key, key_size), key_size, hash};
        map->count++;
    }
    entry->value = value;
}
