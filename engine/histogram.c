#include "engine/histogram.h"

#include <math.h>
#include <string.h>

#include "engine/status.h"

enum { STEPS = 1 << SL_HISTOGRAM_BITS };

static uint64_t bucket_of(uint64_t size) {
    int shift = 63 - SL_HISTOGRAM_BITS - __builtin_clzll(size | STEPS);
    return (uint64_t)shift * STEPS + (size >> shift);
}

void sl_histogram_add(sl_histogram *histogram, int64_t value) {
    value = SL_MAX(value, 0);
    histogram->buckets[bucket_of((uint64_t)value)]++;
    histogram->count++;
    histogram->sum += (double)value;
    histogram->max = SL_MAX(histogram->max, value);
}

int64_t sl_histogram_quantile(const sl_histogram *histogram, double share) {
    uint64_t wanted = (uint64_t)fmax(ceil(share * (double)histogram->count), 1), seen = 0;
    for (uint64_t bucket = 0; bucket < SL_COUNT_OF(histogram->buckets); bucket++) {
        seen += histogram->buckets[bucket];
        if (seen < wanted) continue;
        uint64_t shift = SL_MAX(bucket / STEPS, 1) - 1;
        int64_t end = (int64_t)(((bucket - shift * STEPS + 1) << shift) - 1);
        return SL_MIN(end, histogram->max);
    }
    return histogram->max;
}

uint64_t sl_histogram_count_up_to(const sl_histogram *histogram, int64_t bound) {
    uint64_t count = 0, end = bucket_of((uint64_t)bound + 1);
    for (uint64_t bucket = 0; bucket < end; bucket++) count += histogram->buckets[bucket];
    return count;
}

void sl_latency_window_add(sl_latency_window *window, int64_t total_ns, int64_t computing_ns) {
    sl_histogram_add(&window->total_ns, total_ns);
    window->computing_ns[bucket_of((uint64_t)total_ns)] += (double)computing_ns;
}

sl_latency_split sl_latency_window_quantile(const sl_latency_window *window, double share) {
    if (window->total_ns.count == 0) return (sl_latency_split){NAN, NAN};
    int64_t total_ns = sl_histogram_quantile(&window->total_ns, share);
    uint64_t bucket = bucket_of((uint64_t)total_ns);
    double computing_ns = window->computing_ns[bucket] / (double)window->total_ns.buckets[bucket];
    return (sl_latency_split){fmax((double)total_ns - computing_ns, 0), computing_ns};
}

void sl_latency_window_empty(sl_latency_window *window) {
    sl_histogram *total = &window->total_ns;
    size_t used = bucket_of((uint64_t)total->max) + 1;
    memset(total->buckets, 0, used * sizeof *total->buckets);
    memset(window->computing_ns, 0, used * sizeof *window->computing_ns);
    total->count = 0;
    total->max = 0;
    total->sum = 0;
}
