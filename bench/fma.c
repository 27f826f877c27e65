/* Prints the float32 FMA limit in GFLOP/s, summed over the cores of the affinity mask. */
#include <omp.h>
#include <sched.h>
#include <stdio.h>

#include "bench/peak.h"

/* The cores take the test together, since they may share a clock budget or execution units. Each
 * runs for the whole time and reports its median, which is how it does beside the others. */
int main(void) {
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) != 0) {
        perror("sched_getaffinity");
        return 1;
    }
    int cores[CPU_SETSIZE], count = 0;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &mask)) cores[count++] = core;
    double total = 0;
#pragma omp parallel num_threads(count) reduction(+ : total)
    {
        cpu_set_t own;
        CPU_ZERO(&own);
        CPU_SET(cores[omp_get_thread_num()], &own);
        if (sched_setaffinity(0, sizeof own, &own) != 0) perror("sched_setaffinity");
#pragma omp barrier
        total += sl_peak_gflops(1000);
    }
    printf("%.1f\n", total);
    return 0;
}
