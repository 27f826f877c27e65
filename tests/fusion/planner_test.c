#include <stdlib.h>

#include "devices/devices.h"
#include "engine/alloc.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"
#include "tests/support.h"

static sl_graph *dense_layer(void) {
    sl_graph *g = sl_graph_create("layer");
    sl_value *x = sl_test_input(g, "x", SL_F32, SL_DIMS(g->rows, 8));
    sl_value *y =
        SL_NODE(g, &sl_op_matmul, NULL, x, sl_test_constant(g, SL_F32, NULL, SL_DIMS(8, 8)));
    y = SL_NODE(g, &sl_op_add, NULL, y, sl_test_constant(g, SL_F32, NULL, SL_DIMS(8)));
    sl_value *ones = SL_NODE(g, &sl_op_constant_of_shape, NULL, SL_NODE(g, &sl_op_shape, NULL, y));
    assert_true(sl_graph_output(
        g, "y", SL_NODE(g, &sl_op_max, NULL, SL_NODE(g, &sl_op_relu, NULL, y), ones)));
    return g;
}

static void packed_weights_are_not_kept_twice(void **state) {
    (void)state;
    sl_status st;
    sl_plan *plan;
    assert_ok(sl_test_plan(dense_layer(), &sl_device_cpu, false, &plan, &st));
    int products = 0;
    SL_EACH_NODE (node, plan->graph) {
        if (node->op != &sl_op_linear) continue;
        products++;
        assert_null(node->in[SL_LINEAR_WEIGHT]->tensor.data);
    }
    assert_int_equal(products, 1);
    sl_plan_release(plan);
}

static int allocations_left;

static void *scarce(void *block, size_t bytes) {
    return allocations_left-- == 0 ? NULL : realloc(block, bytes);
}

/* The sanitizers find what each failure leaks or touches. */
static void planning_survives_each_failed_allocation(void **state) {
    (void)state;
    int failures = 0;
    for (int mode = 0; mode < 2; mode++) {
        allocations_left = -1;
        for (int allowed = 0; allocations_left < 0; allowed++) {
            sl_status st;
            sl_plan *plan = NULL;
            sl_graph *graph = dense_layer();
            allocations_left = allowed;
            sl_allocator_set(&(sl_allocator){scarce, free});
            sl_code code = sl_test_plan(graph, &sl_device_cpu, mode, &plan, &st);
            sl_allocator_set(NULL);
            assert_true(code == SL_OK || code == SL_NO_MEMORY);
            failures += code != SL_OK;
            sl_plan_release(plan);
        }
    }
    assert_true(failures > 40);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_weights_are_not_kept_twice),
        cmocka_unit_test(planning_survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
