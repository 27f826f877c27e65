/* The server's samples, kept across reports that each bring only the latest. */
#pragma once

#include <jansson.h>

/* Puts the samples of `kept`, which may be NULL, before those of `fresh`, up to five minutes in
 * all. A column that `fresh` lacks is left out, so columns line up at their ends. Each pipeline
 * also gets the sums `p50_us`, `p99_us` and `all_errors_per_s`. */
void sl_history_continue(json_t *fresh, const json_t *kept);
