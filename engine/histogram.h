/* A histogram of durations in fixed memory, with buckets less than 1% wide. */
#pragma once

#include <stdint.h>

enum { SL_HISTOGRAM_BITS = 7 }; /* each doubling has 2 to the power of this many buckets */

enum { SL_HISTOGRAM_BUCKETS = (64 - SL_HISTOGRAM_BITS) << SL_HISTOGRAM_BITS };

/* A zeroed one is empty. */
typedef struct {
    uint64_t buckets[SL_HISTOGRAM_BUCKETS];
    uint64_t count;
    int64_t max;
    double sum;
} sl_histogram;

void sl_histogram_add(sl_histogram *histogram, int64_t value); /* a negative one counts as 0 */
/* The least value that this share of all, from 0 to 1, does not exceed; rounded up to its bucket's
 * end, but never past the maximum. 0 if there are none. */
int64_t sl_histogram_quantile(const sl_histogram *histogram, double share);
/* How many values are at most `bound`, from 0 up; less those in a bucket that ends beyond it. */
uint64_t sl_histogram_count_up_to(const sl_histogram *histogram, int64_t bound);

/* Latencies, and how much of them was computing. A zeroed one is empty. */
typedef struct {
    sl_histogram total_ns;
    double computing_ns[SL_HISTOGRAM_BUCKETS]; /* the sum in each of its buckets */
} sl_latency_window;

typedef struct {
    double waiting_ns, computing_ns;
} sl_latency_split;

/* computing_ns is from 0 to total_ns. */
void sl_latency_window_add(sl_latency_window *window, int64_t total_ns, int64_t computing_ns);
/* A quantile, divided as the requests that took that long spent it. NaN if there are none. */
sl_latency_split sl_latency_window_quantile(const sl_latency_window *window, double share);
void sl_latency_window_empty(sl_latency_window *window);
