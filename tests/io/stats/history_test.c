/* The history and its verdicts, on a service whose figures the test sets. */
#include "tests/support.h"

#include <math.h>
#include <string.h>

#include "io/stats/bottleneck.h"
#include "io/stats/trends.h"

enum { STAGES = 3, WORKERS = 4, CAPACITY = 100 };
/* A tick claims to last this long, so that the test's own time is lost in the rounding. */
static const int64_t tick_ns = INT64_C(1000000000000);

typedef struct {
    double cores, streams; /* kept busy */
    double rows_per_s;
    int waiting;
} activity;

static struct {
    uv_loop_t loop;
    sl_service service;
    sl_graph graph;
    sl_plan plan;
    sl_stage stages[STAGES];
    int replicas[STAGES];
    sl_counters counters;
    sl_stage_work work[STAGES];
    activity now[STAGES];
    int64_t worker_ns;
    sl_latency_window window;
    sl_history *history;
} f;

static const sl_device cpu = {"cpu"}, accelerator = {"npu", .host = &cpu};

static sl_plan *plan(sl_service *service, size_t index) {
    (void)service;
    return index == 0 ? &f.plan : NULL;
}

static sl_counters counters(sl_service *service, size_t index) {
    (void)service, (void)index;
    return f.counters;
}

static sl_stage_load stage_load(sl_service *service, size_t index, size_t stage) {
    (void)service, (void)index;
    return (sl_stage_load){.waiting = f.now[stage].waiting,
                           .capacity = CAPACITY,
                           .workers = {{(1 << WORKERS) - 1}},
                           .replicas = f.replicas[stage]};
}

static sl_stage_work stage_work(sl_service *service, size_t index, size_t stage) {
    (void)service, (void)index;
    return f.work[stage];
}

static sl_worker_load worker_load(sl_service *service, int worker) {
    (void)service;
    return (sl_worker_load){worker, f.worker_ns};
}

static sl_latency_window *latency_window(sl_service *service, size_t index) {
    (void)service, (void)index;
    return &f.window;
}

static int begin(void **state) {
    (void)state;
    static const char *const names[] = {"a", "b", "c"};
    memset(&f, 0, sizeof f);
    uv_loop_init(&f.loop);
    f.service = (sl_service){&f.loop,
                             .workers = WORKERS,
                             .plan = plan,
                             .counters = counters,
                             .stage_load = stage_load,
                             .stage_work = stage_work,
                             .worker_load = worker_load,
                             .latency_window = latency_window};
    f.graph.name = "p";
    f.plan.graph = &f.graph;
    f.plan.stages.items = f.stages;
    f.plan.stages.count = STAGES;
    for (int i = 0; i < STAGES; i++) {
        f.stages[i] = (sl_stage){names[i], .device = &cpu};
        f.replicas[i] = WORKERS;
    }
    f.history = sl_history_create(&f.service);
    return !f.history;
}

static int end(void **state) {
    (void)state;
    sl_history_destroy(f.history);
    uv_run(&f.loop, UV_RUN_DEFAULT);
    return uv_loop_close(&f.loop);
}

static void tick(void) {
    for (int i = 0; i < STAGES; i++) {
        f.work[i].busy_ns += (int64_t)(f.now[i].cores * (double)tick_ns);
        f.work[i].device_ns += (uint64_t)(f.now[i].streams * (double)tick_ns);
        f.work[i].rows += (uint64_t)(f.now[i].rows_per_s * (double)tick_ns / 1e9);
        f.worker_ns += (int64_t)(f.now[i].cores * (double)tick_ns / WORKERS);
    }
    f.history->taken_ns = sl_now_ns() - tick_ns;
    f.history->timer.timer_cb(&f.history->timer);
}

static void expect(const activity now[STAGES], const char *kind, int stage, const char *words) {
    memcpy(f.now, now, sizeof f.now);
    f.counters.in_flight = 1;
    for (int i = 0; i < SL_RECENT_SAMPLES; i++) tick();
    sl_bottleneck found;
    sl_find_bottleneck(f.history, 0, &found);
    assert_contains(found.sentence, words);
    assert_string_equal(found.kind, kind);
    assert_int_equal(found.stage, stage);
}

#define STAGES_DO(...) ((const activity[STAGES]){__VA_ARGS__})

static void the_stage_nearest_to_its_own_limit_is_named(void **state) {
    (void)state;
    f.replicas[2] = 1;
    expect(STAGES_DO({0.4}, {1.2}, {0.5}), "headroom", 2, "'c' is nearest, at 50% of its 1 core.");
    expect(STAGES_DO({0.4}, {1.2}, {0.9}), "stage", 2, "'c' is the bottleneck: it uses 90%");
    expect(STAGES_DO({0.1}, {3.6}, {0.1}), "stage", 1, "90% of its 4 cores.");
    f.stages[0].device = &accelerator;
    f.replicas[0] = 2;
    expect(STAGES_DO({0.1, 1.9}, {2}, {0.1}), "stage", 0, "95% of its 2 streams on npu.");
    f.stages[1].pace.row_ns = 1e7;
    expect(STAGES_DO({0.1, 1}, {0.01, .rows_per_s = 100}), "stage", 1, "100% of its rate limit.");
    f.stages[1].pace.per_stream = true;
    f.counters.streams = 2;
    expect(STAGES_DO({0}, {0.01, .rows_per_s = 100}), "headroom", 1, "50% of its rate limit.");
}

static void full_rings_point_downstream(void **state) {
    (void)state;
    expect(STAGES_DO({0.8, .waiting = CAPACITY}, {2.8}, {0.4}), "stage", 1,
           "it gets 70% of 4 cores, and other work takes the rest.");
    f.counters.in_flight = 0; /* one that runs dry now and then is not held back */
    f.now[0].waiting = 0;
    tick();
    sl_bottleneck found;
    sl_find_bottleneck(f.history, 0, &found);
    assert_string_equal(found.kind, "headroom");
    expect(STAGES_DO({1.2, .waiting = CAPACITY}, {1, .waiting = CAPACITY}, {0.2}), "stage", 1,
           "work piles up before it, though it uses only 25%");
    expect(STAGES_DO({1.2, .waiting = 1}, {1, .waiting = 1}, {0.2}), "headroom", 0, "30%");
}

static void a_busy_loop_and_no_traffic(void **state) {
    (void)state;
    sl_bottleneck found;
    sl_find_bottleneck(f.history, 0, &found);
    assert_string_equal(found.kind, "idle");
    expect(STAGES_DO({0.1}), "headroom", 0, "No stage");
    for (int i = 0; i < SL_RECENT_SAMPLES; i++) f.history->threads[WORKERS].use[i] = 0.9F;
    sl_find_bottleneck(f.history, 0, &found);
    assert_string_equal(found.kind, "loop");
    assert_int_equal(found.stage, -1);
}

static void a_reload_may_change_the_stages(void **state) {
    (void)state;
    f.plan.stages.count = 1;
    f.counters.reloads++;
    tick();
    expect(STAGES_DO({4}), "stage", 0, "100%");
    f.plan.stages.count = STAGES;
    f.counters.reloads++;
    assert_true(sl_history_effort(f.history, 0, STAGES - 1).elapsed_ns == 0);
    tick();
    expect(STAGES_DO({0}, {0}, {4}), "stage", 2, "100%");
}

static void expect_rates(double since_s, int first, int count) {
    json_t *history = sl_describe_history(&(sl_stats){&f.service, .history = f.history}, since_s);
    json_t *rates;
    assert_int_equal(json_unpack(history, "{s{s{so}}}", "pipelines", "p", "requests_per_s", &rates),
                     0);
    assert_int_equal(json_array_size(rates), count);
    for (int i = 0; i < count; i++)
        assert_int_equal(lround(json_real_value(json_array_get(rates, (size_t)i))), first + i);
    json_decref(history);
}

static void the_newest_five_minutes_are_kept_in_order(void **state) {
    (void)state;
    enum { TICKS = 2 * SL_HISTORY_SAMPLES + 50 };
    expect_rates(0, 0, 0);
    for (int i = 0; i < TICKS; i++) {
        f.counters.answered += (uint64_t)(i * tick_ns / 1000000000);
        tick();
        f.history->uptime_ms[i % SL_HISTORY_SAMPLES] = 1000 * i + 1001;
    }
    expect_rates(0, TICKS - SL_HISTORY_SAMPLES, SL_HISTORY_SAMPLES);
    expect_rates(TICKS - 2 + 0.001, TICKS - 2, 2);
    expect_rates(1e300, 0, 0);
}

static void a_percentile_is_split_as_its_own_requests_spent_it(void **state) {
    (void)state;
    for (int i = 0; i < 98; i++) sl_latency_window_add(&f.window, 100, 90);
    sl_latency_window_add(&f.window, 5000000, 1000000);
    sl_latency_window_add(&f.window, 5000000, 3000000);
    tick();
    const double expected_us[] = {0.01, 0.09, 3000, 2000};
    for (int i = 0; i < 4; i++)
        assert_float_equal(sl_history_newest(f.history, 0, SL_SERIES_P50_WAITING_US + i),
                           expected_us[i], 1e-6);
    sl_latency_window_add(&f.window, 5000000, 0);
    tick();
    assert_true(sl_history_newest(f.history, 0, SL_SERIES_P50_WAITING_US) == 5000);
    for (int i = 0; i < SL_RECENT_SAMPLES; i++) tick();
    assert_true(isnan(sl_history_newest(f.history, 0, SL_SERIES_P50_WAITING_US)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_stage_nearest_to_its_own_limit_is_named),
        TEST(full_rings_point_downstream),
        TEST(a_busy_loop_and_no_traffic),
        TEST(a_reload_may_change_the_stages),
        TEST(the_newest_five_minutes_are_kept_in_order),
        TEST(a_percentile_is_split_as_its_own_requests_spent_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
