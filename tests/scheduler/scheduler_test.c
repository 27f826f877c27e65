/* The device here holds each batch until the test lets it go, and then finishes it on the test's
 * thread, as an accelerator would on its own. That makes the order of events the test's choice. */
#include "scheduler/scheduler.h"

#include <uv.h>

#include "devices/devices.h"
#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

enum { TABLE = 1000, BAD_ID = 5000, MOST_REQUESTS = 4000, PENDING = -1 };

static struct {
    uv_loop_t loop;
    sl_device device;
    sl_plan *plan;
    sl_scheduler *scheduler;
    sl_service *service;
    void *replica;
    _Atomic(sl_batch *) held;
    int codes[MOST_REQUESTS], sent, replies;
    sl_request *last;
    sl_client *client; /* of the next requests */
    int64_t cut_off;
} t;

static void hold(void *replica, sl_batch *batch) {
    t.replica = replica;
    t.held = batch;
}

/* y = -(-table[id]), where table[i] is 2i. */
static void start(sl_group settings, sl_scheduler_settings limits, bool gated) {
    sl_status st;
    int64_t table[TABLE];
    for (int64_t i = 0; i < TABLE; i++) table[i] = 2 * i;
    sl_graph *g = sl_graph_create("double");
    sl_value *ids = sl_test_input(g, "id", SL_I64, SL_DIMS(g->rows));
    sl_value *y =
        SL_NODE(g, &sl_op_gather, NULL, sl_test_constant(g, SL_I64, table, SL_DIMS(TABLE)), ids);
    assert_true(
        sl_graph_output(g, "y", SL_NODE(g, &sl_op_neg, NULL, SL_NODE(g, &sl_op_neg, NULL, y))));
    sl_group *group = sl_graph_group(g, "all");
    settings.name = group->name;
    settings.replicas = gated;
    *group = settings;
    SL_EACH_NODE (node, g) node->group = group;
    t.device = sl_device_cpu;
    if (gated) t.device.submit = hold;
    t.sent = t.replies = 0;
    t.cut_off = PENDING;
    assert_ok(sl_test_plan(g, &t.device, !gated, &t.plan, &st));
    assert_int_equal(uv_loop_init(&t.loop), 0);
    assert_ok(sl_scheduler_create(&t.loop, &limits, &t.plan, 1, &t.scheduler, &st));
    t.service = sl_scheduler_service(t.scheduler);
}

static void on_reply(sl_request *request, const sl_status *st) {
    assert_int_equal(t.codes[request->tag], PENDING);
    t.codes[request->tag] = (int)st->code;
    t.replies++;
    if (st->code != SL_OK) return;
    assert_true(sl_tensor_same_shape(request->inputs, request->outputs));
    for (int64_t i = 0; i < request->rows; i++)
        assert_int_equal(sl_tensor_integer(request->outputs, i),
                         2 * sl_tensor_integer(request->inputs, i));
}

static int ask(int64_t first_id, int64_t rows, int64_t timeout_ns) {
    sl_request *request = t.last = sl_request_create(t.plan);
    request->inputs[0] = sl_test_tensor(SL_I64, NULL, SL_DIMS(rows));
    for (int64_t i = 0; i < rows; i++)
        sl_store_integer(SL_I64, request->inputs[0].data, i, first_id + i);
    request->reply = on_reply;
    request->client = t.client;
    request->timeout_ns = timeout_ns;
    request->tag = (uint64_t)t.sent;
    t.codes[t.sent] = PENDING;
    t.service->submit(t.service, request);
    return t.sent++;
}

/* The limit only turns a hang into a failure. */
#define RUN_UNTIL(condition)                                                                       \
    for (int64_t end_ns = sl_now_ns() + INT64_C(60000000000); !(condition); sched_yield()) {       \
        uv_run(&t.loop, UV_RUN_NOWAIT);                                                            \
        assert_true(sl_now_ns() < end_ns);                                                         \
    }

static const sl_tensor *next_batch(void) {
    RUN_UNTIL(t.held);
    return t.held->in;
}

static void let_go(void) {
    next_batch();
    sl_device_cpu.submit(t.replica, atomic_exchange(&t.held, NULL));
}

static bool all_answered(void) {
    if (t.held) let_go();
    return t.replies == t.sent;
}

static void finish(uint64_t answered, uint64_t failed, uint64_t dropped) {
    RUN_UNTIL(all_answered() && !uv_loop_alive(&t.loop));
    sl_counters counters = t.service->counters(t.service, 0);
    assert_int_equal(counters.answered, answered);
    assert_int_equal(counters.failed, failed);
    assert_int_equal(counters.dropped, dropped);
    assert_true(counters.in_flight == 0 && counters.accepted == answered + failed + dropped);
    sl_scheduler_destroy(t.scheduler);
    sl_plan_release(t.plan);
    uv_run(&t.loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&t.loop), 0);
}

/* Starts a gated pipeline whose one replica is busy with request 0. */
static void start_busy(sl_group settings, sl_scheduler_settings limits) {
    start(settings, limits, true);
    ask(0, 1, 0);
    next_batch();
}

static void what_waits_runs_together_and_a_bad_request_fails_alone(void **state) {
    (void)state;
    start_busy((sl_group){0}, (sl_scheduler_settings){0});
    for (int i = 1; i <= 9; i++) ask(i == 6 ? BAD_ID : i, 2, 0);
    uv_run(&t.loop, UV_RUN_NOWAIT);
    let_go();
    assert_int_equal(next_batch()->shape[0], 18);
    finish(9, 1, 0);
    assert_int_equal(t.codes[6], SL_INVALID_INPUT);
}

static void a_small_request_overtakes_a_large_one(void **state) {
    (void)state;
    start((sl_group){.max_rows = 4, .capacity = 8}, (sl_scheduler_settings){0}, true);
    int large = ask(0, 400, 0), batches = 0;
    assert_int_equal(next_batch()->shape[0], 4);
    int small = ask(900, 1, 0);
    for (; sl_tensor_integer(next_batch(), 0) != 900; batches++) let_go();
    assert_in_range(batches, 1, 50); /* of 100 */
    let_go();
    RUN_UNTIL(t.codes[small] == SL_OK);
    assert_int_equal(t.codes[large], PENDING);
    finish(2, 0, 0);
}

/* How many batches run before a newcomer's request, behind 400 of another client's. */
static int batches_before_newcomer(sl_scheduler_settings limits) {
    static sl_client greedy, newcomer;
    greedy = newcomer = (sl_client){0};
    t.client = &greedy;
    start_busy((sl_group){.max_rows = 1, .capacity = 8}, limits);
    for (int i = 1; i < 400; i++) ask(i, 1, 0);
    t.client = &newcomer;
    ask(900, 1, 0);
    t.client = NULL;
    int batches = 0;
    for (; sl_tensor_integer(next_batch(), 0) != 900; batches++) let_go();
    finish(401, 0, 0);
    return batches;
}

static void clients_take_turns(void **state) {
    (void)state;
    assert_in_range(batches_before_newcomer((sl_scheduler_settings){0}), 1, 30);
    assert_in_range(batches_before_newcomer((sl_scheduler_settings){.max_requests = 4}), 1, 30);
}

static void the_work_of_an_expired_request_is_skipped(void **state) {
    (void)state;
    start_busy((sl_group){.max_rows = 1}, (sl_scheduler_settings){0});
    int expired = ask(1, 1, 1000000);
    ask(2, 1, 0);
    RUN_UNTIL(t.codes[expired] == SL_DEADLINE);
    let_go();
    assert_int_equal(sl_tensor_integer(next_batch(), 0), 2);
    finish(2, 0, 1);
}

static void the_work_of_an_abandoned_request_is_skipped(void **state) {
    (void)state;
    start_busy((sl_group){.max_rows = 1}, (sl_scheduler_settings){0});
    ask(1, 3, 0);
    uv_run(&t.loop, UV_RUN_NOWAIT); /* its parts are in the ring now */
    t.service->abandon(t.service, t.last);
    ask(900, 1, 0);
    let_go();
    assert_int_equal(sl_tensor_integer(next_batch(), 0), 900);
    let_go();
    RUN_UNTIL(!uv_loop_alive(&t.loop));
    finish(2, 0, 1);
}

static void a_full_queue_follows_its_policy(void **state) {
    (void)state;
    const int expected[][6] = {
        [SL_FULL_BLOCK] = {SL_OK},
        [SL_FULL_REJECT] = {[3] = SL_OVERLOADED, SL_OVERLOADED, SL_OVERLOADED},
        [SL_FULL_DROP_OLDEST] = {[1] = SL_DROPPED, SL_DROPPED, SL_DROPPED}};
    for (sl_when_full policy = SL_FULL_BLOCK; policy <= SL_FULL_DROP_OLDEST; policy++) {
        start_busy((sl_group){.capacity = 2, .when_full = policy}, (sl_scheduler_settings){0});
        for (int i = 1; i < 6; i++) {
            ask(i, 1, 0);
            uv_run(&t.loop, UV_RUN_NOWAIT);
        }
        uint64_t shed = policy == SL_FULL_BLOCK ? 0 : 3;
        finish(6 - shed, 0, shed);
        assert_memory_equal(t.codes, expected[policy], sizeof expected[0]);
    }
}

static void past_admission_a_deadline_is_refused_and_others_wait(void **state) {
    (void)state;
    start_busy((sl_group){0}, (sl_scheduler_settings){.max_requests = 1, .memory_bytes = 1 << 20});
    int patient = ask(1, 1, 0), hasty = ask(2, 1, INT64_C(1) << 40), huge = ask(0, 1 << 15, 0);
    assert_int_equal(t.codes[hasty], SL_OVERLOADED);
    assert_int_equal(t.codes[huge], SL_TOO_LARGE);
    assert_int_equal(t.codes[patient], PENDING);
    ask(3, 1, 0);
    t.service->abandon(t.service, t.last);
    finish(2, 1, 2);
}

static void a_deadline_is_answered_while_the_device_is_busy(void **state) {
    (void)state;
    start_busy((sl_group){0}, (sl_scheduler_settings){0});
    int later = ask(1, 1, 8000000), sooner = ask(2, 1, 1000000);
    RUN_UNTIL(t.replies == 2);
    assert_true(t.codes[later] == SL_DEADLINE && t.codes[sooner] == SL_DEADLINE);
    finish(1, 0, 2);
}

static void a_stage_that_waits_runs_when_full_or_when_time_is_up(void **state) {
    (void)state;
    start((sl_group){.max_rows = 3, .wait_ns = INT64_C(1) << 42}, (sl_scheduler_settings){0}, true);
    for (int i = 0; i < 3; i++) {
        ask(i, 1, 0);
        uv_run(&t.loop, UV_RUN_NOWAIT);
        uv_sleep(2);
    }
    assert_int_equal(next_batch()->shape[0], 3);
    finish(3, 0, 0);
    start((sl_group){.max_rows = 3, .wait_ns = 2000000}, (sl_scheduler_settings){0}, true);
    ask(0, 1, 0);
    finish(1, 0, 0);
}

static void on_drained(void *context, size_t cut_off) {
    (void)context;
    t.cut_off = (int64_t)cut_off;
}

static void draining_answers_the_accepted_and_refuses_the_rest(void **state) {
    (void)state;
    start_busy((sl_group){0}, (sl_scheduler_settings){.max_requests = 1});
    ask(1, 1, 0);
    sl_scheduler_drain(t.scheduler, INT64_C(1) << 42, on_drained, NULL);
    assert_int_equal(t.codes[ask(2, 1, 0)], SL_UNAVAILABLE);
    finish(2, 0, 1);
    assert_int_equal(t.cut_off, 0);

    start_busy((sl_group){0}, (sl_scheduler_settings){0});
    ask(1, 1, 0);
    sl_scheduler_drain(t.scheduler, 1000000, on_drained, NULL);
    RUN_UNTIL(t.cut_off == 2);
    finish(0, 0, 2);
}

static void a_flood_through_tiny_rings_loses_nothing(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (int64_t capacity = 1; capacity <= 64; capacity *= 8) {
        uint64_t bad = 0;
        start((sl_group){.capacity = capacity, .max_rows = 5},
              (sl_scheduler_settings){.max_requests = 100}, false);
        while (t.sent < MOST_REQUESTS) {
            int64_t first = (int64_t)(sl_test_random(&seed) % TABLE),
                    rows = (int64_t)(sl_test_random(&seed) % 23);
            bad += first + rows > TABLE;
            ask(first, rows, 0);
            if (sl_test_random(&seed) % 4 == 0) uv_run(&t.loop, UV_RUN_ONCE);
        }
        finish(MOST_REQUESTS - bad, bad, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_waits_runs_together_and_a_bad_request_fails_alone),
        cmocka_unit_test(a_small_request_overtakes_a_large_one),
        cmocka_unit_test(clients_take_turns),
        cmocka_unit_test(the_work_of_an_expired_request_is_skipped),
        cmocka_unit_test(the_work_of_an_abandoned_request_is_skipped),
        cmocka_unit_test(a_full_queue_follows_its_policy),
        cmocka_unit_test(past_admission_a_deadline_is_refused_and_others_wait),
        cmocka_unit_test(a_deadline_is_answered_while_the_device_is_busy),
        cmocka_unit_test(a_stage_that_waits_runs_when_full_or_when_time_is_up),
        cmocka_unit_test(draining_answers_the_accepted_and_refuses_the_rest),
        cmocka_unit_test(a_flood_through_tiny_rings_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
