/* Finding the table entry for a part of tokenizer.json. */
#pragma once

#include "formats/json.h"

/* The first member of each entry. */
typedef struct {
    const char *type;
    const char *options; /* every key that it may have, between spaces */
} sl_kind;

/* The entry for that JSON object. It is found by `type` or, if that is NULL, as in older files, by
 * the keys. If there is none, or an option is set that the entry lacks, it gives NULL and an
 * SL_UNSUPPORTED that names the cause. */
#define sl_kind_find(table, what, json, type, st)                                                  \
    ((const __typeof__((table)[0]) *)sl_kind_search(table, SL_COUNT_OF(table), sizeof(table)[0],   \
                                                    what, json, type, st))

const void *sl_kind_search(const void *table, size_t count, size_t entry_size, const char *what,
                           const json_t *json, const char *type, sl_status *st);

/* Member `key`, which must be a list. NULL after filling *st. */
const json_t *sl_kind_list(const json_t *json, const char *key, sl_status *st);
