#include "scheduler/balance.h"

#include <string.h>

#include "engine/log.h"
#include "scheduler/crews.h"

/* With fewer cores busy than this, loads are noise, and the last placement stays. */
static const double least_load = 0.05;
/* Moving weights is slow, so they follow only a placement that has lasted this long. */
enum { STEADY_TICKS = 8 };

static bool are_equal(const sl_cores *a, const sl_cores *b) { return memcmp(a, b, sizeof *a) == 0; }

/* Unchanged seats are left alone, so that they stay in the workers' caches. */
static void assign(const sl_machine *machine, const int leaders[], const sl_share *share,
                   sl_duty *duty) {
    int calls[SL_MAX_CORES];
    sl_crews_order_calls(machine, leaders, share, calls);
    for (int w = 0; w < machine->workers; w++) {
        sl_role role = sl_cores_has(&share->first, w)     ? SL_ROLE_FIRST
                       : sl_cores_has(&share->allowed, w) ? SL_ROLE_HELPS
                                                          : SL_ROLE_NONE;
        if (atomic_load(&duty->seats[w].role) != role) atomic_store(&duty->seats[w].role, role);
        if (atomic_load(&duty->seats[w].call) != calls[w])
            atomic_store(&duty->seats[w].call, calls[w]);
    }
    if (!are_equal(&share->nodes, &duty->share.nodes)) duty->steady_ticks = 0;
    duty->share = *share;
}

static void apply(sl_balancer *self, const sl_stations *stations, const sl_demand demands[],
                  const sl_share shares[]) {
    int leaders[SL_MAX_CORES];
    sl_crews_form(self->machine, demands, stations->count, self->team, leaders);
    sl_cores shared = sl_shared_workers(self->machine, demands, stations->count);
    sl_pool_organise(self->pool, leaders, &shared);
    for (size_t i = 0; i < stations->count; i++) {
        assign(self->machine, leaders, &shares[i], stations->items[i]->duty);
        /* Whoever read the seats while they changed may have found nobody to wake. */
        sl_pool_wake(self->pool, stations->items[i]);
    }
}

bool sl_balancer_place(sl_balancer *balancer, const sl_stations *stations) {
    sl_demand *demands = sl_calloc(stations->count, sizeof *demands);
    sl_share *shares = sl_calloc(stations->count, sizeof *shares);
    for (size_t i = 0; demands && i < stations->count; i++)
        demands[i] = stations->items[i]->duty->demand;
    bool placed =
        demands && shares && sl_place_stages(balancer->machine, demands, stations->count, shares);
    if (placed) apply(balancer, stations, demands, shares);
    sl_free(demands);
    sl_free(shares);
    return placed;
}

static int64_t busy_ns(const sl_balancer *self, const sl_duty *duty, int64_t now_ns) {
    int64_t sum = 0;
    for (int w = 0; w < self->machine->workers; w++) sum += sl_meter_read(&duty->meters[w], now_ns);
    return SL_MAX(sum, duty->busy_ns);
}

static void measure(const sl_balancer *self, sl_duty *duty, int64_t now_ns) {
    int64_t total_ns = busy_ns(self, duty, now_ns);
    double load =
        (double)(total_ns - duty->busy_ns) / (double)SL_MAX(now_ns - self->measured_ns, 1);
    duty->load = load > 0 && duty->load > 0 ? (duty->load + load) / 2 : load;
    duty->busy_ns = total_ns;
}

static void bind_weight(void *context, const sl_buffer *weight) {
    sl_balancer *self = context;
    if (!sl_machine_bind(self->machine, weight->data, weight->bytes, &self->moving_to))
        self->move_failed = true;
}

static void move_weights(sl_job *job) {
    sl_balancer *self = SL_CONTAINER_OF(job, sl_balancer, move);
    self->moving->device->each_weight(self->moving->built, bind_weight, self);
}

static void moved_weights(sl_job *job) {
    sl_balancer *self = SL_CONTAINER_OF(job, sl_balancer, move);
    sl_plan_release(self->moving_plan);
    self->moving_plan = NULL;
    self->refused = self->move_failed;
    if (self->refused)
        sl_log(
            SL_LOG_WARNING,
            "the system refuses to move memory between NUMA nodes, so weights stay where they are");
}

/* A stage's first move does not wait, since its weights lie wherever they were loaded. */
static void follow_with_weights(sl_balancer *self, const sl_station *station) {
    sl_duty *duty = station->duty;
    const sl_cores *nodes = &duty->share.nodes;
    duty->steady_ticks += duty->steady_ticks < STEADY_TICKS;
    bool settled = duty->steady_ticks == STEADY_TICKS || sl_cores_count(&duty->bound) == 0;
    if (self->moving_plan || self->refused || !settled || !station->stage->device->each_weight ||
        sl_cores_count(nodes) == 0 || are_equal(nodes, &duty->bound))
        return;
    self->moving_plan = sl_plan_retain(duty->plan);
    self->moving = station->stage;
    self->moving_to = duty->bound = *nodes;
    self->move = (sl_job){move_weights, moved_weights};
    self->service->offload(self->service, &self->move);
}

void sl_balancer_resume(sl_balancer *balancer, const sl_stations *stations, int64_t now_ns) {
    SL_EACH (station, *stations)
        (*station)->duty->busy_ns = busy_ns(balancer, (*station)->duty, now_ns);
    balancer->measured_ns = now_ns;
}

bool sl_balancer_tick(sl_balancer *balancer, const sl_stations *stations, int64_t now_ns) {
    double total = 0;
    SL_EACH (station, *stations) {
        measure(balancer, (*station)->duty, now_ns);
        total += (*station)->duty->load;
    }
    balancer->measured_ns = now_ns;
    for (size_t i = 0; total >= least_load && i < stations->count; i++) {
        sl_station *station = stations->items[i];
        station->duty->demand.load = station->duty->load;
        station->duty->demand.behind = sl_station_ready(station);
    }
    sl_balancer_place(balancer, stations);
    for (size_t i = 0; balancer->machine->numa_nodes > 1 && i < stations->count; i++)
        follow_with_weights(balancer, stations->items[i]);
    return total > 0;
}

sl_stage_load sl_balancer_describe(const sl_balancer *balancer, const sl_station *station) {
    static const sl_cores none;
    const sl_duty *duty = station->duty;
    /* Parts may be taken a moment before they are counted in. */
    int64_t waiting = atomic_load(&station->waiting);
    uint64_t rows = 0;
    for (int r = 0; r < station->placement.replicas; r++)
        rows += atomic_load_explicit(&station->replicas[r].rows, memory_order_relaxed);
    return (sl_stage_load){.load = duty->load,
                           .busy_ns = busy_ns(balancer, duty, sl_now_ns()),
                           .placed = sl_placed_names[duty->share.how],
                           .share = duty->share.due,
                           .cores = sl_share_cores(balancer->machine, &duty->demand, &duty->share),
                           .numa_nodes = balancer->refused ? none : duty->bound,
                           .waiting = SL_MAX(waiting, 0),
                           .capacity = sl_station_places(station),
                           .workers = duty->share.allowed,
                           .replicas = station->placement.replicas,
                           .rows = rows};
}
