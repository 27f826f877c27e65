#include "engine/region.h"

#include <stdalign.h>
#include <string.h>

#include "engine/alloc.h"

/* A request's region stays small enough for the allocator's quickest path. */
enum { FIRST_BLOCK_BYTES = 960, BLOCK_BYTES = 32 << 10 };

typedef struct sl_region_block {
    struct sl_region_block *older;
    max_align_t data[];
} block;

void *sl_region_alloc(sl_region *region, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!region->newest || bytes > region->size - region->used) {
        size_t room = SL_MAX(bytes, (size_t)(region->newest ? BLOCK_BYTES : FIRST_BLOCK_BYTES));
        block *added = sl_alloc(sizeof(block) + room);
        if (!added) return NULL;
        added->older = region->newest;
        *region = (sl_region){.newest = added, .size = room};
    }
    char *start = (char *)region->newest->data + region->used;
    region->used += bytes;
    return memset(start, 0, bytes);
}

void *sl_region_copy(sl_region *region, const void *data, size_t bytes) {
    void *copy = sl_region_alloc(region, bytes, 1);
    return copy && bytes ? memcpy(copy, data, bytes) : copy;
}

bool sl_region_keep(sl_region *region, const char **text) {
    if (!*text) return true;
    *text = sl_region_copy(region, *text, strlen(*text) + 1);
    return *text != NULL;
}

char *sl_region_format(sl_region *region, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = sl_vformat(format, arguments);
    va_end(arguments);
    char *kept = text ? sl_region_copy(region, text, strlen(text) + 1) : NULL;
    sl_free(text);
    return kept;
}

void sl_region_deinit(sl_region *region) {
    for (block *at = region->newest, *older; at; at = older) {
        older = at->older;
        sl_free(at);
    }
    *region = (sl_region){0};
}
