/* The good rows of files of records, held in memory. Each may have shapes of its own. */
#pragma once

#include "io/files/inputs.h"

typedef struct {
    const sl_haul *haul;
    int64_t row; /* within it */
} sl_held_row;

/* A zeroed one is empty. */
typedef struct {
    SL_ARRAY(sl_held_row) rows;
    SL_ARRAY(sl_haul *) hauls;
    int64_t bad_rows; /* which were logged and left out */
    int64_t bytes;    /* of the rows' inputs */
} sl_held_records;

/* Reads the sources that are not loaded, to their end or up to 1 GiB. Fails if no row is good.
 * Deinit is due after a failure too. */
sl_code sl_held_records_read(sl_held_records *records, sl_inputs *inputs, sl_status *st);
void sl_held_records_deinit(sl_held_records *records);
