/* A hash map from byte strings to pointers. A zeroed one is empty. Reading is safe from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct sl_map_entry *entries;
    size_t count, capacity;
} sl_map;

/* Adds or replaces an entry; false if memory ran out. The key is borrowed for the map's life. */
bool sl_map_put(sl_map *map, const void *key, size_t key_size, void *value);
void *sl_map_get(const sl_map *map, const void *key, size_t key_size); /* NULL if absent */
void sl_map_remove(sl_map *map, const void *key, size_t key_size);
void sl_map_deinit(sl_map *map);
