#include "tests/proofs/stand_ins.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "engine/parallel.h"
#include "engine/thread.h"
#include "scheduler/placement.h"
#include "tests/proofs/explorer.h"

static struct {
    _Atomic int64_t now_ns;
    bool readable;
    int sleepers;
} * kernel;

void stand_ins_init(void) {
    kernel = sl_calloc(1, sizeof *kernel);
    atomic_init(&kernel->now_ns, 1);
}

int64_t sl_now_ns(void) { return atomic_load(&kernel->now_ns); }
void stand_ins_pass_time(int64_t ns) { atomic_fetch_add(&kernel->now_ns, ns); }

int sl_thread_start(pthread_t *out_thread, void *(*run)(void *context), void *context) {
    static const char *const names[] = {"worker 0", "worker 1", "worker 2"};
    static size_t started;
    *out_thread = (pthread_t)explore_spawn(names[started++], run, context);
    return 0;
}

static bool has_ended(const void *thread) { return explore_has_ended((int)*(pthread_t *)thread); }

int pthread_join(pthread_t thread, void **out_result) {
    (void)out_result;
    explore_await(__func__, has_ended, &thread);
    return 0;
}

/* A semaphore holds one post at most. More would only wake a worker to find that it should sleep,
 * and workers that spin could add them without end. */
int sem_init(sem_t *semaphore, int shared, unsigned posts) {
    (void)shared;
    *(bool *)semaphore = posts;
    return 0;
}

int sem_post(sem_t *semaphore) {
    explore_await(__func__, NULL, NULL);
    *(bool *)semaphore = true;
    return 0;
}

typedef struct {
    const bool *posted;
    int64_t until_ns;
} sleeper;

static bool may_wake(const void *context) {
    const sleeper *self = context;
    return *self->posted || sl_now_ns() >= self->until_ns;
}

static int sleep_on(sem_t *semaphore, int64_t until_ns) {
    kernel->sleepers++;
    explore_await(__func__, may_wake, &(sleeper){(bool *)semaphore, until_ns});
    kernel->sleepers--;
    *(bool *)semaphore = false;
    return 0;
}

int stand_ins_sleepers(void) { return kernel->sleepers; }

int sem_wait(sem_t *semaphore) { return sleep_on(semaphore, INT64_MAX); }

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *until) {
    (void)clock;
    return sleep_on(semaphore, until->tv_sec * 1000000000 + until->tv_nsec);
}

int eventfd_write(int fd, eventfd_t value) {
    (void)fd, (void)value;
    explore_await(__func__, NULL, NULL);
    kernel->readable = true;
    return 0;
}

int eventfd_read(int fd, eventfd_t *out_value) {
    (void)fd;
    explore_await(__func__, NULL, NULL);
    *out_value = kernel->readable;
    kernel->readable = false;
    return 0;
}

bool stand_ins_readable(void) { return kernel->readable; }

int uv_poll_init(uv_loop_t *loop, uv_poll_t *handle, int fd) {
    (void)loop, (void)handle, (void)fd;
    return 0;
}

int uv_poll_start(uv_poll_t *handle, int events, uv_poll_cb callback) {
    (void)events;
    handle->poll_cb = callback;
    return 0;
}

int sched_yield(void) { return 0; }

int pthread_setname_np(pthread_t thread, const char *name) {
    (void)thread, (void)name;
    return 0;
}

void sl_parallel_each(int threads, sl_task *task, void *context) {
    (void)threads, (void)task, (void)context;
}

void sl_machine_pin(const sl_machine *machine, int worker) { (void)machine, (void)worker; }

sl_code sl_machine_place(const sl_machine *machine, const sl_stage *stage,
                         sl_placement *out_placement, sl_status *st) {
    (void)machine, (void)st;
    *out_placement = (sl_placement){stage->settings.replicas};
    return SL_OK;
}

sl_demand sl_demand_guess(const sl_plan *plan, const sl_stage *stage, int replicas) {
    (void)plan, (void)stage, (void)replicas;
    return (sl_demand){0};
}
