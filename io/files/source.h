/* One file or folder, whatever its format. */
#pragma once

#include "engine/units.h"
#include "io/files/reader.h"

/* Does not wait. */
sl_code sl_source_open(sl_source *source, sl_status *st);
/* Chooses its reader and sets the picks' types, waiting for a pipe. */
sl_code sl_source_read_header(sl_source *source, sl_status *st);
void sl_source_close(sl_source *source); /* in any state */

/* Reads, without waiting, until `wanted` rows or a buffer's worth are ready. *out_starved tells
 * that none is, because its pipe is empty. */
sl_code sl_source_poll(sl_source *source, int64_t wanted, bool *out_starved, sl_status *st);
/* Waits until all its rows are ready. */
sl_code sl_source_read_all(sl_source *source, sl_status *st);
/* Fills its picks' slots, in the inputs' types. */
sl_code sl_source_take(sl_source *source, sl_haul *haul, sl_status *st);

/* Puts the place of a row before a failure's text, and returns its code. */
sl_code sl_source_blame(const sl_source *source, const sl_haul *haul, int64_t row, sl_status *st);
/* That, and marks the row as bad instead of failing. */
sl_code sl_source_spoil(const sl_source *source, sl_haul *haul, int64_t row, sl_status *st);

sl_text sl_type_text(const sl_tensor *type); /* "float32 [any, 384]" */
/* Whether an input can take values of that type and shape from it. */
sl_code sl_source_check_type(const sl_source *source, const sl_input_type *wanted,
                             const sl_tensor *held, sl_status *st);
