#include "io/stats/process.h"

#include <time.h>
#include <uv.h>

static double start_s, monotonic_start_s;

static double seconds_on(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((constructor)) static void note_start(void) {
    start_s = seconds_on(CLOCK_REALTIME);
    monotonic_start_s = seconds_on(CLOCK_MONOTONIC);
}

sl_process_usage sl_process_measure(void) {
    sl_process_usage usage = {start_s, seconds_on(CLOCK_MONOTONIC) - monotonic_start_s,
                              seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
    if (uv_resident_set_memory(&usage.resident_bytes) != 0) usage.resident_bytes = 0;
    return usage;
}

int64_t sl_thread_cpu_ns(void) { return (int64_t)(seconds_on(CLOCK_THREAD_CPUTIME_ID) * 1e9); }
