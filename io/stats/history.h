/* A server's last five minutes, sampled once a second. For the loop's thread. */
#pragma once

#include <uv.h>

#include "engine/service.h"

enum { SL_HISTORY_SAMPLES = 300, SL_RECENT_SAMPLES = 3 };

typedef enum {
    SL_SERIES_REQUESTS, /* these three are per second */
    SL_SERIES_ROWS,
    SL_SERIES_TOKENS,
    SL_SERIES_BATCH_ROWS, /* of the stage that took the most time. These five are NaN when idle */
    SL_SERIES_P50_WAITING_US,
    SL_SERIES_P50_COMPUTING_US,
    SL_SERIES_P99_WAITING_US,
    SL_SERIES_P99_COMPUTING_US,
    SL_SERIES_IN_FLIGHT, /* these two are of the moment */
    SL_SERIES_WAITING,
    SL_SERIES_ERRORS, /* per second; one for each code on the wire */
    SL_SERIES_END = SL_SERIES_ERRORS + SL_WIRE_CODES,
} sl_series;

/* What a stage did over some time. */
typedef struct {
    double elapsed_ns, busy_ns, device_ns, rows;
    int backlogs; /* samples that found its ring at least half full */
} sl_stage_effort;

typedef struct {
    sl_stage_work work; /* at the last sample */
    sl_stage_effort recent[SL_RECENT_SAMPLES];
} sl_stage_history;

typedef struct {
    sl_counters counters;     /* at the last sample */
    sl_stage_history *stages; /* of the plan at that time; NULL if memory ran out */
    float samples[SL_HISTORY_SAMPLES][SL_SERIES_END];
} sl_pipeline_history;

typedef struct {
    int64_t busy_ns; /* at the last sample */
    float use[SL_HISTORY_SAMPLES];
} sl_thread_history;

/* Sample number n, counted from 0, lies at n % SL_HISTORY_SAMPLES. */
typedef struct sl_history {
    sl_service *service;
    uv_timer_t timer;
    uint64_t taken;
    int64_t taken_ns;
    int64_t uptime_ms[SL_HISTORY_SAMPLES], resident_bytes[SL_HISTORY_SAMPLES];
    sl_pipeline_history *pipelines;
    sl_thread_history *threads; /* the workers, then the loop */
} sl_history;

/* Starts sampling, without keeping the loop alive. It empties the service's latency windows. NULL
 * without memory. */
sl_history *sl_history_create(sl_service *service);
/* Its memory is freed when the loop next runs. Accepts NULL. */
void sl_history_destroy(sl_history *history);

/* Over the recent samples: the mean, the least, or the newest value that is not NaN. */
double sl_history_mean(const sl_history *history, size_t pipeline, int series);
double sl_history_least(const sl_history *history, size_t pipeline, int series);
double sl_history_newest(const sl_history *history, size_t pipeline, int series);
double sl_history_thread_use(const sl_history *history, int thread);
/* Likewise, for a stage of the current plan; all 0 until that has been sampled. */
sl_stage_effort sl_history_effort(const sl_history *history, size_t pipeline, size_t stage);
