#include "engine/parallel.h"

#include <omp.h>
#include <stdatomic.h>

#include "engine/status.h"

/* Starting and joining a team costs a microsecond or two, and so do the cache lines that move. */
static const double least_shared_ns = 6000, least_chunk_ns = 1000;

void sl_parallel(int threads, int64_t count, double item_ns, sl_task *task, void *context) {
    if (count <= 0) return;
    if (threads <= 1 || count == 1 || (double)count * item_ns < least_shared_ns) {
        task(context, 0, count, 0);
        return;
    }
    int64_t least = (int64_t)(least_chunk_ns / item_ns) + 1;
    _Atomic int64_t next = 0;
    /* Always the whole team: libgomp ends the threads that a smaller one leaves out. */
#pragma omp parallel num_threads(threads)
    for (int64_t first = atomic_load(&next); first < count;) {
        int64_t share = (count - first) / (2 * (int64_t)threads);
        int64_t end = SL_MIN(count, first + SL_MAX(share, least));
        if (!atomic_compare_exchange_weak(&next, &first, end)) continue;
        task(context, first, end, omp_get_thread_num());
        first = atomic_load(&next);
    }
}

void sl_parallel_each(int threads, sl_task *task, void *context) {
#pragma omp parallel num_threads(threads)
    task(context, omp_get_thread_num(), omp_get_thread_num() + 1, omp_get_thread_num());
}
