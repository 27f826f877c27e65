/* The "merges" of a BPE model: which two tokens join into which, and how early. */
#pragma once

#include "nodes/text/vocabulary.h"

#define SL_NO_MERGE UINT32_MAX

/* A zeroed one may be ended. */
typedef struct {
    struct sl_merge *slots; /* a hash table, by the two ids */
    uint32_t capacity;
    int32_t *results; /* by rank */
} sl_merges;

/* `prefix` is what continues a word, and so leaves the right token when they join. Call
 * sl_merges_deinit after a failure too. */
sl_code sl_merges_init(sl_merges *merges, const json_t *list, const sl_vocabulary *vocabulary,
                       const char *prefix, sl_status *st);
void sl_merges_deinit(sl_merges *merges);

/* The place of that pair in the list, or SL_NO_MERGE. */
uint32_t sl_merges_rank(const sl_merges *merges, int32_t left, int32_t right);
