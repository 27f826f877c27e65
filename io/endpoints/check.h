/* What can be known of sources and sinks before they run. */
#pragma once

#include "engine/plan.h"

/* Adds what would keep those of these plans from running together. It reads the headers of regular
 * files, and neither opens a pipe nor writes anything. */
void sl_endpoints_check(sl_plan *const plans[], size_t count, sl_problems *problems);

/* Whether the running sources and sinks of `current` can go on with `next`. */
sl_code sl_endpoints_check_reload(const sl_plan *current, const sl_plan *next, sl_status *st);
