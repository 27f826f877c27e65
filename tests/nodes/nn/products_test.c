/* The matmul and linear operators. */
#include <math.h>

#include "engine/executor.h"
#include "engine/infer.h"
#include "engine/program.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

#define RANDOM(dtype, ...) sl_test_tensor(dtype, NULL, SL_DIMS(__VA_ARGS__))

static sl_status st;

static sl_tensor swapped(sl_tensor t, int first, int second) {
    sl_tensor view = t;
    view.layout = SL_STRIDED;
    view.shape[first] = t.shape[second];
    view.shape[second] = t.shape[first];
    view.strides[first] = t.strides[second];
    view.strides[second] = t.strides[first];
    return view;
}

static sl_tensor dense(const sl_tensor *t) {
    sl_tensor copy;
    assert_ok(sl_tensor_clone(t, &copy, &st));
    return copy;
}

/* Runs one node. Bit i of `constants` makes operand i a constant instead of an input. */
static sl_tensor evaluate(const sl_op *op, const char *attributes, const sl_tensor operands[],
                          int count, unsigned constants) {
    sl_graph *graph = sl_graph_create("test");
    sl_value *values[4] = {0};
    sl_tensor inputs[4], result;
    for (int i = 0, given = 0; i < count; i++) {
        const sl_tensor *t = &operands[i];
        if (t->dtype == SL_NONE) continue;
        if (constants >> i & 1) {
            sl_tensor copy = dense(t);
            values[i] = sl_graph_constant(graph, "constant", &copy);
            sl_tensor_release(&copy);
        } else {
            values[i] = sl_test_input(graph, op->inputs[i].name, t->dtype, t->shape, t->rank);
            inputs[given++] = *t;
        }
    }
    assert_true(sl_graph_output(graph, "y", sl_test_node(graph, op, attributes, values, count)));
    assert_ok(sl_graph_run(graph, inputs, &result, 2, &st));
    sl_graph_destroy(graph);
    return result;
}

/* Where matrix `index` of a dense [outer, inner] batch starts in an operand that may broadcast. */
static int64_t matrix_index(const sl_tensor *t, int64_t index, int64_t inner) {
    int64_t own_inner = t->rank > 2 ? t->shape[t->rank - 3] : 1;
    int64_t own_outer = t->rank > 3 ? t->shape[0] : 1;
    return index / inner % own_outer * own_inner + index % inner % own_inner;
}

/* Fills `want` with the product of dense operands of up to four axes. */
static void multiply(const sl_tensor *a, const sl_tensor *b, sl_tensor *want) {
    const int64_t k = a->shape[a->rank - 1], m = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    const int64_t n = b->rank > 1 ? b->shape[b->rank - 1] : 1;
    const int batch_rank = SL_MAX(a->rank, b->rank) - 2;
    const int64_t inner = batch_rank > 0 ? want->shape[batch_rank - 1] : 1;
    for (int64_t at = 0; at < sl_tensor_count(want); at++) {
        int64_t row = matrix_index(a, at / (m * n), inner) * m + at / n % m;
        int64_t top = matrix_index(b, at / (m * n), inner) * k;
        double sum = 0;
        for (int64_t i = 0; i < k; i++)
            sum += sl_tensor_real(a, row * k + i) * sl_tensor_real(b, (top + i) * n + at % n);
        if (sl_dtype_in(want->dtype, SL_FLOATS))
            sl_store_real(want->dtype, want->data, at, sum);
        else
            sl_store_integer(want->dtype, want->data, at, (int64_t)sum);
    }
}

/* Tries inputs and constants on each side, and releases the operands. */
static void check_matmul(sl_tensor a, sl_tensor b, int flatten, const sl_dim shape[], int rank) {
    static const char *const attributes[] = {NULL, "flatten=1", "flatten=2", "flatten=3"};
    sl_tensor plain_a = dense(&a), plain_b = dense(&b);
    sl_tensor want = sl_test_tensor(a.dtype, NULL, shape, rank);
    if (flatten) {
        plain_a.rank = 2;
        plain_a.shape[0] = sl_dim_product(NULL, a.shape, flatten);
        plain_a.shape[1] = sl_dim_product(NULL, a.shape + flatten, a.rank - flatten);
    }
    multiply(&plain_a, &plain_b, &want);
    for (unsigned constants = 0; constants < 4; constants++) {
        sl_tensor got =
            evaluate(&sl_op_matmul, attributes[flatten], (sl_tensor[]){a, b}, 2, constants);
        sl_test_close(&got, &want, a.dtype == SL_F32 ? 1e-5 : 1e-12);
        sl_tensor_release(&got);
    }
    sl_tensor all[] = {a, b, plain_a, plain_b, want};
    for (size_t i = 0; i < SL_COUNT_OF(all); i++) sl_tensor_release(&all[i]);
}

static void test_numpy_rule_for_every_type(void **state) {
    (void)state;
    for (sl_dtype t = SL_F32; t < SL_DTYPE_END; t++) {
        if (!sl_dtype_in(t, SL_NUMBERS)) continue;
        check_matmul(RANDOM(t, 3, 5), RANDOM(t, 5, 4), 0, SL_DIMS(3, 4));
        check_matmul(RANDOM(t, 5), RANDOM(t, 5), 0, (sl_dim[]){0}, 0);
        check_matmul(RANDOM(t, 5), RANDOM(t, 5, 3), 0, SL_DIMS(3));
        check_matmul(RANDOM(t, 5), RANDOM(t, 2, 5, 3), 0, SL_DIMS(2, 3));
        check_matmul(RANDOM(t, 2, 3, 5), RANDOM(t, 5), 0, SL_DIMS(2, 3));
        check_matmul(RANDOM(t, 2, 3, 1, 5), RANDOM(t, 5, 7), 0, SL_DIMS(2, 3, 1, 7));
        check_matmul(RANDOM(t, 2, 1, 4, 5), RANDOM(t, 3, 5, 6), 0, SL_DIMS(2, 3, 4, 6));
        check_matmul(RANDOM(t, 3, 4, 5), RANDOM(t, 2, 1, 5, 6), 0, SL_DIMS(2, 3, 4, 6));
        check_matmul(RANDOM(t, 2, 3, 0), RANDOM(t, 0, 4), 0, SL_DIMS(2, 3, 4));
        check_matmul(RANDOM(t, 0, 3), RANDOM(t, 3, 4), 0, SL_DIMS(0, 4));
        check_matmul(RANDOM(t, 2, 3), RANDOM(t, 3, 0), 0, SL_DIMS(2, 0));
    }
}

static void test_views_and_flatten(void **state) {
    (void)state;
    for (sl_dtype t = SL_F32; t <= SL_F64; t += SL_F64 - SL_F32) {
        sl_tensor queries = swapped(RANDOM(t, 2, 9, 3, 32), 1, 2);
        sl_tensor keys = swapped(swapped(RANDOM(t, 2, 9, 3, 32), 1, 2), 2, 3);
        check_matmul(queries, keys, 0, SL_DIMS(2, 3, 9, 9));
        check_matmul(swapped(RANDOM(t, 4, 3, 5), 0, 1), RANDOM(t, 5, 6), 0, SL_DIMS(3, 4, 6));
        check_matmul(swapped(RANDOM(t, 5, 20), 0, 1), RANDOM(t, 5, 6), 0, SL_DIMS(20, 6));
        check_matmul(RANDOM(t, 2, 3, 4), RANDOM(t, 12, 5), 1, SL_DIMS(2, 5));
        check_matmul(RANDOM(t, 2, 3, 4), RANDOM(t, 7, 4, 5), 2, SL_DIMS(7, 6, 5));
        check_matmul(RANDOM(t, 2, 3, 4), RANDOM(t, 1, 5), 3, SL_DIMS(24, 5));
        check_matmul(swapped(RANDOM(t, 2, 3, 4), 1, 2), RANDOM(t, 12, 5), 1, SL_DIMS(2, 5));
        check_matmul(swapped(RANDOM(t, 2, 3, 4), 0, 1), RANDOM(t, 4), 2, SL_DIMS(6));
    }
}

static double activated(int activation, double x) {
    const double results[] = {
        x,
        fmax(x, 0),
        x / 2 * erfc(-x / sqrt(2)),
        x / (1 + exp(-sqrt(8 / M_PI) * x * (1 + 0.044715 * x * x))),
        tanh(x),
        1 / (1 + exp(-x)),
    };
    return results[activation];
}

static void test_linear(void **state) {
    (void)state;
    static const char *const options[] = {
        "activation=none",           "activation=relu perm_b=1,0",
        "activation=gelu",           "activation=gelu_tanh perm_b=1,0 alpha=0.5",
        "activation=tanh alpha=0.5", "activation=sigmoid perm_b=1,0 alpha=0.5",
    };
    sl_tensor x = RANDOM(SL_F32, 2, 7, 9), weight = RANDOM(SL_F32, 9, 21);
    sl_tensor bias = RANDOM(SL_F32, 21), residual = RANDOM(SL_F32, 2, 7, 21);
    sl_tensor want = RANDOM(SL_F32, 2, 7, 21), absent = {0};
    for (int i = 0; i < 24; i++) {
        const int option = i / 4;
        sl_tensor operands[] = {x, option % 2 ? swapped(weight, 0, 1) : weight,
                                i & 1 ? bias : absent, i & 2 ? residual : absent};
        multiply(&x, &weight, &want);
        for (int64_t at = 0; at < sl_tensor_count(&want); at++) {
            double y = sl_tensor_real(&want, at) * (option < 3 ? 1 : 0.5);
            y = activated(option, y + (i & 1 ? sl_tensor_real(&bias, at % 21) : 0));
            sl_store_real(SL_F32, want.data, at, y + (i & 2 ? sl_tensor_real(&residual, at) : 0));
        }
        sl_tensor got = evaluate(&sl_op_linear, options[option], operands, 4, 1u << 1 | 1u << 2);
        sl_test_close(&got, &want, 1e-5);
        sl_tensor_release(&got);
    }
    sl_tensor all[] = {x, weight, bias, residual, want};
    for (size_t i = 0; i < SL_COUNT_OF(all); i++) sl_tensor_release(&all[i]);
}

static int create_graph(void **state) { return !(*state = sl_graph_create("test")); }

static int destroy_graph(void **state) {
    sl_graph_destroy(*state);
    return 0;
}

#define INPUT(...) sl_test_input(graph, "x", SL_F32, SL_DIMS(__VA_ARGS__))
#define CONSTANT(...) sl_test_constant(graph, SL_F32, NULL, SL_DIMS(__VA_ARGS__))

/* `axes` has a digit, or x for mixed, for each axis of each operand, with a space after each. */
static void check_plan(const sl_graph *graph, const sl_value *y, const char *shape,
                       const char *axes) {
    const sl_node *node = y->producer;
    char mapped[64] = "", *end = mapped;
    for (int input = 0; input < node->in_count; input++) {
        if (!node->in[input]) continue;
        for (int axis = 0; axis < node->in[input]->tensor.rank; axis++)
            *end++ = "x01234567"[sl_node_map_axis(graph, node, input, axis) + 1];
        *end++ = ' ';
    }
    assert_string_equal(sl_shape_text(graph->symbols, &y->tensor).text, shape);
    assert_string_equal(mapped, axes);
}

static void test_planned_shapes_and_axes(void **state) {
    sl_graph *graph = *state;
    const sl_dim rows = graph->rows, k = sl_dim_named(graph->symbols, "k");
    const sl_op *matmul = &sl_op_matmul;
    check_plan(graph, SL_NODE(graph, matmul, NULL, INPUT(rows, 3, k), CONSTANT(4, 5)),
               "[rows, 3, 5]", "01x x2 ");
    check_plan(graph, SL_NODE(graph, matmul, NULL, INPUT(rows, 2, 3, 4), INPUT(2, 4, 5)),
               "[rows, 2, 3, 5]", "012x 1x3 ");
    check_plan(graph, SL_NODE(graph, matmul, NULL, INPUT(4), INPUT(rows, 4, 5)), "[rows, 5]",
               "x 0x1 ");
    check_plan(graph, SL_NODE(graph, matmul, NULL, INPUT(2, rows, 4), INPUT(4)), "[2, rows]",
               "01x x ");
    check_plan(graph, SL_NODE(graph, matmul, "flatten=2", INPUT(rows, 3, 2, 2), INPUT(7, 4, 5)),
               "[7, rows*3, 5]", "1xxx 0x2 ");
    check_plan(graph,
               SL_NODE(graph, &sl_op_linear, NULL, INPUT(rows, 3, 4), CONSTANT(4, 5), CONSTANT(5),
                       INPUT(rows, 3, 5)),
               "[rows, 3, 5]", "01x xx x 01x ");
}

static void check_refused(sl_graph *graph, const sl_op *op, int64_t flatten, const char *message,
                          sl_value *const operands[], int count) {
    sl_node *node = sl_node_create(graph, op, "wrong", operands, count);
    if (flatten) sl_node_attr(node, "flatten")->integer = flatten;
    assert_int_equal(sl_graph_insert(graph, node, NULL, 0, &st), SL_INVALID_INPUT);
    assert_contains(st.text, message);
}

static void test_wrong_operands_are_named(void **state) {
    sl_graph *graph = *state;
    sl_value *x = INPUT(2, 4), *w = CONSTANT(4, 5);
    sl_value *number = sl_test_input(graph, "number", SL_F32, (sl_dim[]){0}, 0);
    const sl_op *matmul = &sl_op_matmul, *linear = &sl_op_linear;
    check_refused(graph, matmul, 0, "a [2, 4] has 4 columns, but b [2, 4] has 2 rows",
                  (sl_value *[]){x, x}, 2);
    check_refused(graph, matmul, 0, "b is a single number", (sl_value *[]){x, number}, 2);
    check_refused(graph, matmul, 0, "shapes [2] and [3] do not broadcast",
                  (sl_value *[]){INPUT(2, 1, 4), INPUT(3, 4, 1)}, 2);
    check_refused(graph, matmul, 3, "flatten is 3, expected 1 to 2", (sl_value *[]){x, w}, 2);
    check_refused(graph, matmul, -1, "flatten is -1", (sl_value *[]){x, w}, 2);
    check_refused(graph, linear, 0, "must be a constant", (sl_value *[]){x, INPUT(4, 5)}, 2);
    check_refused(graph, linear, 0, "b [4, 5] has 4 rows", (sl_value *[]){INPUT(2, 3), w}, 2);
    check_refused(graph, linear, 0, "the bias has shape [4], expected [5]",
                  (sl_value *[]){x, w, CONSTANT(4)}, 3);
    check_refused(graph, linear, 0, "the residual has shape [2, 4], expected [2, 5]",
                  (sl_value *[]){x, w, NULL, x}, 4);
}

static void test_packed_weights_replace_the_constant(void **state) {
    sl_graph *graph = *state;
    sl_value *first = CONSTANT(4, 5), *second = CONSTANT(5, 6), *bias = CONSTANT(6);
    sl_value *y = SL_NODE(graph, &sl_op_matmul, NULL, INPUT(graph->rows, 4), first);
    assert_true(sl_graph_output(graph, "y", SL_NODE(graph, &sl_op_linear, NULL, y, second, bias)));
    sl_tensor x = RANDOM(SL_F32, 3, 4), want, got;
    assert_ok(sl_graph_run(graph, &x, &want, 1, &st));

    sl_span span;
    sl_program *program;
    assert_true(sl_span_init_whole(&span, graph));
    assert_ok(sl_program_create_consuming(graph, &span, &program, &st));
    assert_null(first->tensor.data);
    assert_null(second->tensor.data);
    sl_frame *frame = sl_frame_create(program, INT64_MAX);
    assert_ok(sl_frame_run(frame, &x, &got, 1, NULL, &st));
    sl_test_close(&got, &want, 0);

    sl_frame_destroy(frame);
    sl_program_destroy(program);
    sl_span_deinit(&span);
    sl_tensor all[] = {x, want, got};
    for (size_t i = 0; i < SL_COUNT_OF(all); i++) sl_tensor_release(&all[i]);
}

static void test_nodes_share_packed_weights(void **state) {
    sl_graph *graph = *state;
    sl_value *weight = CONSTANT(4, 4), *y = INPUT(graph->rows, 4);
    for (int i = 0; i < 4; i++)
        y = SL_NODE(graph, &sl_op_linear, i % 2 ? "perm_b=1,0" : NULL, y, weight);
    assert_true(sl_graph_output(graph, "y", y));
    sl_span span;
    sl_program *program;
    assert_true(sl_span_init_whole(&span, graph));
    assert_ok(sl_program_create_consuming(graph, &span, &program, &st));
    const sl_buffer *packed[4];
    for (int i = 0; i < 4; i++) packed[i] = ((sl_gemm_weights *)program->steps[i].state)->buffer;
    assert_ptr_equal(packed[0], packed[2]);
    assert_ptr_equal(packed[1], packed[3]);
    assert_ptr_not_equal(packed[0], packed[1]);
    assert_null(weight->tensor.data);
    sl_program_destroy(program);
    sl_span_deinit(&span);
}

static void test_a_transposed_weight_is_copied_only_when_needed(void **state) {
    sl_graph *graph = *state;
    sl_value *turned = SL_NODE(graph, &sl_op_transpose, NULL, CONSTANT(5, 4));
    SL_NODE(graph, &sl_op_matmul, NULL, INPUT(graph->rows, 4), turned);
    assert_null(turned->tensor.data);
    assert_true(sl_value_constant(SL_NODE(graph, &sl_op_matmul, NULL, CONSTANT(2, 4), turned)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numpy_rule_for_every_type),
        cmocka_unit_test(test_views_and_flatten),
        cmocka_unit_test(test_linear),
        cmocka_unit_test_setup_teardown(test_nodes_share_packed_weights, create_graph,
                                        destroy_graph),
        cmocka_unit_test_setup_teardown(test_a_transposed_weight_is_copied_only_when_needed,
                                        create_graph, destroy_graph),
        cmocka_unit_test_setup_teardown(test_planned_shapes_and_axes, create_graph, destroy_graph),
        cmocka_unit_test_setup_teardown(test_wrong_operands_are_named, create_graph, destroy_graph),
        cmocka_unit_test_setup_teardown(test_packed_weights_replace_the_constant, create_graph,
                                        destroy_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
