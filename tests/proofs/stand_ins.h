/* What explored code has in place of the system: threads, semaphores, an eventfd and a clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

/* After explore_init. */
void stand_ins_init(void);
/* The clock stands still but for this. */
void stand_ins_pass_time(int64_t ns);
/* How many threads wait on a semaphore. */
int stand_ins_sleepers(void);
/* Whether libuv would call the eventfd's handle. */
bool stand_ins_readable(void);
