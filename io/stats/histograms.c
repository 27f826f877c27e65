#include "io/stats/histograms.h"

static const int64_t latency_bounds_us[] = {
    10,    25,     50,     100,    250,     500,     1000,    2500,     5000,     10000,   25000,
    50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 25000000, 50000000};

_Static_assert(SL_COUNT_OF(latency_bounds_us) <= SL_MOST_BUCKETS &&
                   SL_BATCH_CLASSES - 1 <= SL_MOST_BUCKETS,
               "each bound has a place");

sl_buckets sl_latency_buckets(const sl_histogram *latency_ns) {
    sl_buckets buckets = {SL_COUNT_OF(latency_bounds_us), .count = latency_ns->count,
                          .sum = latency_ns->sum};
    for (size_t i = 0; i < buckets.size; i++) {
        buckets.bounds[i] = latency_bounds_us[i] * 1000;
        buckets.up_to[i] = sl_histogram_count_up_to(latency_ns, buckets.bounds[i]);
    }
    return buckets;
}

sl_buckets sl_batch_buckets(const sl_stage_work *work) {
    sl_buckets buckets = {SL_BATCH_CLASSES - 1, .sum = (double)work->rows};
    for (size_t k = 0; k < buckets.size; k++) {
        buckets.bounds[k] = INT64_C(1) << k;
        buckets.up_to[k] = buckets.count += work->batches[k];
    }
    buckets.count += work->batches[buckets.size];
    return buckets;
}
