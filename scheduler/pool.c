/* Workers form crews of neighbouring cores. A crew's first worker is woken first, and when nothing
 * else waits it borrows the cores of the others for an OpenMP team. A team is the whole crew or
 * nobody, and has one leader, because libgomp keeps a set of threads for each caller and rebuilds
 * it whenever its size changes. */
#include "scheduler/pool.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "engine/thread.h"

enum { SPIN_NS = 30000, WAITING_JOBS = 1024 };

/* Whoever changes a state to RUNNING has woken that worker. Going idle and looking for work once
 * more, like adding work and looking for an idle worker, are sequentially consistent, so at least
 * one side sees the other. */
typedef enum { RUNNING, SPINNING, SLEEPING, BORROWED } worker_state;

/* Immutable. A worker moves on to the newest between batches. */
typedef struct roster {
    struct roster *earlier; /* the loop's: those that workers may still have */
    uint64_t version;
    size_t count;
    sl_station *stations[];
} roster;

typedef struct {
    _Atomic worker_state state;
    sem_t alarm;
    sl_pool *pool;
    int index;
    atomic_int crew; /* its size, for its leader; else 1 */
    atomic_bool takes_jobs;
    int pinned_team;  /* the size of the team that it last pinned */
    int64_t clock_ns; /* when its last batch ended, if it has done nothing else since; or 0 */
    const roster *roster;
    _Atomic uint64_t version;          /* that roster's, for the loop */
    size_t cursors[SL_ROLE_FIRST + 1]; /* in each role, the station that it looks at first */
    pthread_t thread;
    sl_meter busy; /* its leader's to write while it is borrowed; ends with a gap */
} worker;

struct sl_pool {
    sl_pool_settings settings;
    _Atomic(roster *) roster;
    sl_ring *jobs;
    atomic_int job_count;
    atomic_bool stopping;
    int count, started;
    worker workers[];
};

static sl_role role_of(int index, const sl_station *station) {
    return atomic_load(&station->duty->seats[index].role);
}

static bool serves(int index, const sl_station *station) {
    return role_of(index, station) != SL_ROLE_NONE;
}

static bool sees_job(const worker *self) {
    return atomic_load(&self->pool->job_count) > 0 && atomic_load(&self->takes_jobs);
}

static bool change_idle(worker *w, worker_state to, worker_state *out_from) {
    *out_from = atomic_load(&w->state);
    while (*out_from == SPINNING || *out_from == SLEEPING)
        if (atomic_compare_exchange_weak(&w->state, out_from, to)) return true;
    return false;
}

static bool rouse(worker *w) {
    worker_state from;
    if (!change_idle(w, RUNNING, &from)) return false;
    if (from == SLEEPING) sem_post(&w->alarm);
    return true;
}

static void wake_for(sl_pool *pool, const sl_station *station) {
    for (int place = 0; place < pool->count; place++) {
        int index = atomic_load(&station->duty->seats[place].call);
        if (serves(index, station) && rouse(&pool->workers[index])) return;
    }
}

static void wake_for_job(sl_pool *pool) {
    for (worker *w = pool->workers; w < pool->workers + pool->count; w++)
        if (atomic_load(&w->takes_jobs) && rouse(w)) return;
}

void sl_pool_wake(sl_pool *pool, sl_station *station) {
    if (sl_station_ready(station)) wake_for(pool, station);
}

bool sl_pool_offer(sl_pool *pool, sl_job *job) {
    if (!sl_ring_push(pool->jobs, (void *[]){job}, 1)) return false;
    atomic_fetch_add(&pool->job_count, 1);
    wake_for_job(pool);
    return true;
}

/* Finds others for the work that this worker will not do next; true if there was any. */
static bool delegate(const worker *self, bool busy) {
    sl_pool *pool = self->pool;
    bool any = sees_job(self);
    if (atomic_load(&pool->job_count) > 0 && (busy || !any)) wake_for_job(pool);
    for (size_t i = 0; i < self->roster->count; i++) {
        sl_station *station = self->roster->stations[i];
        if ((!busy && serves(self->index, station)) || !sl_station_ready(station)) continue;
        wake_for(pool, station);
        any |= serves(self->index, station);
    }
    return any;
}

static void give_back(worker *leader, int count) {
    for (int i = 1; i < count; i++) atomic_store(&leader[i].state, SLEEPING);
}

static void pin_member(void *context, int64_t first, int64_t end, int thread) {
    (void)first, (void)end;
    const worker *leader = context;
    sl_machine_pin(leader->pool->settings.machine, leader->index + thread);
}

/* The number of threads that it now has. */
static int borrow(worker *leader, const sl_station *station) {
    const int crew = atomic_load(&leader->crew);
    for (int i = 1; i < crew; i++) {
        worker_state from;
        if (serves(leader->index + i, station) && change_idle(&leader[i], BORROWED, &from))
            continue;
        give_back(leader, i);
        if (i > 1) delegate(leader, true); /* a wake-up may have passed those over */
        return 1;
    }
    /* A team's threads start out on their creator's core. */
    if (crew > 1 && leader->pinned_team != crew) sl_parallel_each(crew, pin_member, leader);
    leader->pinned_team = crew;
    return crew;
}

/* One batch begins when the last one ended, so that each costs one look at the clock. */
static void run_metered(worker *self, sl_replica *replica, int threads) {
    sl_meter *meter = &replica->station->duty->meters[self->index];
    int64_t start_ns = self->clock_ns ? self->clock_ns : sl_now_ns();
    int64_t total_ns = sl_meter_start(meter, start_ns);
    for (int i = 0; i < threads; i++) sl_meter_start(&self[i].busy, start_ns);
    sl_replica_run(replica, threads, start_ns);
    self->clock_ns = sl_now_ns();
    sl_meter_stop(meter, total_ns + (self->clock_ns - start_ns) * threads);
    for (int i = 0; i < threads; i++) sl_meter_stop_at(&self[i].busy, self->clock_ns);
}

static void run_traced(worker *self, sl_replica *replica, int threads) {
    sl_trace_event event = {.start_ns = sl_now_ns(), .track_kind = SL_TRACK_CORE};
    sl_replica_describe(replica, &event);
    run_metered(self, replica, threads);
    event.end_ns = self->clock_ns;
    for (int i = 0; i < threads; i++, event.step = SL_STEP_TEAM) {
        event.track = self->pool->settings.machine->order[self->index + i];
        sl_trace_add(&event);
    }
}

static bool serve(worker *self, sl_station *station, sl_role role) {
    if (role_of(self->index, station) != role || !sl_station_ready(station)) return false;
    sl_replica *replica = sl_station_take(station, self->index);
    if (!replica) return false;
    bool alone = !delegate(self, true);
    bool computes = !station->stage->light && !sl_stage_is_accelerated(station->stage);
    int threads = alone && computes ? borrow(self, station) : 1;
    (station->traced ? run_traced : run_metered)(self, replica, threads);
    give_back(self, threads);
    return true;
}

/* Downstream first, which keeps queues short. A light stage goes before that, so that the stage
 * after it has the most to choose its batches from. */
static bool serve_pipeline(worker *self, sl_station *const stations[], size_t count, sl_role role) {
    bool served = false;
    for (size_t i = 0; i + 1 < count; i++)
        if (stations[i]->stage->light) served |= serve(self, stations[i], role);
    for (size_t i = count; i-- > 0;)
        if (serve(self, stations[i], role)) return true;
    return served;
}

/* Pipelines take turns. */
static bool serve_any(worker *self, sl_role role) {
    size_t *cursor = &self->cursors[role];
    const roster *all = self->roster;
    for (size_t seen = 0; seen < all->count;) {
        sl_station *const *first = all->stations + *cursor;
        size_t count = 1;
        while (first[count - 1]->next) count++;
        *cursor = (*cursor + count) % all->count;
        seen += count;
        if (serve_pipeline(self, first, count, role)) return true;
    }
    return false;
}

static bool do_job(worker *self) {
    sl_pool *pool = self->pool;
    void *item;
    if (!sees_job(self) || !sl_ring_pop(pool->jobs, &item, 1)) return false;
    self->clock_ns = 0;
    atomic_fetch_sub(&pool->job_count, 1);
    delegate(self, true);
    sl_job *job = item;
    sl_meter_start(&self->busy, sl_now_ns());
    job->work(job);
    sl_meter_stop_at(&self->busy, sl_now_ns());
    pool->settings.job_done(pool->settings.context, job);
    return true;
}

/* When the worker next has something to do: 0 for now, INT64_MAX for when it is woken. */
static int64_t due_ns(const worker *self) {
    sl_pool *pool = self->pool;
    if (atomic_load(&pool->stopping) || sees_job(self) ||
        atomic_load(&pool->roster) != self->roster)
        return 0;
    int64_t due = INT64_MAX;
    for (size_t i = 0; i < self->roster->count; i++) {
        sl_station *station = self->roster->stations[i];
        if (!serves(self->index, station)) continue;
        int64_t until_ns = atomic_load(&station->hold_until_ns);
        if (until_ns && until_ns > sl_now_ns()) due = SL_MIN(due, until_ns);
        if (sl_station_ready(station)) return 0;
    }
    return due;
}

static void idle(worker *self) {
    atomic_store(&self->state, SPINNING);
    int64_t due = due_ns(self), spin_end_ns = SL_MIN(due, sl_now_ns() + SPIN_NS);
    /* Yielding lets the loop or a client use this core meanwhile, and lets a thread that was
     * preempted in the middle of a hand-over finish it. */
    do sched_yield();
    while (atomic_load(&self->state) == SPINNING && sl_now_ns() < spin_end_ns);
    worker_state from = SPINNING;
    atomic_compare_exchange_strong(&self->state, &from, SLEEPING);
    while (atomic_load(&self->state) != RUNNING) {
        struct timespec until = {due / 1000000000, due % 1000000000};
        if (due == INT64_MAX) {
            sem_wait(&self->alarm);
        } else if (sl_now_ns() < due) {
            sem_clockwait(&self->alarm, CLOCK_MONOTONIC, &until);
        } else {
            change_idle(self, RUNNING, &from);
            due = INT64_MAX; /* if it is borrowed, its leader looks for work afterwards */
        }
    }
}

static void follow_roster(worker *self) {
    const roster *newest = atomic_load(&self->pool->roster);
    if (newest == self->roster) return;
    self->roster = newest;
    memset(self->cursors, 0, sizeof self->cursors);
    atomic_store(&self->version, newest->version);
}

static void *work(void *context) {
    worker *self = context;
    pthread_setname_np(pthread_self(), "sluice-worker");
    sl_machine_pin(self->pool->settings.machine, self->index);
    while (!atomic_load(&self->pool->stopping)) {
        follow_roster(self);
        bool worked = do_job(self);
        worked |= serve_any(self, SL_ROLE_FIRST) || serve_any(self, SL_ROLE_HELPS);
        if (worked) continue;
        self->clock_ns = 0;
        delegate(self, false);
        idle(self);
    }
    return NULL;
}

bool sl_pool_set_stations(sl_pool *pool, sl_station *const stations[], size_t count) {
    roster *next = sl_alloc(sizeof *next + count * sizeof(sl_station *));
    if (!next) return false;
    next->earlier = atomic_load(&pool->roster);
    next->version = next->earlier ? next->earlier->version + 1 : 0;
    next->count = count;
    for (size_t i = 0; i < count; i++) next->stations[i] = stations[i];
    atomic_store(&pool->roster, next);
    return true;
}

void sl_pool_organise(sl_pool *pool, const int leaders[], const sl_cores *for_jobs) {
    for (int i = 0; i < pool->count; i++) {
        int crew = 1;
        while (i + crew < pool->count && leaders[i + crew] == i) crew++;
        atomic_store(&pool->workers[i].crew, crew);
        atomic_store(&pool->workers[i].takes_jobs, sl_cores_has(for_jobs, i));
    }
    if (atomic_load(&pool->job_count) > 0) wake_for_job(pool);
}

int64_t sl_pool_busy_ns(const sl_pool *pool, int index) {
    return sl_meter_read(&pool->workers[index].busy, sl_now_ns());
}

static void free_rosters(roster *newest) {
    for (roster *earlier; newest; newest = earlier) {
        earlier = newest->earlier;
        sl_free(newest);
    }
}

bool sl_pool_settled(sl_pool *pool) {
    roster *newest = atomic_load(&pool->roster);
    bool settled = true;
    for (int i = 0; i < pool->count; i++) {
        if (atomic_load(&pool->workers[i].version) == newest->version) continue;
        rouse(&pool->workers[i]);
        settled = false;
    }
    if (!settled) return false;
    free_rosters(newest->earlier);
    newest->earlier = NULL;
    return true;
}

static int start_workers(sl_pool *pool) {
    for (; pool->started < pool->count; pool->started++) {
        worker *next = &pool->workers[pool->started];
        int error = sl_thread_start(&next->thread, work, next);
        if (error) return error;
    }
    return 0;
}

sl_code sl_pool_create(const sl_pool_settings *settings, sl_pool **out_pool, sl_status *st) {
    int count = settings->machine->workers;
    sl_pool *pool = sl_calloc(1, sizeof *pool + (size_t)count * sizeof(worker));
    if (!pool) return sl_no_memory(st);
    pool->settings = *settings;
    pool->count = count;
    for (int i = 0; i < count; i++) {
        worker *w = &pool->workers[i];
        w->pool = pool;
        w->index = i;
        atomic_init(&w->crew, 1);
        sem_init(&w->alarm, 0, 0);
    }
    pool->jobs = sl_ring_create(WAITING_JOBS);
    int error = pool->jobs && sl_pool_set_stations(pool, NULL, 0) ? start_workers(pool) : ENOMEM;
    if (error) {
        sl_pool_destroy(pool);
        return sl_fail(st, SL_IO, "cannot start %d workers: %s", count, strerror(error));
    }
    *out_pool = pool;
    return SL_OK;
}

void sl_pool_destroy(sl_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    /* In order, so that a leader has given its crew back before they are woken. */
    for (int i = 0; i < pool->started; i++) {
        rouse(&pool->workers[i]);
        pthread_join(pool->workers[i].thread, NULL);
    }
    for (int i = 0; i < pool->count; i++) sem_destroy(&pool->workers[i].alarm);
    free_rosters(atomic_load(&pool->roster));
    sl_ring_destroy(pool->jobs);
    sl_free(pool);
}
