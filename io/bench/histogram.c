#include "io/bench/histogram.h"

#include <math.h>

#include "engine/status.h"

enum { STEPS = 1 << SL_HISTOGRAM_BITS };

void sl_histogram_add(sl_histogram *histogram, int64_t value) {
    uint64_t size = (uint64_t)SL_MAX(value, 0);
    int shift = 63 - SL_HISTOGRAM_BITS - __builtin_clzll(size | STEPS);
    histogram->buckets[(uint64_t)shift * STEPS + (size >> shift)]++;
    histogram->count++;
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
