/* Adding a last column to a CSV file that is being written. */
#pragma once

#include "engine/dtype.h"

/* Rewrites a regular file in place, in bounded memory. It holds a header of `header_bytes` and a
 * line break, and then `rows` records that end in LF. The header gets `title`, which begins with
 * its comma, and each record an empty cell. The descriptor is left at the end. */
sl_code sl_csv_widen(int fd, const char *name, size_t header_bytes, sl_string title, int64_t rows,
                     sl_status *st);
