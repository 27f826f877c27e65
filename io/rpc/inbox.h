/* Turns what a socket reads into whole messages, storing only those that span reads. */
#pragma once

#include "engine/dtype.h"
#include "io/net/bytes.h"
#include "io/rpc/scan.h"

enum { SL_READ_BYTES = 64 << 10 }; /* the most to ask of a socket at once */

typedef struct {
    sl_scanner scanner;
    sl_bytes stored; /* the current message so far; a refused one is not kept */
} sl_rpc_inbox;

/* As sl_scan, taking what it scans off the front of *input. A message that cannot be stored is
 * refused. *out_message lies in the input if `stored` is empty; otherwise it is `stored`, which
 * the caller must clear, or take over, before the next call. */
sl_scan_event sl_rpc_inbox_take(sl_rpc_inbox *inbox, sl_string *input, sl_string *out_message,
                                sl_status *st);
