/* A bar on standard error that shows how far a run has come. There is one at a time. */
#pragma once

#include "engine/status.h"

/* Does nothing unless standard error is a terminal that takes the log as text, at the level info.
 * Until the end, lines of the log appear above the bar. */
void sl_progress_begin(void);
/* `expected_rows` is 0 if nothing tells. It redraws at most ten times a second. */
void sl_progress_show(int64_t rows, int64_t bad_rows, int64_t expected_rows);
/* Takes the bar away. */
void sl_progress_end(void);
