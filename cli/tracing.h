/* --trace: a record of a command's batches, written when the command ends. */
#pragma once

#include "cli/command.h"

/* Both return the exit status, and do nothing without --trace. The first finds out whether the file
 * can be written. The second is due even if that failed, once the scheduler is gone; it takes the
 * status so far. */
int sl_cli_begin_trace(sl_invocation *call);
int sl_cli_end_trace(const sl_invocation *call, int exit_status);
