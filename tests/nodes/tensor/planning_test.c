/* What the operators tell the planner: symbolic shapes, and which axes they keep. */
#include "engine/infer.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

static sl_graph *graph;
static sl_dim rows, tokens;

static int set_up(void **state) {
    (void)state;
    graph = sl_graph_create("test");
    rows = graph->rows;
    tokens = sl_dim_named(graph->symbols, "tokens");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    sl_graph_destroy(graph);
    return 0;
}

#define OP(name, attributes, ...) SL_NODE(graph, &sl_op_##name, attributes, __VA_ARGS__)
#define INPUT(...) sl_test_input(graph, "x", SL_F32, SL_DIMS(__VA_ARGS__))
#define IDS(...) sl_test_input(graph, "ids", SL_I64, SL_DIMS(__VA_ARGS__))
#define LIST(...) sl_graph_integers(graph, "list", SL_DIMS(__VA_ARGS__))
/* A list with symbols in it comes from a shape. */
#define SIZES(...) OP(shape, NULL, INPUT(__VA_ARGS__))

static sl_value *number(int64_t value) { return sl_graph_integers(graph, "number", &value, -1); }
static sl_value *as_number(sl_dim dim) { return OP(squeeze, NULL, SIZES(dim)); }
static sl_dim times(sl_dim a, sl_dim b) { return sl_dim_mul(graph->symbols, a, b); }

#define assert_shape(value, ...)                                                                   \
    assert_string_equal(sl_shape_text(graph->symbols, &(value)->tensor).text,                      \
                        sl_dims_text(graph->symbols, SL_DIMS(__VA_ARGS__)).text)

/* For each axis of an input, the digit of the axis that it becomes, or - where it is mixed. */
static sl_text kept(const sl_value *output, int input) {
    sl_text text = {""};
    for (int a = 0; a < output->producer->in[input]->tensor.rank; a++) {
        int to = sl_node_map_axis(graph, output->producer, input, a);
        text.text[a] = (char)(to == SL_AXIS_MIXED ? '-' : '0' + to);
    }
    return text;
}
#define assert_kept(output, input, want) assert_string_equal(kept(output, input).text, want)

static void an_exporters_shape_arithmetic_is_settled_while_planning(void **state) {
    (void)state;
    sl_value *x = INPUT(rows, tokens, 384), *shape = OP(shape, NULL, x);
    sl_value *first = OP(unsqueeze, NULL, OP(gather, NULL, shape, number(0)), LIST(0));
    sl_value *second = OP(slice, NULL, shape, LIST(-2), LIST(-1));
    sl_value *heads = OP(reshape, NULL, x, OP(concat, "axis=0", first, second, LIST(-1, 32)));
    assert_shape(heads, rows, tokens, 12, 32);
    assert_shape(OP(reshape, NULL, heads, LIST(-1, 384)), times(rows, tokens), 384);
    assert_shape(OP(reshape, NULL, heads, LIST(0, 0, -1)), rows, tokens, 384);
    assert_shape(OP(reshape, NULL, x, OP(size, NULL, x)), times(times(rows, tokens), 384));
    assert_shape(OP(constant_of_shape, NULL, OP(shape, "start=-2", x)), tokens, 384);
}

static void sizes_follow_their_symbols(void **state) {
    (void)state;
    sl_value *x = INPUT(rows, tokens);
    assert_shape(OP(slice, NULL, INPUT(1, 512), LIST(0), SIZES(tokens), LIST(1)), 1,
                 sl_dim_min(graph->symbols, tokens, 512));
    assert_shape(OP(slice, NULL, x, LIST(0, 0), LIST(INT64_MAX, INT32_MAX)), rows, tokens);
    assert_shape(OP(slice, NULL, x, LIST(0), SIZES(tokens), LIST(1)), rows, tokens);
    assert_shape(OP(range, NULL, number(0), as_number(tokens), number(1)), tokens);
    assert_shape(OP(range, NULL, as_number(times(tokens, 2)), number(0), number(-2)), tokens);
    assert_shape(OP(expand, NULL, INPUT(1, tokens), SIZES(rows, 1, 1)), rows, 1, tokens);
    assert_shape(OP(tile, NULL, x, LIST(1, 3)), rows, times(tokens, 3));
    assert_shape(OP(concat, "axis=1", x, x), rows, times(tokens, 2));
    assert_shape(OP(split, "axis=1 parts=3", INPUT(rows, times(tokens, 3)))->producer->out[2], rows,
                 tokens);
}

static void a_rank_that_the_data_decides_stays_unknown(void **state) {
    (void)state;
    assert_int_equal(OP(squeeze, NULL, INPUT(rows, 1))->tensor.rank, SL_UNKNOWN_RANK);
    assert_int_equal(OP(unsqueeze, NULL, INPUT(2), SIZES(rows))->tensor.rank, SL_UNKNOWN_RANK);
    sl_value *picked = OP(gather_nd, NULL, INPUT(4, 4), IDS(rows, tokens));
    assert_int_equal(picked->tensor.rank, SL_UNKNOWN_RANK);
    assert_kept(picked, 1, "--");
}

static int64_t value_of(void *context, sl_dim symbol) {
    return ((const int64_t *)context)[symbol != rows];
}

/* The planned size of a slice of `rows` entries, for each of its values and those of `tokens`, is
 * the size that the same slice of plain numbers has. */
static void check_slice(sl_dim start, sl_dim end, int64_t step) {
    sl_value *planned = OP(slice, NULL, INPUT(rows), SIZES(start), SIZES(end), LIST(0), LIST(step));
    for (int i = 0; i < 16; i++) {
        int64_t values[] = {i % 4, i / 4 * INT64_C(3)}, size, from, to;
        assert_true(
            sl_dim_evaluate(graph->symbols, planned->tensor.shape[0], value_of, values, &size));
        assert_true(sl_dim_evaluate(graph->symbols, start, value_of, values, &from));
        assert_true(sl_dim_evaluate(graph->symbols, end, value_of, values, &to));
        assert_shape(OP(slice, NULL, INPUT(values[0]), LIST(from), LIST(to), LIST(0), LIST(step)),
                     size);
    }
}

static void symbolic_slices_agree_with_plain_ones(void **state) {
    (void)state;
    const sl_dim bounds[] = {0,         2,         -1,
                             INT64_MAX, INT64_MIN, times(tokens, -1),
                             rows,      tokens,    sl_dim_sub(graph->symbols, tokens, 2)};
    const int64_t steps[] = {1, 2, -1, -2, INT64_MAX, INT64_MIN};
    for (size_t s = 0; s < SL_COUNT_OF(bounds); s++)
        for (size_t e = 0; e < SL_COUNT_OF(bounds); e++)
            for (size_t i = 0; i < SL_COUNT_OF(steps); i++)
                check_slice(bounds[s], bounds[e], steps[i]);
}

static void reshaping_keeps_outer_factors(void **state) {
    (void)state;
    sl_value *x = INPUT(rows, 12, tokens, 32);
    sl_value *merged = OP(reshape, NULL, x, SIZES(-1, tokens, 32));
    assert_kept(merged, 0, "0-12");
    assert_kept(merged, 1, "-");
    assert_kept(OP(reshape, NULL, merged, SIZES(rows, 12, tokens, 32)), 0, "023");
    assert_kept(OP(reshape, NULL, merged, SIZES(12, rows, tokens, 32)), 0, "-23");
    assert_kept(OP(reshape, NULL, x, SIZES(12, rows, tokens, 32)), 0, "--23");
    assert_kept(OP(reshape, NULL, INPUT(rows, 3), LIST(-1, 2)), 0, "--");
    assert_kept(OP(reshape, NULL, INPUT(rows, 4), LIST(2, 4)), 0, "--");
    assert_kept(OP(flatten, "axis=2", x), 0, "0-1-");
    assert_kept(OP(flatten, "axis=0", x), 0, "1---");
    assert_kept(OP(unsqueeze, NULL, x, LIST(0, 2)), 0, "1345");
    assert_kept(OP(squeeze, NULL, INPUT(1, rows, 5), LIST(0)), 0, "-01");
    assert_kept(OP(squeeze, NULL, INPUT(rows, 5), LIST(0)), 0, "--");
    assert_kept(OP(identity, NULL, x), 0, "0123");
}

static void moving_keeps_the_axes_that_it_leaves_whole(void **state) {
    (void)state;
    sl_value *x = INPUT(rows, tokens, 6);
    assert_kept(OP(transpose, "perm=1,2,0", x), 0, "201");
    assert_kept(OP(transpose, NULL, x), 0, "210");
    assert_kept(OP(concat, "axis=-1", x, x), 1, "01-");
    assert_kept(OP(concat, "axis=0", x, x), 0, "-12");
    assert_kept(OP(concat, "axis=2", x, INPUT(3, tokens, 1)), 0, "-1-");
    assert_kept(OP(stack, "axis=1", x, x), 1, "023");
    assert_kept(OP(split, "axis=2 parts=2", x), 0, "01-");
    assert_kept(OP(split, "parts=2", x), 0, "-12");
    assert_kept(OP(slice, NULL, x, LIST(0, 1), LIST(INT64_MAX, INT64_MAX)), 0, "0-2");
    assert_kept(OP(slice, NULL, x, LIST(0), LIST(100)), 0, "-12");
    assert_kept(OP(slice, NULL, x, LIST(-1), LIST(INT64_MIN), LIST(2), LIST(-1)), 0, "01-");
    assert_kept(OP(slice, "drop_axes=1", x, LIST(0), LIST(1), LIST(1)), 0, "0-1");
    assert_kept(OP(expand, NULL, INPUT(rows, 1), LIST(2, 1, 5)), 0, "1-");
    assert_kept(OP(expand, NULL, INPUT(rows, 1), LIST(4, 1)), 0, "-1");
    assert_kept(OP(tile, NULL, x, LIST(1, 2, 1)), 0, "0-2");
    assert_kept(OP(trilu, NULL, x), 0, "0--");
}

static void gathering_keeps_the_other_axes_and_those_of_the_indices(void **state) {
    (void)state;
    sl_value *x = INPUT(rows, tokens, 6), *y = OP(gather, "axis=1", x, IDS(2, 3));
    assert_kept(y, 0, "0-3");
    assert_kept(y, 1, "12");
    assert_kept(OP(gather, "axis=1", x, number(0)), 0, "0-1");
    y = OP(lookup_table, NULL, INPUT(100, 8), IDS(rows, tokens));
    assert_kept(y, 0, "-2");
    assert_kept(y, 1, "01");

    y = OP(gather_elements, "axis=1", x, IDS(rows, 2, 5));
    assert_kept(y, 0, "0--");
    assert_kept(y, 1, "01-");
    assert_kept(OP(gather_elements, "axis=1", INPUT(9, 4), IDS(rows, 2)), 1, "-1");

    y = OP(gather_nd, "batch_dims=1", x, IDS(rows, 7, 1));
    assert_kept(y, 0, "0-2");
    assert_kept(y, 1, "01-");
    assert_kept(OP(gather_nd, NULL, x, IDS(rows, 2)), 0, "--1");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(an_exporters_shape_arithmetic_is_settled_while_planning),
        TEST(sizes_follow_their_symbols),
        TEST(a_rank_that_the_data_decides_stays_unknown),
        TEST(symbolic_slices_agree_with_plain_ones),
        TEST(reshaping_keeps_outer_factors),
        TEST(moving_keeps_the_axes_that_it_leaves_whole),
        TEST(gathering_keeps_the_other_axes_and_those_of_the_indices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
