/* Finding the table entry for a step of tokenizer.json. */
#pragma once

#include "formats/json.h"

/* The entry of `table` whose first field, a name, is `type`. If there is none it gives
 * NULL and an SL_UNSUPPORTED that names the step and the types that we have. */
#define sl_step_find(table, what, type, st)                                                        \
    ((const __typeof__((table)[0]) *)sl_step_search(table, SL_COUNT_OF(table), sizeof(table)[0],   \
                                                    what, type, st))

const void *sl_step_search(const void *table, size_t count, size_t entry_size, const char *what,
                           const char *type, sl_status *st);
