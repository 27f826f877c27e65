/* The files below a folder, in the same order everywhere and in bounded memory: each folder's
 * entries by the bytes of their names, with a subfolder's files in its place. Names that begin with
 * a dot are passed over, and links to folders are not followed. Errors name the folder. */
#pragma once

#include <limits.h>

#include "engine/array.h"
#include "engine/status.h"

typedef bool sl_listing_filter(const char *name);

typedef struct {
    sl_listing_filter *wants;
    char path[PATH_MAX]; /* of the last file given */
    size_t root_bytes;   /* of that, before its path within the folder */
    size_t batch_names;  /* the most of one folder that are held; a test may lower it at first */
    SL_ARRAY(struct sl_listing_level) levels;
} sl_listing;

/* Counts the files that the filter wants, and the others. Close it after a failure too. */
sl_code sl_listing_open(sl_listing *listing, const char *folder, sl_listing_filter *wants,
                        int64_t *out_wanted, int64_t *out_others, sl_status *st);
/* Sets `path` to the next file that is wanted. */
sl_code sl_listing_next(sl_listing *listing, bool *out_found, sl_status *st);
void sl_listing_close(sl_listing *listing); /* accepts a zeroed one */
