/* Joins admission, lanes and the pool to a libuv loop. */
#include "scheduler/scheduler.h"

#include <omp.h>
#include <time.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "scheduler/lineup.h"
#include "scheduler/work.h"

enum { DEFAULT_MAX_REQUESTS = 16384, DEFAULT_TEAM = 8, DEFAULT_MAX_STREAMS = 65536 };
enum { BALANCE_EVERY_MS = 250 };
enum { RETIRE_EVERY_MS = 20 }; /* nobody tells us when they let go of a plan */
enum { RESTS_PER_TIMEOUT = 100, MOST_REST_NS = 2000000 };
static const int64_t default_stream_idle_ns = INT64_C(300000000000);

struct sl_scheduler {
    sl_service service;
    sl_machine machine;
    sl_admission admission;
    sl_inbox inbox;
    sl_balancer balancer;
    sl_lineup lineup;
    sl_job disposal;
    sl_lanes disposing; /* that job's */
    bool disposal_open;

    sl_job *backlog, **backlog_end; /* jobs that the pool had no room for */
    size_t open_jobs;

    /* Lanes are fed before and after the loop polls, so that what arrived together runs together.
     */
    uv_prepare_t feeder;
    uv_check_t late_feeder;
    int64_t rested_ns; /* when the loop's last rest ended */
    uv_timer_t deadline_timer, drain_timer, retire_timer, balance_timer;
    int64_t next_deadline_ns;
    int open_handles;

    void (*drained)(void *context, size_t cut_off);
    void *drained_context;
    size_t cut_off;
};

static sl_scheduler *owner_of(sl_service *service) {
    return SL_CONTAINER_OF(service, sl_scheduler, service);
}

static uint64_t whole_ms(int64_t ns) { return ns <= 0 ? 0 : (uint64_t)(ns - 1) / 1000000 + 1; }

static void offer_jobs(sl_scheduler *self) {
    while (self->backlog) {
        sl_job *job = self->backlog, *next = job->next;
        if (!sl_pool_offer(self->inbox.pool, job)) return;
        self->backlog = next;
    }
    self->backlog_end = &self->backlog;
}

static void job_done(void *context, sl_job *job) {
    sl_inbox *inbox = context;
    job->next = atomic_load(&inbox->jobs);
    while (!atomic_compare_exchange_weak(&inbox->jobs, &job->next, job)) continue;
    sl_bell_ring(&inbox->bell);
}

static void empty_inbox(sl_scheduler *self) {
    sl_flight *oldest = NULL;
    for (sl_flight *flight = atomic_exchange(&self->inbox.landed, NULL), *older; flight;
         flight = older) {
        older = flight->next_landed;
        flight->next_landed = oldest;
        oldest = flight;
    }
    int64_t now_ns = oldest ? sl_now_ns() : 0; /* one look at the clock serves them all */
    for (sl_flight *newer; oldest; oldest = newer) {
        newer = oldest->next_landed;
        sl_admission_land(&self->admission, oldest, now_ns);
    }
    for (sl_job *job = atomic_exchange(&self->inbox.jobs, NULL), *next; job; job = next) {
        next = job->next;
        self->open_jobs--;
        job->done(job);
    }
    offer_jobs(self);
    sl_admission_tidy(&self->admission);
}

static bool is_busy(const sl_scheduler *self) {
    return self->open_jobs || !TAILQ_EMPTY(&self->admission.open);
}

static void on_bell(sl_bell *bell) {
    sl_scheduler *self = bell->handle.data;
    empty_inbox(self);
    if (self->drained && self->admission.unanswered == 0) {
        void (*drained)(void *, size_t) = self->drained;
        self->drained = NULL;
        uv_timer_stop(&self->drain_timer);
        drained(self->drained_context, self->cut_off);
    }
    if (!is_busy(self)) uv_unref((uv_handle_t *)&bell->handle);
}

static void on_deadline(uv_timer_t *timer);

static void watch_deadline(sl_scheduler *self, int64_t deadline_ns) {
    if (!deadline_ns || (self->next_deadline_ns && self->next_deadline_ns <= deadline_ns)) return;
    self->next_deadline_ns = deadline_ns;
    uv_update_time(self->service.loop);
    uv_timer_start(&self->deadline_timer, on_deadline,
                   SL_MAX(whole_ms(deadline_ns - sl_now_ns()), 1), 0);
}

static void on_deadline(uv_timer_t *timer) {
    sl_scheduler *self = timer->data;
    self->next_deadline_ns = 0;
    sl_admission_expire(&self->admission, sl_now_ns());
    sl_bell_ring(&self->inbox.bell);
}

/* What arrived in this turn and runs on the loop is answered in this turn too. */
static void after_poll(uv_check_t *late_feeder) {
    sl_scheduler *self = late_feeder->data;
    sl_bell *bell = &self->inbox.bell;
    sl_bell_hold(bell);
    SL_EACH (lane, self->lineup.lanes) sl_lane_feed(*lane);
    if (!sl_bell_let_go(bell)) return;
    on_bell(bell);
    SL_EACH (lane, self->lineup.lanes) {
        if (!sl_lane_is_fed(*lane)) sl_bell_ring(bell);
    }
}

/* Waking up for each request that is only refused would take the cores from those admitted. So
 * after a refusal the loop lets messages gather, unless it has been busy for as long anyway. */
static void rest_after_refusals(sl_scheduler *self) {
    int64_t pause_ns = SL_MIN(self->admission.refused_timeout_ns / RESTS_PER_TIMEOUT, MOST_REST_NS);
    if (pause_ns == 0) return;
    self->admission.refused_timeout_ns = 0;
    int64_t left_ns = self->rested_ns + pause_ns - sl_now_ns();
    if (left_ns > 0) nanosleep(&(struct timespec){.tv_nsec = left_ns}, NULL);
    self->rested_ns = sl_now_ns();
}

static void on_balance(uv_timer_t *timer) {
    sl_scheduler *self = timer->data;
    if (!sl_balancer_tick(&self->balancer, &self->lineup.stations, sl_now_ns()))
        uv_timer_stop(timer);
}

/* Requests that ran on the loop have landed already, and need no timer. */
static void watch_loads(sl_scheduler *self) {
    if (uv_is_active((uv_handle_t *)&self->balance_timer) || TAILQ_EMPTY(&self->admission.open) ||
        atomic_load(&self->inbox.landed))
        return;
    sl_balancer_resume(&self->balancer, &self->lineup.stations, sl_now_ns());
    uv_timer_start(&self->balance_timer, on_balance, BALANCE_EVERY_MS, BALANCE_EVERY_MS);
}

static void on_turn(uv_prepare_t *feeder) {
    sl_scheduler *self = feeder->data;
    SL_EACH (lane, self->lineup.lanes) sl_lane_feed(*lane);
    rest_after_refusals(self);
    watch_deadline(self, sl_admission_due_ns(&self->admission));
    watch_loads(self);
}

static sl_plan *plan_at(sl_service *service, size_t index) {
    const sl_lineup *lineup = &owner_of(service)->lineup;
    return index < lineup->pipelines ? lineup->lanes.items[index]->plan : NULL;
}

static sl_plan *old_plan(sl_service *service, const sl_client *client, sl_string name,
                         sl_string key) {
    const sl_scheduler *self = owner_of(service);
    return sl_lineup_old_plan(&self->lineup, &self->admission.streams,
                              client ? client : &self->admission.anonymous, name, key);
}

static sl_counters counters_at(sl_service *service, size_t index) {
    return sl_lineup_counters(&owner_of(service)->lineup, index);
}

static sl_stage_load stage_load(sl_service *service, size_t index, size_t stage) {
    const sl_scheduler *self = owner_of(service);
    return sl_balancer_describe(&self->balancer, &self->lineup.lanes.items[index]->stations[stage]);
}

static sl_stage_work stage_work(sl_service *service, size_t index, size_t stage) {
    return sl_lineup_stage_work(&owner_of(service)->lineup, index, stage);
}

static int64_t node_ns(sl_service *service, size_t index, size_t stage, size_t node) {
    return sl_work_node_ns(&owner_of(service)->lineup.lanes.items[index]->stations[stage], node);
}

static sl_worker_load worker_load(sl_service *service, int worker) {
    const sl_scheduler *self = owner_of(service);
    return (sl_worker_load){self->machine.pinned ? self->machine.order[worker] : -1,
                            sl_pool_busy_ns(self->inbox.pool, worker)};
}

static const sl_histogram *latency(sl_service *service, size_t index) {
    return &owner_of(service)->lineup.latencies[index].all_ns;
}

static sl_latency_window *latency_window(sl_service *service, size_t index) {
    return &owner_of(service)->lineup.latencies[index].window;
}

static void submit(sl_service *service, sl_request *request) {
    sl_scheduler *self = owner_of(service);
    sl_admission_submit(&self->admission, sl_lineup_lane_of(&self->lineup, request->plan), request);
    if (is_busy(self)) uv_ref((uv_handle_t *)&self->inbox.bell.handle);
}

static void abandon(sl_service *service, sl_request *request) {
    sl_scheduler *self = owner_of(service);
    sl_admission_abort(&self->admission, request->flight, SL_DROPPED,
                       "nobody waits for the answer");
    sl_bell_ring(&self->inbox.bell);
}

static void forget(sl_service *service, sl_client *client) {
    sl_stream_table_forget(&owner_of(service)->admission.streams, client);
}

static void offload(sl_service *service, sl_job *job) {
    sl_scheduler *self = owner_of(service);
    job->next = NULL;
    *self->backlog_end = job;
    self->backlog_end = &job->next;
    self->open_jobs++;
    uv_ref((uv_handle_t *)&self->inbox.bell.handle);
    offer_jobs(self);
}

static void adopt_handle(sl_scheduler *self, void *handle) {
    uv_handle_set_data(handle, self);
    uv_unref(handle);
    self->open_handles++;
}

static sl_code open_handles(sl_scheduler *self, uv_loop_t *loop, sl_status *st) {
    int error = sl_bell_open(&self->inbox.bell, loop, on_bell);
    if (error) return sl_fail(st, SL_IO, "cannot start the scheduler: %s", uv_strerror(error));
    uv_prepare_init(loop, &self->feeder);
    uv_prepare_start(&self->feeder, on_turn);
    uv_check_init(loop, &self->late_feeder);
    uv_check_start(&self->late_feeder, after_poll);
    uv_timer_init(loop, &self->deadline_timer);
    uv_timer_init(loop, &self->drain_timer);
    uv_timer_init(loop, &self->retire_timer);
    uv_timer_init(loop, &self->balance_timer);
    adopt_handle(self, &self->inbox.bell.handle);
    adopt_handle(self, &self->feeder);
    adopt_handle(self, &self->late_feeder);
    adopt_handle(self, &self->deadline_timer);
    adopt_handle(self, &self->drain_timer);
    adopt_handle(self, &self->retire_timer);
    adopt_handle(self, &self->balance_timer);
    return SL_OK;
}

static int64_t or_default(int64_t setting, int64_t preset) { return setting ? setting : preset; }

static void set_limits(sl_admission *admission, const sl_scheduler_settings *settings,
                       const sl_machine *machine) {
    admission->max_requests = or_default(settings->max_requests, DEFAULT_MAX_REQUESTS);
    admission->max_bytes = sl_machine_queue_bytes(machine);
    admission->least_queue = 2 * (int64_t)machine->workers;
    admission->streams.max_count = or_default(settings->max_streams, DEFAULT_MAX_STREAMS);
    admission->streams.max_bytes = admission->max_bytes / 2;
    admission->streams.idle_ns = or_default(settings->stream_idle_ns, default_stream_idle_ns);
}

static sl_code start(sl_scheduler *self, const sl_scheduler_settings *settings,
                     sl_plan *const plans[], size_t count, sl_status *st) {
    SL_TRY(sl_machine_init(&self->machine, settings, st));
    self->service.buffer_limit_bytes = sl_machine_queue_bytes(&self->machine);
    self->service.workers = self->machine.workers;
    set_limits(&self->admission, settings, &self->machine);
    SL_TRY(open_handles(self, self->service.loop, st));
    int64_t team = SL_MIN(or_default(settings->max_team, DEFAULT_TEAM), omp_get_thread_limit());
    self->inbox.times_nodes = !settings->no_node_times;
    self->inbox.trace = settings->trace;
    sl_pool_settings pool = {
        .machine = &self->machine, .job_done = job_done, .context = &self->inbox};
    SL_TRY(sl_pool_create(&pool, &self->inbox.pool, st));
    self->balancer = (sl_balancer){&self->machine, &self->service, self->inbox.pool,
                                   (int)SL_MIN(team, self->machine.workers)};
    self->lineup = (sl_lineup){&self->machine, &self->inbox, &self->balancer, count};
    return sl_lineup_switch(&self->lineup, plans, 0, st);
}

sl_code sl_scheduler_create(uv_loop_t *loop, const sl_scheduler_settings *settings,
                            sl_plan *const plans[], size_t plan_count, sl_scheduler **out_scheduler,
                            sl_status *st) {
    sl_scheduler *self = sl_calloc(1, sizeof *self);
    if (!self) return sl_no_memory(st);
    self->service = (sl_service){.loop = loop,
                                 .plan = plan_at,
                                 .old_plan = old_plan,
                                 .counters = counters_at,
                                 .stage_load = stage_load,
                                 .stage_work = stage_work,
                                 .node_ns = node_ns,
                                 .worker_load = worker_load,
                                 .latency = latency,
                                 .latency_window = latency_window,
                                 .submit = submit,
                                 .abandon = abandon,
                                 .forget = forget,
                                 .offload = offload};
    self->backlog_end = &self->backlog;
    sl_admission_init(&self->admission);
    sl_code code = start(self, settings, plans, plan_count, st);
    if (code == SL_OK)
        *out_scheduler = self;
    else
        sl_scheduler_destroy(self);
    return code;
}

sl_service *sl_scheduler_service(sl_scheduler *scheduler) { return &scheduler->service; }

/* Unmapping a model's weights takes milliseconds. */
static void dispose(sl_job *job) {
    sl_lanes_destroy(&SL_CONTAINER_OF(job, sl_scheduler, disposal)->disposing);
    sl_buffer_drop_kept();
    sl_alloc_trim();
}

static void disposed(sl_job *job) {
    SL_CONTAINER_OF(job, sl_scheduler, disposal)->disposal_open = false;
}

static void on_retire(uv_timer_t *timer) {
    sl_scheduler *self = timer->data;
    size_t reset = sl_lineup_reset_overdue(&self->lineup, &self->admission, sl_now_ns());
    if (reset > 0)
        sl_log(SL_LOG_WARNING, "reset %zu stream(s) that were still open on an old plan", reset);
    if (self->disposal_open) return;
    self->disposal_open = sl_lineup_retire(&self->lineup, &self->disposing);
    if (self->disposal_open) {
        self->disposal = (sl_job){dispose, disposed};
        offload(&self->service, &self->disposal);
    } else if (!sl_lineup_has_old(&self->lineup)) {
        self->service.has_old_plans = false;
        uv_timer_stop(timer);
        sl_log(SL_LOG_INFO, "the old plans have drained");
    }
}

sl_code sl_scheduler_reload(sl_scheduler *scheduler, sl_plan *const plans[], int64_t timeout_ns,
                            sl_status *st) {
    int64_t due_ns = sl_dim_add(NULL, sl_now_ns(), timeout_ns);
    SL_TRY(sl_lineup_switch(&scheduler->lineup, plans, due_ns, st));
    if (!scheduler->service.has_old_plans)
        uv_timer_start(&scheduler->retire_timer, on_retire, 0, RETIRE_EVERY_MS);
    scheduler->service.has_old_plans = true;
    return SL_OK;
}

static void on_drain_timeout(uv_timer_t *timer) {
    sl_scheduler *self = timer->data;
    self->cut_off = sl_admission_cut_off(&self->admission);
    on_bell(&self->inbox.bell);
}

void sl_scheduler_drain(sl_scheduler *scheduler, int64_t timeout_ns,
                        void (*drained)(void *context, size_t cut_off), void *context) {
    scheduler->admission.closed = true;
    scheduler->drained = drained;
    scheduler->drained_context = context;
    uv_timer_start(&scheduler->drain_timer, on_drain_timeout, whole_ms(timeout_ns), 0);
    uv_ref((uv_handle_t *)&scheduler->inbox.bell.handle);
    sl_bell_ring(&scheduler->inbox.bell);
}

static void on_closed(uv_handle_t *handle) {
    sl_scheduler *self = handle->data;
    if (--self->open_handles == 0) sl_free(self);
}

void sl_scheduler_destroy(sl_scheduler *scheduler) {
    if (!scheduler) return;
    scheduler->admission.closed = true;
    scheduler->drained = NULL;
    sl_admission_cut_off(&scheduler->admission);
    while (is_busy(scheduler)) { /* running batches end, and the rest are skipped */
        SL_EACH (lane, scheduler->lineup.lanes) sl_lane_feed(*lane);
        empty_inbox(scheduler);
        if (is_busy(scheduler)) uv_sleep(1);
    }
    SL_EACH (lane, scheduler->lineup.lanes) sl_lane_await_devices(*lane);
    SL_EACH (lane, scheduler->lineup.leaving) sl_lane_await_devices(*lane);
    sl_pool_destroy(scheduler->inbox.pool);
    sl_stream_table_deinit(&scheduler->admission.streams);
    sl_lineup_deinit(&scheduler->lineup);
    sl_machine_deinit(&scheduler->machine);
    if (scheduler->open_handles == 0) {
        sl_free(scheduler);
        return;
    }
    sl_bell_close(&scheduler->inbox.bell, on_closed);
    uv_close((uv_handle_t *)&scheduler->feeder, on_closed);
    uv_close((uv_handle_t *)&scheduler->late_feeder, on_closed);
    uv_close((uv_handle_t *)&scheduler->deadline_timer, on_closed);
    uv_close((uv_handle_t *)&scheduler->drain_timer, on_closed);
    uv_close((uv_handle_t *)&scheduler->retire_timer, on_closed);
    uv_close((uv_handle_t *)&scheduler->balance_timer, on_closed);
}
