/* Many small allocations that end together. A zeroed region is empty. */
#pragma once

#include "engine/status.h"

typedef struct {
    struct sl_region_block *newest;
    size_t used, size; /* of the newest block */
} sl_region;

/* Zeroed memory aligned for any type, or NULL. */
void *sl_region_alloc(sl_region *region, size_t count, size_t size);
void *sl_region_copy(sl_region *region, const void *data, size_t bytes);
/* Replaces a text, if there is one, by a copy in the region; false without memory. */
bool sl_region_keep(sl_region *region, const char **text);
char *sl_region_format(sl_region *region, const char *format, ...) SL_PRINTF(2, 3);
void sl_region_deinit(sl_region *region);
