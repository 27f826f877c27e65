/* The histograms, with the few buckets that both reports show. */
#pragma once

#include "engine/counters.h"
#include "engine/histogram.h"

enum { SL_MOST_BUCKETS = 24 };

typedef struct {
    size_t size;
    int64_t bounds[SL_MOST_BUCKETS];
    uint64_t up_to[SL_MOST_BUCKETS]; /* how many values are at most each bound */
    uint64_t count;
    double sum;
} sl_buckets;

sl_buckets sl_latency_buckets(const sl_histogram *latency_ns);
sl_buckets sl_batch_buckets(const sl_stage_work *work); /* of rows */
