/* Spreading a loop over an OpenMP team. All our parallel regions start here. */
#pragma once

#include <stdint.h>

/* Does items first..end-1. `thread` is below the team's size, for indexing scratch. */
typedef void sl_task(void *context, int64_t first, int64_t end, int thread);

/* Does items 0..count-1, each exactly once. item_ns is a rough guess of one item's time: work too
 * small to repay waking a team stays on the caller, and the rest is handed out in shrinking chunks,
 * so that a thread that lost its core holds up little. */
void sl_parallel(int threads, int64_t count, double item_ns, sl_task *task, void *context);

/* Calls the task once on every thread of the team, with first == thread. */
void sl_parallel_each(int threads, sl_task *task, void *context);
