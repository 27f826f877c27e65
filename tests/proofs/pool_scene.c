/* usage: pool_scene [SETTING[=NUMBER]...]
 * A loop sends requests and jobs through a lane and its pool, waits for them, and shuts down.
 *
 * The lane, the stations, the pool and the bell are the product's. The loop is a copy of
 * scheduler.c's turn, without admission; each of its functions names the one that it follows. */
#include <stdlib.h>
#include <string.h>

#include "scheduler/lane.h"
#include "tests/proofs/explorer.h"
#include "tests/proofs/stand_ins.h"

enum { MOST = 3, WAIT_NS = 1000 };

#define SETTINGS(X)                                                                                \
    X(workers, 2)                                                                                  \
    X(stages, 1)                                                                                   \
    X(replicas, 1)                                                                                 \
    X(capacity, 2) /* of the first ring; later ones hold 1 */                                      \
    X(batch, 1)                                                                                    \
    X(requests, 1)                                                                                 \
    X(jobs, 0)                                                                                     \
    X(asleep, 0)    /* nothing arrives until all workers sleep */                                  \
    X(together, 0)  /* all arrive in one turn, instead of one in each */                           \
    X(crew, 0)      /* worker 0 may borrow the others */                                           \
    X(apart, 0)     /* stage i is served by worker i alone */                                      \
    X(quick, 0)     /* the loop may run batches */                                                 \
    X(slow, 0)      /* the first batch or job lasts until all others have run */                   \
    X(device, 0)    /* batches finish on another thread */                                         \
    X(stream, 0)    /* the requests are of one stream with state, which may have so many out */    \
    X(held, 0)      /* a batch that is not full waits for a time */                                \
    X(abandoned, 0) /* instead of that time passing, the first request is stopped */               \
    X(moved, 0)     /* the stage moves from worker 0 to worker 1 */                                \
    X(reloaded, 0)  /* the lane comes and goes while the workers run */                            \
    X(stopped, 0)   /* the pool is destroyed at the end */

#define FIELD(name, preset) int name;
#define PRESET(name, preset) preset,
#define NAME(name, preset) #name,
static struct { SETTINGS(FIELD) } scene = {SETTINGS(PRESET)};

static sl_machine machine;
static sl_graph graph;
static sl_stage stages[MOST];
static sl_plan plan = {.references = SIZE_MAX / 2, .graph = &graph};
static sl_request requests[MOST];

static struct {
    sl_inbox inbox;
    sl_lane lane;
    sl_client client;
    sl_job jobs[MOST];
    int passed[MOST],
        worked[MOST]; /* stages that each request has run in; times that each job has */
    bool landed[MOST];
    int arrived, finished, begun, cores_in_use, in_stream;
    sl_batch *with_device[MOST];
} * world;

static void require(bool holds, const char *otherwise) {
    if (!holds) explore_fail(otherwise);
}

static int arrivals(void) { return scene.jobs + scene.requests; }

static bool all_have_begun(const void *context) {
    (void)context;
    return world->begun == scene.jobs + scene.requests * scene.stages;
}

/* A slow one shows that no work waits behind it while a core is free. */
static void compute(int threads) {
    bool slow = scene.slow && world->begun == 0 && threads < scene.workers;
    world->begun += scene.slow;
    world->cores_in_use += threads;
    require(scene.quick || world->cores_in_use <= scene.workers, "a core is used twice");
    explore_await(__func__, slow ? all_have_begun : NULL, NULL);
    world->cores_in_use -= threads;
}

static void submit_batch(void *context, sl_batch *batch) {
    const sl_replica *replica = SL_CONTAINER_OF(batch, sl_replica, batch);
    size_t number = 0;
    for (size_t p = 0; p < replica->trying; p++) {
        number = (size_t)(replica->parts[replica->done + p]->flight->request - requests);
        require(world->passed[number]++ == (int)replica->station->index, "a part ran twice");
    }
    require(!scene.stream || world->in_stream == (int)number, "a stream lost its order");
    compute(batch->threads);
    world->in_stream += scene.stream > 0;
    if (scene.device)
        world->with_device[number] = batch;
    else
        batch->complete(batch);
    (void)context;
}

static bool is_set(const void *batch) { return *(sl_batch *const *)batch; }

static void *run_device(void *context) {
    for (int i = 0; i < scene.requests; i++) {
        explore_await(__func__, is_set, &world->with_device[i]);
        world->with_device[i]->complete(world->with_device[i]);
    }
    return context;
}

static bool all_are_sent(const void *context) {
    (void)context;
    return atomic_load(&world->lane.stations->events) >= (uint64_t)scene.requests;
}

static void *run_clock(void *context) {
    explore_await(__func__, all_are_sent, NULL);
    stand_ins_pass_time(WAIT_NS);
    return context;
}

static void do_job(sl_job *job) {
    world->worked[job - world->jobs]++;
    compute(1);
}

/* As its namesake. */
static void job_done(void *context, sl_job *job) {
    sl_inbox *inbox = context;
    job->next = atomic_load(&inbox->jobs);
    while (!atomic_compare_exchange_weak(&inbox->jobs, &job->next, job)) continue;
    sl_bell_ring(&inbox->bell);
}

/* As its namesake. */
static void empty_inbox(sl_bell *bell) {
    (void)bell;
    for (sl_flight *f = atomic_exchange(&world->inbox.landed, NULL); f; f = f->next_landed) {
        size_t number = (size_t)(f->request - requests);
        require(!world->landed[number], "a request landed twice");
        require(world->passed[number] == scene.stages || sl_flight_stopped(f),
                "a stage was missed");
        world->landed[number] = true;
        world->finished++;
    }
    for (sl_job *job = atomic_exchange(&world->inbox.jobs, NULL); job; job = job->next) {
        require(world->worked[job - world->jobs] == 1, "a job did not run once");
        world->finished++;
    }
}

/* As its namesake. */
static void after_poll(void) {
    sl_bell *bell = &world->inbox.bell;
    sl_bell_hold(bell);
    sl_lane_feed(&world->lane);
    if (!sl_bell_let_go(bell)) return;
    empty_inbox(bell);
    if (!sl_lane_is_fed(&world->lane)) sl_bell_ring(bell);
}

/* As `apply` in balance.c. Stage i goes to worker `first` + i, or for -1 to all. */
static void place(int first) {
    sl_cores all = {{UINT64_MAX}};
    sl_pool_organise(world->inbox.pool, scene.crew ? (int[MOST]){0} : (int[]){0, 1, 2}, &all);
    for (sl_station *station = world->lane.stations; station; station = station->next) {
        for (int w = 0; w < scene.workers; w++) {
            bool serves = first < 0 || w == first + (int)station->index;
            atomic_store(&station->duty->seats[w].role, serves ? SL_ROLE_FIRST : SL_ROLE_NONE);
            atomic_store(&station->duty->seats[w].call, w);
        }
        sl_pool_wake(world->inbox.pool, station);
    }
}

static void set_stations(int count) {
    sl_station *first = world->lane.stations;
    sl_pool_set_stations(world->inbox.pool, (sl_station *[]){first, first + 1, first + 2},
                         (size_t)count);
}

static void arrive(void) {
    int number = world->arrived++;
    if (number < scene.jobs) {
        require(sl_pool_offer(world->inbox.pool, &world->jobs[number]), "a job found no room");
        return;
    }
    sl_flight *flight = requests[number - scene.jobs].flight;
    flight->admitted = true;
    sl_lane_enter(&world->lane, flight);
}

/* As sl_admission_abort, and `abandon` around it. */
static void abandon(sl_flight *flight) {
    sl_flight_stop(flight, NULL);
    sl_lane_withdraw(&world->lane, flight);
    sl_bell_ring(&world->inbox.bell);
}

static bool has_event(const void *context) {
    (void)context;
    return stand_ins_readable() || world->arrived < arrivals();
}

static void turn(void) {
    uv_poll_t *handle = &world->inbox.bell.handle;
    sl_lane_feed(&world->lane);
    explore_await("the poll", has_event, NULL);
    if (stand_ins_readable()) handle->poll_cb(handle, 0, UV_READABLE);
    if (world->arrived < arrivals()) arrive();
    while (scene.together && world->arrived < arrivals()) arrive();
    after_poll();
}

/* As sl_lineup_retire. */
static void retire(void) {
    set_stations(0);
    while (!sl_pool_settled(world->inbox.pool)) continue;
    sl_lane_deinit(&world->lane);
}

/* As sl_scheduler_destroy. */
static void shut_down(void) {
    if (!scene.reloaded) sl_lane_await_devices(&world->lane);
    sl_pool_destroy(world->inbox.pool);
}

static bool all_sleep(const void *context) {
    (void)context;
    return stand_ins_sleepers() == scene.workers;
}

static void *run_loop(void *context) {
    if (scene.asleep) explore_await(__func__, all_sleep, NULL);
    if (scene.reloaded) set_stations(scene.stages);
    turn();
    if (scene.abandoned) abandon(requests->flight);
    if (scene.moved) place(1);
    while (world->finished < arrivals()) turn();
    if (scene.reloaded) retire();
    if (scene.stopped) shut_down();
    explore_exit();
    return context;
}

static void *create_replica(const void *built, int64_t limit_bytes) {
    (void)built, (void)limit_bytes;
    return sl_alloc(1);
}

static void make_plan(void) {
    static const sl_device device = {
        .replica_create = create_replica, .replica_destroy = sl_free, .submit = submit_batch};
    for (int i = 0; i < scene.stages; i++)
        stages[i] = (sl_stage){.settings = {.cores = {{!scene.quick}},
                                            .replicas = scene.replicas,
                                            .max_rows = scene.batch,
                                            .wait_ns = scene.held ? WAIT_NS : 0,
                                            .capacity = i == 0 ? scene.capacity : 1},
                               .device = &device,
                               .ragged_input = -1,
                               .kind = scene.stream ? SL_STAGE_BY_PART : SL_STAGE_BATCHED,
                               .memory_count = scene.stream > 0};
    plan.stages.items = stages;
    plan.stages.count = (size_t)scene.stages;
    plan.memory_count = scene.stream > 0;
    plan.ordered_stages = scene.stream > 0;
    plan.stream_parts = scene.stream;
}

static void make_work(void) {
    for (int i = 0; i < scene.jobs; i++) world->jobs[i].work = do_job;
    for (int i = 0; i < scene.requests; i++) {
        requests[i] = (sl_request){.plan = &plan, .client = &world->client, .rows = 1};
        sl_flight_create(&requests[i]);
    }
    if (!scene.stream) return;
    sl_stream *stream = sl_calloc(1, sizeof *stream);
    stream->gates = sl_calloc(1, sizeof(sl_gate));
    stream->current = sl_calloc(1, sizeof(sl_memory));
    stream->sending = requests->flight;
    TAILQ_INIT(&stream->flights);
    for (int i = 0; i < scene.requests; i++) {
        requests[i].flight->stream = stream;
        TAILQ_INSERT_TAIL(&stream->flights, requests[i].flight, in_stream);
    }
}

static void read_setting(char *word) {
    static const char *const names[] = {SETTINGS(NAME)};
    const char *name = strsep(&word, "=");
    size_t i = 0;
    while (strcmp(names[i], name) != 0)
        if (++i == SL_COUNT_OF(names)) abort();
    ((int *)&scene)[i] = word ? (int)strtol(word, NULL, 10) : 1;
}

int main(int argc, char *argv[]) {
    sl_status st;
    for (int i = 1; i < argc; i++) read_setting(argv[i]);
    explore_init();
    stand_ins_init();
    world = sl_calloc(1, sizeof *world);
    machine.workers = scene.workers;
    make_plan();
    make_work();
    sl_pool_settings pool = {&machine, job_done, &world->inbox};
    if (sl_bell_open(&world->inbox.bell, NULL, empty_inbox) != 0 ||
        sl_pool_create(&pool, &world->inbox.pool, &st) != SL_OK ||
        sl_lane_init(&world->lane, &plan, &machine, &world->inbox, &st) != SL_OK)
        abort();
    if (!scene.reloaded) set_stations(scene.stages);
    place(scene.apart || scene.moved ? 0 : -1);
    explore_spawn("the loop", run_loop, NULL);
    if (scene.device) explore_spawn("the device", run_device, NULL);
    if (scene.held && !scene.abandoned) explore_spawn("the clock", run_clock, NULL);
    explore();
    return 0;
}
