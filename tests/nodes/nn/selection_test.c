/* Neither the size of the team nor fusion changes a bit of what softmax and top_k give. */
#include <math.h>
#include <stdio.h>

#include "engine/executor.h"
#include "nodes/nn/ops.h"
#include "tests/support.h"

typedef struct {
    sl_dim shape[2];
    int64_t k;
    int axis;
} example;

static const int teams[] = {1, 2, 5};

/* Few distinct numbers, so that ties cross the pieces of a line. */
static sl_tensor scores(sl_dtype dtype, const example *e, double step) {
    uint64_t seed = 5;
    sl_tensor x = sl_test_tensor(dtype, NULL, e->shape, 2);
    for (int64_t i = 0; i < sl_tensor_count(&x); i++)
        sl_store_real(dtype, x.data, i, (double)(sl_test_random(&seed) % 4001) * step);
    return x;
}

static sl_graph *graph_for(const sl_tensor *x, const example *e, const sl_op *op,
                           const char *attributes, const char *softmax) {
    sl_graph *graph = sl_graph_create("test");
    sl_value *value = sl_test_input(graph, "x", x->dtype, x->shape, 2);
    if (softmax) value = SL_NODE(graph, &sl_op_softmax, softmax, value);
    value = SL_NODE(graph, op, attributes, value, sl_graph_integers(graph, "k", &e->k, 1));
    assert_true(sl_graph_output(graph, "values", value));
    assert_true(sl_graph_output(graph, "indices", value->producer->out[1]));
    return graph;
}

static void check_teams(const sl_graph *graph, const sl_graph *reference, const sl_tensor *x) {
    sl_status st;
    sl_tensor want[2], got[2];
    assert_ok(sl_graph_run(reference, x, want, 1, &st));
    for (size_t t = 0; t < SL_COUNT_OF(teams); t++) {
        assert_ok(sl_graph_run(graph, x, got, teams[t], &st));
        for (int i = 0; i < 2; i++) {
            sl_test_close(&got[i], &want[i], 0);
            sl_tensor_release(&got[i]);
        }
    }
    for (int i = 0; i < 2; i++) sl_tensor_release(&want[i]);
}

static void top_k_is_the_same_for_any_team(void **state) {
    (void)state;
    const example examples[] = {{{1, 300001}, 100, 1}, {{3, 200003}, 1, 1}, {{1, 20001}, 20001, 1},
                                {{50001, 3}, 9000, 0}, {{900, 70}, 5, 0},   {{900, 70}, 5, 1}};
    const sl_dtype types[] = {SL_F32, SL_BF16, SL_F64, SL_I64};
    for (size_t i = 0; i < SL_COUNT_OF(examples) * SL_COUNT_OF(types); i++) {
        const example *e = &examples[i / SL_COUNT_OF(types)];
        char attributes[40];
        snprintf(attributes, sizeof attributes, "axis=%d largest=%d", e->axis, i % 3 != 0);
        sl_tensor x = scores(types[i % SL_COUNT_OF(types)], e, 1);
        sl_graph *graph = graph_for(&x, e, &sl_op_top_k, attributes, NULL);
        check_teams(graph, graph, &x);
        sl_graph_destroy(graph);
        sl_tensor_release(&x);
    }
}

/* The first rows get a NaN, a +inf, nothing but -inf, and -inf but for one number. */
static void spoil(const sl_tensor *x) {
    float *data = x->data;
    const int64_t n = x->shape[1];
    data[n / 2] = NAN;
    data[n + n / 3] = INFINITY;
    for (int64_t i = 2 * n; i < 4 * n - 1; i++) data[i] = -INFINITY;
}

static void check_fusion(const example *e, double step) {
    sl_tensor x = scores(SL_F32, e, step);
    if (e->shape[0] > 4) spoil(&x);
    for (int mode = 0; mode < 4; mode++) {
        const char *log = mode & 1 ? "log=1" : "log=0";
        const char *largest = mode & 2 ? "largest=1" : "largest=0";
        char both[40];
        snprintf(both, sizeof both, "%s %s", log, largest);
        sl_graph *fused = graph_for(&x, e, &sl_op_softmax_top_k, both, NULL);
        sl_graph *pair = graph_for(&x, e, &sl_op_top_k, largest, log);
        check_teams(fused, pair, &x);
        sl_graph_destroy(fused);
        sl_graph_destroy(pair);
    }
    sl_tensor_release(&x);
}

/* Tiny steps round to one probability, and huge ones underflow to 0. */
static void the_fused_operator_equals_the_pair(void **state) {
    (void)state;
    const example examples[] = {{{600, 10}, 3},    {{40, 1000}, 5},    {{9, 30522}, 50},
                                {{6, 5000}, 5000}, {{1, 300001}, 100}, {{5, 66000}, 2000}};
    const double steps[] = {1e-11, 1e-8, 0.003, 70};
    for (size_t i = 0; i < SL_COUNT_OF(examples); i++)
        for (size_t s = 0; s < SL_COUNT_OF(steps); s++) check_fusion(&examples[i], steps[s]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(top_k_is_the_same_for_any_team),
        cmocka_unit_test(the_fused_operator_equals_the_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
