/* Inputs large enough to be shared out give the same answers to a team as to one thread. */
#include <math.h>

#include "engine/executor.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "tests/support.h"

typedef struct {
    const sl_op *op;
    const char *attributes;
    sl_dim x[3];
    int other_rank; /* 0 for none */
    sl_dim other[3];
} example;

static const example examples[] = {
    {&sl_op_add, NULL, {7, 300, 70}, 2, {300, 1}},
    {&sl_op_mul, NULL, {5, 9, 3001}, 3, {5, 1, 3001}},
    {&sl_op_cast, "to=float16", {7, 300, 70}},
    {&sl_op_gelu, NULL, {7, 300, 70}},
    {&sl_op_softmax, NULL, {7, 300, 70}},
    {&sl_op_softmax, "axis=1", {7, 300, 70}},
    {&sl_op_softmax, NULL, {1, 3, 70001}},
    {&sl_op_softmax, "log=1", {1, 3, 70001}},
    {&sl_op_layer_norm, NULL, {7, 301, 70}, 1, {70}},
    {&sl_op_pool, "normalize=1", {40, 30, 200}, 2, {40, 30}},
};

static void check(const example *e) {
    sl_status st;
    sl_graph *graph = sl_graph_create("test");
    sl_value *operands[] = {
        sl_test_input(graph, "x", SL_F32, e->x, 3),
        e->other_rank ? sl_test_constant(graph, SL_F32, NULL, e->other, e->other_rank) : NULL};
    sl_value *y = sl_test_node(graph, e->op, e->attributes, operands, operands[1] ? 2 : 1);
    assert_true(sl_graph_output(graph, "y", y));

    sl_tensor x = sl_test_tensor(SL_F32, NULL, e->x, 3), alone, shared;
    for (int i = 0; i < 20000; i++) ((float *)x.data)[i] = -INFINITY; /* whole pieces of a row */
    assert_ok(sl_graph_run(graph, &x, &alone, 1, &st));
    assert_ok(sl_graph_run(graph, &x, &shared, 3, &st));
    sl_test_close(&shared, &alone, 0);
    sl_tensor_release(&x);
    sl_tensor_release(&alone);
    sl_tensor_release(&shared);
    sl_graph_destroy(graph);
}

static void a_team_agrees_with_one_thread(void **state) {
    (void)state;
    for (size_t i = 0; i < SL_COUNT_OF(examples); i++) check(&examples[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_team_agrees_with_one_thread)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
