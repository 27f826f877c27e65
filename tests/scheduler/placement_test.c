/* Placement on hwloc's synthetic topologies, where a core's threads have neighbouring numbers. */
#include "scheduler/placement.h"

#include <hwloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "scheduler/crews.h"
#include "tests/support.h"

enum { MOST_STAGES = 24, NO_QUOTA = SL_MAX_CORES };

static const char two_sockets[] = "pack:2 [numa] core:64 pu:2";

static struct {
    sl_machine machine;
    sl_plan pipelines[MOST_STAGES];
    sl_cores named[MOST_STAGES];
    sl_demand demands[MOST_STAGES];
    sl_share shares[MOST_STAGES];
    size_t count;
} t;

static sl_cores cores_of(const char *list) {
    sl_status st;
    sl_cores cores = {0};
    assert_ok(sl_parse_cores(list, &cores, &st));
    return cores;
}

static int tear_down(void **state) {
    (void)state;
    sl_machine_deinit(&t.machine);
    return 0;
}

/* `usable` is NULL for all of its cores. */
static void build(const char *topology, const char *usable, int64_t quota) {
    sl_machine_deinit(&t.machine);
    t.machine = (sl_machine){0};
    t.count = 0;
    assert_int_equal(hwloc_topology_init(&t.machine.topology), 0);
    assert_int_equal(hwloc_topology_set_synthetic(t.machine.topology, topology), 0);
    assert_int_equal(hwloc_topology_load(t.machine.topology), 0);
    int threads = hwloc_get_nbobjs_by_type(t.machine.topology, HWLOC_OBJ_PU);
    for (int core = 0; core < threads; core++) sl_cores_add(&t.machine.cores, core);
    if (usable) t.machine.cores = cores_of(usable);
    sl_machine_survey(&t.machine, quota);
}

static sl_demand *add(int pipeline, double load, bool behind) {
    t.demands[t.count] = (sl_demand){&t.pipelines[pipeline], NULL, t.machine.workers, load, behind};
    return &t.demands[t.count++];
}

static void name(sl_demand *demand, sl_cores cores) {
    t.named[demand - t.demands] = cores;
    demand->named = &t.named[demand - t.demands];
}

static void place(void) { assert_true(sl_place_stages(&t.machine, t.demands, t.count, t.shares)); }

static sl_cores placed_on(size_t stage) {
    return sl_share_cores(&t.machine, &t.demands[stage], &t.shares[stage]);
}

#define assert_set(set, list) assert_string_equal(sl_cores_text((sl_cores[]){set}).text, list)

/* The physical cores that are this stage's by its load. */
static int own_cores(size_t stage) {
    int count = 0;
    for (int w = 0; t.shares[stage].how == SL_PLACED_BY_LOAD && w < t.machine.workers; w++)
        count += sl_cores_has(&t.shares[stage].first, w) && t.machine.first_thread[w] == w;
    return count;
}

static void workers_are_physical_cores_and_then_their_siblings(void **state) {
    (void)state;
    build(two_sockets, NULL, NO_QUOTA);
    assert_true(t.machine.pinned && t.machine.workers == 256 && t.machine.numa_nodes == 2);
    for (int w = 0; w < 256; w++) {
        assert_int_equal(t.machine.order[w], w % 128 * 2 + w / 128);
        assert_int_equal(t.machine.first_thread[w], w % 128);
        assert_int_equal(t.machine.node[w], w % 128 / 64);
    }
    build(two_sockets, "1-4", NO_QUOTA); /* thread 1 has its core to itself */
    assert_memory_equal(t.machine.order, ((int[]){1, 2, 4, 3}), 4 * sizeof(int));
    assert_int_equal(t.machine.numa_nodes, 1);
}

static void the_slowest_stage_gets_the_most(void **state) {
    (void)state;
    build("core:16 pu:1", NULL, NO_QUOTA);
    const double loads[] = {1, 5, 2, 0.01};
    for (size_t i = 0; i < SL_COUNT_OF(loads); i++) add(0, loads[i], true);
    place();
    assert_set(placed_on(0), "0-1");
    assert_set(placed_on(1), "2-11");
    assert_set(placed_on(2), "12-15");
    assert_int_equal(t.shares[3].how, SL_PLACED_ANYWHERE);
    assert_set(placed_on(3), "0-15");
    for (size_t i = 0; i < t.count; i++) assert_set(t.shares[i].allowed, "0-15");
}

static void named_cores_are_kept_even_while_idle(void **state) {
    (void)state;
    build("core:8 pu:1", NULL, NO_QUOTA);
    name(add(0, 0, false), cores_of("2-3"));
    add(1, 6, true);
    place();
    assert_set(t.shares[0].allowed, "2-3");
    assert_set(t.shares[1].allowed, "0-1,4-7");
    assert_set(placed_on(1), "0-1,4-7");
    name(&t.demands[0], cores_of("0-7")); /* the other must run somewhere */
    place();
    assert_set(placed_on(1), "0-7");
}

static void siblings_go_only_to_a_stage_with_replicas_to_spare(void **state) {
    (void)state;
    build("core:4 pu:2", NULL, NO_QUOTA);
    add(0, 1, true)->replicas = 2;
    add(0, 1, true);
    place();
    assert_set(placed_on(0), "0,2");
    assert_set(placed_on(1), "4-7");
}

static void the_sibling_of_a_named_thread_is_nobodys_own(void **state) {
    (void)state;
    build("core:3 pu:2", NULL, NO_QUOTA);
    name(add(0, 1, true), cores_of("1"));
    add(0, 1, true);
    place();
    assert_set(placed_on(1), "2-5");
    assert_int_equal(sl_cores_count(&t.shares[1].allowed), 5);
}

static void a_stage_and_its_memory_stay_on_one_socket_where_they_fit(void **state) {
    (void)state;
    build(two_sockets, NULL, NO_QUOTA);
    add(0, 40, true);
    add(0, 64, true);
    add(0, 24, true);
    place();
    assert_set(placed_on(0), "0-79");
    assert_set(placed_on(1), "128-255");
    assert_set(placed_on(2), "80-127");
    for (size_t i = 0; i < t.count; i++) assert_set(t.shares[i].nodes, i == 1 ? "1" : "0");

    t.count = 1;
    place();
    assert_set(t.shares[0].nodes, "0-1");
    name(&t.demands[0], cores_of("0,128-191"));
    place();
    assert_set(t.shares[0].nodes, "1");
}

static void pipelines_share_equally_but_for_what_one_does_not_need(void **state) {
    (void)state;
    build(two_sockets, NULL, NO_QUOTA);
    add(0, 120, true);
    sl_demand *other = add(1, 8, true);
    place();
    assert_true(own_cores(0) == 64 && own_cores(1) == 64);
    other->behind = false;
    place();
    assert_true(own_cores(0) == 118 && own_cores(1) == 10);
    other->load = 0;
    place();
    assert_true(own_cores(0) == 128 && t.shares[1].due == 0);
    assert_set(t.shares[1].first, "0-255"); /* so that its next request has its turn at once */
    *other = (sl_demand){other->pipeline, NULL, 3, 3, true};
    place();
    assert_true(own_cores(0) == 125 && own_cores(1) == 3);
}

static void more_pipelines_than_cores_take_turns(void **state) {
    (void)state;
    build("core:2 pu:1", NULL, NO_QUOTA);
    for (int i = 0; i < 3; i++) add(i, 1 + i, true);
    place();
    for (size_t i = 0; i < t.count; i++) {
        assert_int_equal(t.shares[i].how, SL_PLACED_ANYWHERE);
        assert_float_equal(t.shares[i].due, 2.0 / 3, 1e-6);
    }
}

static void under_a_quota_nothing_is_pinned_or_bound(void **state) {
    (void)state;
    build(two_sockets, NULL, 4);
    assert_true(!t.machine.pinned && t.machine.workers == 4);
    name(add(0, 1, true), cores_of("200"));
    add(0, 1, true);
    place();
    for (size_t i = 0; i < t.count; i++) {
        assert_set(t.shares[i].first, "0-3");
        assert_int_equal(sl_cores_count(&t.shares[i].nodes), 0);
    }
}

static void a_crew_ends_at_a_socket_a_group_and_the_siblings(void **state) {
    (void)state;
    int leaders[SL_MAX_CORES], calls[SL_MAX_CORES];
    build("pack:2 [numa] core:4 pu:2", NULL, NO_QUOTA);
    name(add(0, 1, true), cores_of("12-15"));
    add(0, 1, true);
    place();
    sl_crews_form(&t.machine, t.demands, t.count, 3, leaders);
    const int expected[] = {0, 0, 0, 3, 4, 4, 6, 6, 8, 8, 8, 11, 12, 12, 14, 14};
    assert_memory_equal(leaders, expected, sizeof expected);
    sl_crews_order_calls(&t.machine, leaders, &t.shares[1], calls);
    assert_memory_equal(calls, ((int[]){0, 3, 4, 1, 5, 2}), 6 * sizeof(int));
}

static void add_random_stages(uint64_t *seed) {
    t.count = 0;
    size_t count = 1 + sl_test_random(seed) % MOST_STAGES;
    for (int pipeline = 0; t.count < count; pipeline += sl_test_random(seed) % 3 == 0) {
        double load = (double)(sl_test_random(seed) % 5) * (double)(sl_test_random(seed) % 999);
        sl_demand *demand = add(pipeline, load / 100, sl_test_random(seed) % 2);
        int worker = (int)(sl_test_random(seed) % (uint64_t)t.machine.workers);
        if (sl_test_random(seed) % 4 == 0) demand->replicas = 1 + worker;
        if (sl_test_random(seed) % 8) continue;
        sl_cores cores = {0};
        sl_cores_add(&cores, t.machine.order[worker]);
        name(demand, cores);
    }
}

static void check_stage(size_t stage, const sl_cores *shared, sl_cores *owned) {
    const sl_demand *demand = &t.demands[stage];
    const sl_share *share = &t.shares[stage];
    assert_true(sl_cores_count(&share->first) > 0);
    assert_memory_equal(demand->named ? (sl_cores[]){placed_on(stage)} : &share->allowed,
                        demand->named ? demand->named : shared, sizeof(sl_cores));
    for (int w = 0; share->how == SL_PLACED_BY_LOAD && w < t.machine.workers; w++) {
        if (!sl_cores_has(&share->first, w)) continue;
        assert_true(sl_cores_has(shared, w) && !sl_cores_has(owned, w));
        sl_cores_add(owned, w);
    }
    assert_true(own_cores(stage) <= demand->replicas);
    for (size_t other = 0; !demand->named && other < t.count; other++)
        if (t.demands[other].pipeline == demand->pipeline && t.demands[other].load < demand->load)
            assert_true(own_cores(stage) >= SL_MIN(own_cores(other), demand->replicas));
}

static void check_calls(const sl_share *share) {
    int leaders[SL_MAX_CORES], calls[SL_MAX_CORES];
    sl_crews_form(&t.machine, t.demands, t.count, 8, leaders);
    sl_crews_order_calls(&t.machine, leaders, share, calls);
    sl_cores called = {0};
    for (int i = 0; i < t.machine.workers; i++) {
        int first = t.machine.first_thread[calls[i]];
        sl_cores_add(&called, calls[i]);
        assert_true(sl_cores_has(&called, first) || !sl_cores_has(&share->allowed, first));
    }
    assert_int_equal(sl_cores_count(&called), t.machine.workers);
}

static void random_demands_keep_every_rule(void **state) {
    (void)state;
    const char *const topologies[] = {"pu:1",
                                      "core:1 pu:2",
                                      "core:7 pu:1",
                                      "pack:2 [numa] core:3 pu:4",
                                      "pack:2 group:4 [numa] core:16 pu:1",
                                      two_sockets};
    uint64_t seed = 5;
    for (size_t i = 0; i < SL_COUNT_OF(topologies); i++) {
        build(topologies[i], NULL, NO_QUOTA);
        for (int round = 0; round < 150; round++) {
            add_random_stages(&seed);
            place();
            sl_cores owned = {0}, shared = sl_shared_workers(&t.machine, t.demands, t.count);
            for (size_t stage = 0; stage < t.count; stage++) check_stage(stage, &shared, &owned);
            check_calls(&t.shares[0]);
        }
    }
}

static hwloc_membind_policy_t policy_at(const char *page) {
    hwloc_membind_policy_t policy;
    hwloc_bitmap_t nodes = hwloc_bitmap_alloc();
    int error = hwloc_get_area_membind(t.machine.topology, page, 1, nodes, &policy,
                                       HWLOC_MEMBIND_BYNODESET);
    hwloc_bitmap_free(nodes);
    assert_int_equal(error, 0);
    return policy;
}

static void on_this_machine_only_a_blocks_whole_pages_are_bound(void **state) {
    (void)state;
    sl_status st;
    assert_ok(sl_machine_init(&t.machine, &(sl_scheduler_settings){0}, &st));
    sl_cores nodes = {0};
    sl_cores_add(&nodes, t.machine.node[0]);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    bool bound = sl_machine_bind(&t.machine, pages + 1, 3 * page - 2, &nodes);
    for (size_t i = 0; bound && i < 3; i++)
        assert_int_equal(policy_at(pages + i * page) == HWLOC_MEMBIND_BIND, i == 1);
    munmap(pages, 3 * page);
    if (!bound) skip(); /* containers often forbid it */
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(workers_are_physical_cores_and_then_their_siblings),
        TEST(the_slowest_stage_gets_the_most),
        TEST(named_cores_are_kept_even_while_idle),
        TEST(siblings_go_only_to_a_stage_with_replicas_to_spare),
        TEST(the_sibling_of_a_named_thread_is_nobodys_own),
        TEST(a_stage_and_its_memory_stay_on_one_socket_where_they_fit),
        TEST(pipelines_share_equally_but_for_what_one_does_not_need),
        TEST(more_pipelines_than_cores_take_turns),
        TEST(under_a_quota_nothing_is_pinned_or_bound),
        TEST(a_crew_ends_at_a_socket_a_group_and_the_siblings),
        TEST(random_demands_keep_every_rule),
        TEST(on_this_machine_only_a_blocks_whole_pages_are_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
