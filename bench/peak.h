/* The CPU's float32 arithmetic limit, measured. */
#pragma once

#include <stddef.h>

/* GFLOP/s of the calling thread on nothing but FMAs, in the instruction set that the kernels use:
 * the median of `runs` runs, at most 1000, of under a millisecond each. */
double sl_peak_gflops(size_t runs);

/* Sorts the values, of which there is at least one. */
double sl_median(double values[], size_t count);
