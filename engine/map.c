#include "engine/map.h"

#include <stdint.h>
#include <string.h>

#include "engine/alloc.h"

typedef struct sl_map_entry {
    const void *key; /* NULL while the entry is free */
    void *value;
    size_t key_size;
} entry;

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t hash_of(const unsigned char *key, size_t size) {
    uint64_t hash = mix(0, size), word;
    for (; size >= sizeof word; size -= sizeof word, key += sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size > 0; size--) word = word << 8 | *key++;
    return mix(mix(hash, word), 0);
}

/* The key's entry, or the free one where it belongs. */
static entry *probe(const sl_map *map, const void *key, size_t size) {
    for (size_t at = hash_of(key, size);; at++) {
        entry *found = &map->entries[at & (map->capacity - 1)];
        if (!found->key) return found;
        if (found->key_size == size && (size == 0 || memcmp(found->key, key, size) == 0))
            return found;
    }
}

static bool grow(sl_map *map) {
    sl_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = sl_calloc(larger.capacity, sizeof(entry));
    if (!larger.entries) return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const entry *old = &map->entries[i];
        if (old->key) *probe(&larger, old->key, old->key_size) = *old;
    }
    sl_free(map->entries);
    *map = larger;
    return true;
}

bool sl_map_put(sl_map *map, const void *key, size_t key_size, void *value) {
    if (map->count * 2 >= map->capacity && !grow(map)) return false;
    entry *found = probe(map, key, key_size);
    map->count += !found->key;
    *found = (entry){key ? key : "", value, key_size};
    return true;
}

void *sl_map_get(const sl_map *map, const void *key, size_t key_size) {
    return map->count ? probe(map, key, key_size)->value : NULL;
}

/* Later entries move up into the gap, unless that would put them before their own place. */
void sl_map_remove(sl_map *map, const void *key, size_t key_size) {
    entry *found = map->count ? probe(map, key, key_size) : NULL;
    if (!found || !found->key) return;
    size_t mask = map->capacity - 1, gap = (size_t)(found - map->entries);
    for (size_t at = (gap + 1) & mask; map->entries[at].key; at = (at + 1) & mask) {
        size_t home = hash_of(map->entries[at].key, map->entries[at].key_size);
        if (((at - home) & mask) < ((at - gap) & mask)) continue;
        map->entries[gap] = map->entries[at];
        gap = at;
    }
    map->entries[gap] = (entry){0};
    map->count--;
}

void sl_map_deinit(sl_map *map) {
    sl_free(map->entries);
    *map = (sl_map){0};
}
