/* The part of `explain` that says which kernel multiplies run-time matrices, and why. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "engine/plan.h"

/* Times the plan's products on this thread, within a second in all, and adds them as `tuning`.
 * False if memory ran out. */
bool sl_report_add_tuning(json_t *report, const sl_plan *plan);
void sl_report_write_tuning(const json_t *report, FILE *out);
