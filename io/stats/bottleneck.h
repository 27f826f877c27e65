/* What has lately held a pipeline back.
 *
 * A full ring does not tell which stage is slow: rings fill before all upstream of it too, and
 * where stages share cores, only before the first. So a stage is judged by how much it uses of what
 * it could have. */
#pragma once

#include "io/stats/history.h"

typedef enum { SL_LIMIT_CORES, SL_LIMIT_STREAMS, SL_LIMIT_RATE } sl_limit;

typedef struct {
    double use;     /* from 0 to 1, of the limit that it is nearest to */
    sl_limit limit; /* that one */
    int width;      /* how many cores or streams it can use at once */
    double cores;   /* that it keeps busy */
} sl_stage_use;

typedef struct {
    const char *kind; /* "idle", "headroom", "stage" or "loop" */
    int stage;        /* the one that limits it or is nearest to that, or -1 */
    char sentence[400];
} sl_bottleneck;

sl_stage_use sl_stage_use_of(const sl_history *history, size_t pipeline, size_t stage);
void sl_find_bottleneck(const sl_history *history, size_t pipeline, sl_bottleneck *out_bottleneck);
