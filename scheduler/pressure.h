/* Tells which requests with a deadline a pipeline should refuse, because they would wait too long.
 *
 * A queue that is longer than the deadlines wastes all its work on requests that expire while they
 * run. Nothing is refused until one has expired, so a guess never harms a pipeline that copes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed at first. */
typedef struct {
    int64_t alert_until_ns;
    int64_t busy_since_ns;    /* 0 while no request is open */
    int64_t busy_ns, answers; /* since the rate was last measured */
    double answers_per_ns;    /* of busy time */
} sl_pressure;

/* Called as the first request opens, and as the last one closes. */
void sl_pressure_set_busy(sl_pressure *pressure, bool busy);
void sl_pressure_note_expiry(sl_pressure *pressure, int64_t now_ns);
/* Whether to refuse a request that would wait behind `ahead` others. */
bool sl_pressure_refuses(sl_pressure *pressure, int64_t ahead, int64_t timeout_ns, int64_t now_ns);
