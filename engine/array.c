#include "engine/array.h"

#include <string.h>

#include "engine/alloc.h"

bool sl_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size) {
    size_t count = *capacity * 2 > wanted ? *capacity * 2 : wanted, bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes)) return false;
    void *block;
    memcpy(&block, items, sizeof block);
    block = sl_realloc(block, bytes);
    if (!block) return false;
    memcpy(items, &block, sizeof block);
    *capacity = count;
    return true;
}
