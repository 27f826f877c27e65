/* What the operators tell the planner: derived dimensions, kept axes and block kernels. */
#include "engine/infer.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "tests/support.h"

enum { MIXED = SL_AXIS_MIXED };

static sl_graph *graph;
static sl_dim rows, tokens;

static int set_up(void **state) {
    (void)state;
    graph = sl_graph_create("test");
    if (!graph) return -1;
    rows = graph->rows;
    tokens = sl_dim_named(graph->symbols, "tokens");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sl_graph_destroy(graph);
    return 0;
}

/* A list as the shape operator would give it. */
static sl_value *list(const sl_dim dims[], int count) {
    sl_value *value = sl_test_constant(graph, SL_I64, dims, SL_DIMS(count));
    for (int i = 0; i < count; i++) value->symbolic |= !sl_dim_known(graph->symbols, dims[i]);
    return value;
}

#define LIST(...) list(SL_DIMS(__VA_ARGS__))
#define OP(name, attributes, ...) SL_NODE(graph, &sl_op_##name, attributes, __VA_ARGS__)
#define INPUT(dtype, ...) sl_test_input(graph, "x", dtype, SL_DIMS(__VA_ARGS__))

static void expect(const sl_value *value, const sl_dim dims[], int count) {
    assert_non_null(value->tensor.data);
    assert_int_equal(sl_tensor_count(&value->tensor), count);
    for (int i = 0; i < count; i++)
        assert_string_equal(sl_dim_text(graph->symbols, sl_tensor_integer(&value->tensor, i)).text,
                            sl_dim_text(graph->symbols, dims[i]).text);
}

#define EXPECT(value, ...) expect(value, SL_DIMS(__VA_ARGS__))
#define EXPECT_OPEN(value) assert_null((value)->tensor.data)

static void arithmetic_passes_symbols(void **state) {
    (void)state;
    sl_symbols *symbols = graph->symbols;
    sl_value *shape = LIST(rows, tokens, 7), *twelve = LIST(12);
    sl_value *larger = OP(mul, NULL, shape, twelve);
    EXPECT(larger, sl_dim_mul(symbols, rows, 12), sl_dim_mul(symbols, tokens, 12), 84);
    EXPECT(OP(div, NULL, larger, twelve), rows, tokens, 7);
    EXPECT(OP(sub, NULL, OP(add, NULL, shape, twelve), shape), 12, 12, 12);
    EXPECT(OP(sum, NULL, shape, OP(neg, NULL, shape), twelve), 12, 12, 12);
    EXPECT(OP(abs, NULL, OP(neg, NULL, shape)), rows, tokens, 7);
    EXPECT(OP(max, NULL, shape, LIST(0), LIST(-1)), rows, tokens, 7);
    EXPECT(OP(min, NULL, shape, LIST(-1)), -1, -1, -1);
    EXPECT(OP(mod, NULL, larger, LIST(4, -3, -5)), 0, 0, -1);
    EXPECT(OP(cast, "to=int64", shape), rows, tokens, 7);
    EXPECT(OP(reduce_prod, NULL, shape), sl_dim_product(symbols, SL_DIMS(rows, tokens, 7)));

    EXPECT_OPEN(OP(div, NULL, shape, LIST(0)));
    EXPECT_OPEN(OP(mod, NULL, shape, LIST(0)));
    EXPECT_OPEN(OP(mod, NULL, OP(neg, NULL, shape), twelve));
    EXPECT_OPEN(OP(pow, NULL, shape, twelve));
    EXPECT_OPEN(OP(clip, NULL, shape, twelve, twelve));
    EXPECT_OPEN(OP(cast, "to=float32", shape));
    EXPECT_OPEN(OP(reduce_mean, NULL, shape));
}

static void comparisons_fold_only_when_sure(void **state) {
    (void)state;
    sl_value *shape = LIST(rows, -1, tokens), *sizes = LIST(rows, tokens), *zero = LIST(0);
    EXPECT(OP(where, NULL, OP(equal, NULL, shape, LIST(-1)), LIST(1), shape), rows, 1, tokens);
    EXPECT(OP(equal, NULL, sizes, sizes), true, true);
    EXPECT(OP(greater_or_equal, NULL, shape, zero), true, false, true);
    EXPECT(OP(less, NULL, sizes, zero), false, false);
    EXPECT(OP(less, NULL, sizes, OP(add, NULL, sizes, LIST(1))), true, true);
    EXPECT(OP(less_or_equal, NULL, zero, sizes), true, true);

    EXPECT_OPEN(OP(equal, NULL, sizes, zero));
    EXPECT_OPEN(OP(equal, NULL, sizes, LIST(1)));
    EXPECT_OPEN(OP(equal, NULL, sizes, LIST(tokens, rows)));
    EXPECT_OPEN(OP(greater, NULL, sizes, zero));
    EXPECT_OPEN(OP(less, NULL, sizes, LIST(512)));
}

static void expect_axes(const sl_value *value, int input, const sl_dim axes[], int count) {
    for (int axis = 0; axis < count; axis++)
        assert_int_equal(sl_node_map_axis(graph, value->producer, input, axis), axes[axis]);
}

#define AXES(value, input, ...) expect_axes(value, input, SL_DIMS(__VA_ARGS__))

static void axes_are_mapped_exactly(void **state) {
    (void)state;
    sl_value *x = INPUT(SL_F32, rows, tokens, 8), *mask = INPUT(SL_I64, rows, tokens);
    sl_value *gain = sl_test_constant(graph, SL_F32, NULL, SL_DIMS(8));
    AXES(OP(add, NULL, x, INPUT(SL_F32, tokens, 1)), 1, 1);
    AXES(OP(cast, "to=int32", x), 0, 0, 1, 2);
    AXES(OP(cast_like, NULL, mask, x), 1, 0, 1, MIXED);
    AXES(OP(cum_sum, NULL, mask, LIST(-1)), 0, 0, MIXED);
    AXES(OP(cum_sum, NULL, mask, LIST(0)), 0, MIXED, 1);
    AXES(OP(reduce_mean, NULL, x, LIST(-1)), 0, 0, 1, MIXED);
    AXES(OP(reduce_sum, "keepdims=0", x, LIST(0)), 0, MIXED, 0, 1);
    AXES(OP(reduce_max, NULL, x), 0, MIXED, MIXED, MIXED);
    AXES(OP(reduce_max, "noop_with_empty_axes=1", x), 0, 0, 1, 2);
    AXES(OP(reduce_sum, NULL, x, INPUT(SL_I64, 1)), 0, MIXED, MIXED, MIXED);
    AXES(OP(softmax, NULL, x), 0, 0, 1, MIXED);
    AXES(OP(softmax, "axis=0", x), 0, MIXED, 1, 2);
    AXES(OP(layer_norm, NULL, x, gain), 0, 0, 1, MIXED);
    AXES(OP(layer_norm, "axis=-2", x, gain), 0, 0, MIXED, MIXED);
    AXES(OP(layer_norm, NULL, x, gain), 1, MIXED);
    AXES(OP(pool, NULL, x, mask), 0, 0, MIXED, 1);
    AXES(OP(pool, "normalize=1", x, mask), 0, 0, MIXED, MIXED);
    AXES(OP(pool, NULL, x, mask), 1, 0, MIXED);
}

static void block_kernels_chain_in_place(void **state) {
    (void)state;
    sl_value *x = INPUT(SL_F32, rows), *ids = INPUT(SL_I64, rows);
    sl_value *chain[] = {OP(scale, "factor=2 bias=-3", x), OP(relu, NULL, x), OP(max, NULL, x, x)};
    float values[] = {0, 2, 4}, second[] = {-1, 3, 0};
    for (size_t i = 0; i < SL_COUNT_OF(chain); i++) {
        const sl_elementwise *what = sl_elementwise_f32(chain[i]->producer);
        assert_true(what->f32(&(sl_block){.out = values,
                                          .in = {values, second},
                                          .count = 3,
                                          .function = what->function,
                                          .attr = chain[i]->producer->attr,
                                          .kernels = sl_variant_best(sl_elementwise_variants)}));
    }
    assert_memory_equal(values, ((float[]){0, 3, 5}), sizeof values);

    assert_null(sl_elementwise_f32(OP(pow, NULL, x, ids)->producer));
    assert_null(sl_elementwise_f32(OP(less, NULL, x, x)->producer));
    assert_null(sl_elementwise_f32(OP(max, NULL, x, x, x)->producer));
    assert_null(sl_elementwise_f32(OP(mean, NULL, x, x)->producer));
    assert_null(sl_elementwise_f32(OP(softmax, NULL, x)->producer));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_passes_symbols),
        cmocka_unit_test(comparisons_fold_only_when_sure),
        cmocka_unit_test(axes_are_mapped_exactly),
        cmocka_unit_test(block_kernels_chain_in_place),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
