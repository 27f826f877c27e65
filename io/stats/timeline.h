/* A trace as a file in Chrome's Trace Event format, which Perfetto opens. */
#pragma once

#include "engine/trace.h"
#include "io/files/draft.h"

/* Refuses to replace a file that holds anything but a trace, since that may be an input, a model or
 * an output. Close the draft after a failure too. */
sl_code sl_timeline_open(sl_draft *draft, const char *path, sl_status *st);
/* Writes and commits it. */
sl_code sl_timeline_write(sl_draft *draft, const sl_trace *trace, sl_status *st);
