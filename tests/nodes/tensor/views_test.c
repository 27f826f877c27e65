/* Which results share their input's memory, and that sharing never changes one. */
#include "engine/executor.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

static sl_graph *graph;
static sl_tensor data;
static sl_value *input, *constant; /* both stand for `data` */

static int set_up(void **state) {
    (void)state;
    graph = sl_graph_create("test");
    data = sl_test_tensor(SL_F32, NULL, SL_DIMS(4, 6, 1, 10));
    input = sl_test_input(graph, "x", SL_F32, data.shape, data.rank);
    constant = sl_graph_constant(graph, "c", &data);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sl_graph_destroy(graph);
    sl_tensor_release(&data);
    return 0;
}

#define OP(name, attributes, ...) SL_NODE(graph, &sl_op_##name, attributes, __VA_ARGS__)
#define LIST(...) sl_graph_integers(graph, "list", SL_DIMS(__VA_ARGS__))

static sl_value *number(int64_t value) { return sl_graph_integers(graph, "number", &value, -1); }

/* Folding copies at every node, so the same chain on the constant is the reference for the views.
 * Tells whether the result lay in the input's memory. */
static bool is_view(sl_value *viewed, const sl_value *folded) {
    sl_status st;
    sl_tensor got[64];
    assert_true(graph->outputs.count < SL_COUNT_OF(got) && sl_value_constant(folded));
    assert_true(sl_graph_output(graph, viewed->name, viewed));
    assert_ok(sl_graph_run(graph, &data, got, 1, &st));
    const sl_tensor *last = &got[graph->outputs.count - 1];
    sl_test_close(last, &folded->tensor, 0);
    bool shared = last->buffer == data.buffer;
    for (size_t i = 0; i < graph->outputs.count; i++) sl_tensor_release(&got[i]);
    return shared;
}

#define assert_view(expected, chain)                                                               \
    do {                                                                                           \
        sl_value *x = input, *viewed = (chain);                                                    \
        x = constant;                                                                              \
        assert_int_equal(is_view(viewed, chain), expected);                                        \
    } while (0)

static sl_value *flip(sl_value *x) {
    return OP(slice, NULL, x, LIST(-1), LIST(INT64_MIN), LIST(1), LIST(-1));
}

static void contiguous_results_are_not_copied(void **state) {
    (void)state;
    assert_view(true, OP(identity, NULL, x));
    assert_view(true, OP(reshape, NULL, x, LIST(3, 1, 16, 5)));
    assert_view(true, OP(unsqueeze, NULL, OP(squeeze, NULL, x), LIST(0)));
    assert_view(true, OP(slice, NULL, x, LIST(1), LIST(3)));
    assert_view(true, OP(split, "parts=2", x)->producer->out[1]);
    assert_view(true, OP(gather, NULL, x, number(-1)));
    assert_view(true, OP(expand, NULL, x, LIST(1, 1, 1, 1, 1)));
}

static void strides_pass_through_chains(void **state) {
    (void)state;
    assert_view(true, OP(transpose, NULL, OP(transpose, NULL, x)));
    assert_view(true, flip(flip(x)));
    assert_view(true, OP(gather, "axis=2", OP(expand, NULL, x, LIST(5, 1)), number(3)));
    sl_value *shape = LIST(2, 5, 3, 8);
    assert_view(true, OP(transpose, "perm=2,3,0,1",
                         OP(reshape, NULL, OP(transpose, "perm=3,2,0,1", x), shape)));
}

static void gaps_are_closed_by_a_copy(void **state) {
    (void)state;
    assert_view(false, OP(flatten, NULL, OP(transpose, NULL, x)));
    assert_view(false, OP(reshape, NULL, flip(x), LIST(8, 3, 10)));
    assert_view(false, OP(reshape, NULL, flip(x), LIST(4, 2, 3, 5, 2)));
    assert_view(false, OP(reshape, NULL, OP(expand, NULL, x, LIST(2, 1)), LIST(-1, 4)));
    assert_view(false, OP(gather, "axis=1", OP(transpose, NULL, flip(x)), LIST(0, -1)));
    assert_view(false, OP(concat, "axis=2", flip(x), OP(expand, NULL, x, LIST(3, 1))));
    assert_view(false, OP(stack, "axis=-1", flip(x), x));
    assert_view(false, OP(tile, NULL, flip(x), LIST(2, 1, 3, 2)));
    assert_view(false, OP(split, "axis=1 parts=3", flip(x))->producer->out[2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(contiguous_results_are_not_copied, set_up, tear_down),
        cmocka_unit_test_setup_teardown(strides_pass_through_chains, set_up, tear_down),
        cmocka_unit_test_setup_teardown(gaps_are_closed_by_a_copy, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
