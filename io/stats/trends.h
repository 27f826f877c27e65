/* The history as JSON. Each gives a new reference, or NULL without memory. */
#pragma once

#include "io/stats/stats.h"

/* The last few seconds of each pipeline, and what holds it back. */
json_t *sl_describe_recent(const sl_stats *stats);
/* The samples that were taken after that uptime, as columns. */
json_t *sl_describe_history(const sl_stats *stats, double since_s);
