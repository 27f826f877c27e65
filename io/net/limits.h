/* What one message or body may hold. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t max_bytes;
    int64_t max_values;  /* lists, maps and keys count as values too; a bin is one */
    int64_t max_nesting; /* at most SL_MAX_NESTING */
    int64_t max_axes;    /* at most SL_MAX_RANK; the decoder checks it */
} sl_message_limits;
