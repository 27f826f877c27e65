/* usage: plain READ_BYTES WRITE_BYTES SECONDS
 * Prints the median microseconds that the C library takes to read and write that much memory, on
 * OpenMP's default team: what an operator with such operands would take if it computed nothing. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/peak.h"
#include "engine/alloc.h"
#include "engine/status.h"

enum { MOST_PASSES = 1 << 16, WARM_PASSES = 3 };

/* Copies as much as is both read and written; then only reads, or only writes, the rest. */
static void pass(char *to, const char *from, size_t read, size_t written) {
    size_t both = SL_MIN(read, written);
    memcpy(to, from, both);
    memset(to + both, 1, written - both);
    if (memchr(from + both, 0, read - both)) abort();
}

static double median_us(char *to, const char *from, size_t read, size_t written, double seconds) {
    static double taken[MOST_PASSES];
    size_t passes = 0;
    for (double end = omp_get_wtime() + seconds;
         passes <= WARM_PASSES || (passes < MOST_PASSES && omp_get_wtime() < end); passes++) {
        double start = omp_get_wtime();
#pragma omp parallel
        {
            size_t thread = omp_get_thread_num(), team = omp_get_num_threads();
            pass(to + written / team * thread, from + read / team * thread, read / team,
                 written / team);
        }
        taken[passes] = omp_get_wtime() - start;
    }
    return sl_median(taken + WARM_PASSES, passes - WARM_PASSES) * 1e6;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: plain READ_BYTES WRITE_BYTES SECONDS\n", stderr);
        return 2;
    }
    size_t read = strtoull(argv[1], NULL, 10), written = strtoull(argv[2], NULL, 10);
    char *from = sl_alloc(read), *to = sl_alloc(written);
    bool ready = from && to;
    if (ready) {
        memset(from, 1, read);
        printf("%.3f\n", median_us(to, from, read, written, strtod(argv[3], NULL)));
    } else {
        fputs("plain: out of memory\n", stderr);
    }
    sl_free(from);
    sl_free(to);
    return !ready;
}
