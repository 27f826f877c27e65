/* A histogram of durations in fixed memory, with buckets less than 1% wide. */
#pragma once

#include <stdint.h>

enum { SL_HISTOGRAM_BITS = 7 }; /* each doubling has 2 to the power of this many buckets */

/* A zeroed one is empty. */
typedef struct {
    uint64_t buckets[(64 - SL_HISTOGRAM_BITS) << SL_HISTOGRAM_BITS];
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
