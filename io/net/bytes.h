/* A growable run of bytes. A zeroed one is empty. */
#pragma once

#include <string.h>

#include "engine/alloc.h"
#include "engine/array.h"

typedef SL_ARRAY(char) sl_bytes;

/* False if memory ran out. */
static inline bool sl_bytes_append(sl_bytes *bytes, const char *data, size_t size) {
    if (size == 0) return true;
    if (!sl_array_reserve(bytes, bytes->count + size)) return false;
    memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
    return true;
}

/* Frees the memory and leaves the run empty. */
static inline void sl_bytes_clear(sl_bytes *bytes) {
    sl_free(bytes->items);
    *bytes = (sl_bytes){0};
}
