#include "engine/executor.h"

#include <stdlib.h>

#include "engine/alloc.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

/* Layers of softmax(x @ w + x), with a view of the input that is read only after the last. */
static sl_graph *layered(int layers) {
    sl_graph *g = sl_graph_create("layers");
    sl_value *x = SL_NODE(g, &sl_op_neg, NULL, sl_test_input(g, "x", SL_F32, SL_DIMS(g->rows, 16)));
    sl_value *view = SL_NODE(g, &sl_op_identity, NULL, x);
    for (int i = 0; i < layers; i++) {
        sl_value *product =
            SL_NODE(g, &sl_op_matmul, NULL, x, sl_test_constant(g, SL_F32, NULL, SL_DIMS(16, 16)));
        x = SL_NODE(g, &sl_op_softmax, NULL, SL_NODE(g, &sl_op_add, NULL, product, x));
    }
    assert_true(sl_graph_output(g, "y", x) &&
                sl_graph_output(g, "x", SL_NODE(g, &sl_op_neg, NULL, view)));
    return g;
}

typedef struct {
    sl_graph *graph;
    sl_span span;
    sl_program *program;
    sl_frame *frame;
    sl_tensor in, out[2];
} rig;

static void rig_init(rig *r, int layers, int64_t limit_bytes) {
    sl_status st;
    *r = (rig){.graph = layered(layers), .in = sl_test_tensor(SL_F32, NULL, SL_DIMS(10, 16))};
    assert_true(sl_span_init_whole(&r->span, r->graph));
    assert_ok(sl_program_create(r->graph, &r->span, &r->program, &st));
    r->frame = sl_frame_create(r->program, limit_bytes);
}

static sl_code rig_run(rig *r, sl_status *st) {
    for (int i = 0; i < 2; i++) sl_tensor_release(&r->out[i]);
    return sl_frame_run(r->frame, &r->in, r->out, 1, NULL, st);
}

static void rig_deinit(rig *r) {
    for (int i = 0; i < 2; i++) sl_tensor_release(&r->out[i]);
    sl_tensor_release(&r->in);
    sl_frame_destroy(r->frame);
    sl_program_destroy(r->program);
    sl_span_deinit(&r->span);
    sl_graph_destroy(r->graph);
}

static int allocations;

static void *counted(void *block, size_t bytes) {
    allocations++;
    return realloc(block, bytes);
}

static void a_warm_run_allocates_only_its_outputs(void **state) {
    (void)state;
    sl_status st;
    rig r;
    rig_init(&r, 20, INT64_MAX);
    assert_ok(rig_run(&r, &st));
    sl_allocator_set(&(sl_allocator){counted, free});
    sl_code code = rig_run(&r, &st);
    sl_allocator_set(NULL);
    assert_int_equal(code, SL_OK);
    assert_int_equal(allocations, 2);
    sl_test_close(&r.out[1], &r.in, 0); /* nothing overwrote what the view shows */
    rig_deinit(&r);
}

static int64_t ten(void *context, sl_dim symbol) {
    (void)context, (void)symbol;
    return 10;
}

static void the_arena_does_not_grow_with_depth(void **state) {
    (void)state;
    rig r;
    rig_init(&r, 50, INT64_MAX);
    assert_in_range(sl_program_arena_bytes(r.program, ten, NULL), 3 * 640, 5 * 640);
    rig_deinit(&r);
}

static void a_run_past_its_memory_fails_and_the_next_works(void **state) {
    (void)state;
    sl_status st;
    rig r;
    rig_init(&r, 2, 1 << 20);
    sl_tensor small = r.in;
    r.in = sl_test_tensor(SL_F32, NULL, SL_DIMS(10000, 16));
    assert_int_equal(rig_run(&r, &st), SL_TOO_LARGE);
    assert_contains(st.text, "a batch may use 1 MiB");
    assert_int_equal(r.out[0].dtype, SL_NONE);
    sl_tensor_release(&r.in);
    r.in = small;
    assert_ok(rig_run(&r, &st));
    rig_deinit(&r);
}

static void a_clone_outlives_its_graph(void **state) {
    (void)state;
    sl_status st;
    rig r;
    rig_init(&r, 3, INT64_MAX);
    assert_ok(rig_run(&r, &st));
    sl_graph *clone = sl_graph_clone(r.graph);
    sl_tensor in = sl_tensor_share(&r.in), want = sl_tensor_share(&r.out[0]), got[2];
    rig_deinit(&r);
    assert_ok(sl_graph_run(clone, &in, got, 1, &st));
    sl_test_close(&got[0], &want, 0);
    for (int i = 0; i < 2; i++) sl_tensor_release(&got[i]);
    sl_tensor_release(&in);
    sl_tensor_release(&want);
    sl_graph_destroy(clone);
}

static void constants_fold_but_not_into_a_bomb(void **state) {
    (void)state;
    sl_graph *g = sl_graph_create("folding");
    sl_value *two = sl_test_constant(g, SL_F32, (float[]){2}, SL_DIMS(1));
    sl_value *four = SL_NODE(g, &sl_op_mul, NULL, two, two);
    sl_value *huge = SL_NODE(g, &sl_op_expand, NULL, four,
                             sl_graph_integers(g, "shape", SL_DIMS(1 << 20, 1 << 20)));
    assert_true(sl_value_constant(four) && sl_tensor_real(&four->tensor, 0) == 4);
    assert_false(sl_value_constant(huge));
    assert_true(sl_graph_output(g, "huge", huge));
    sl_graph_prune(g);
    assert_true(g->first == huge->producer && g->last == g->first && !two->tensor.data);
    sl_graph_destroy(g);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warm_run_allocates_only_its_outputs),
        cmocka_unit_test(the_arena_does_not_grow_with_depth),
        cmocka_unit_test(a_run_past_its_memory_fails_and_the_next_works),
        cmocka_unit_test(a_clone_outlives_its_graph),
        cmocka_unit_test(constants_fold_but_not_into_a_bomb),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
