#include "io/onnx/import.h"

#include "engine/alloc.h"
#include "engine/executor.h"
#include "tests/formats/onnx/sample.h"

/* Whether the file loads. It must give a graph or problems, never both or neither. */
static bool loads(const sample *s, const char *expected_problem) {
    sl_problems problems = {0};
    sl_graph *graph = sl_onnx_load(s->path, "sample", &problems);
    bool loaded = graph != NULL;
    assert_int_equal(loaded, problems.count == 0);
    if (!loaded && expected_problem) assert_contains(problems.lines.items[0], expected_problem);
    sl_graph_destroy(graph);
    sl_problems_deinit(&problems);
    return loaded;
}

static void every_truncation_is_refused(void **state) {
    const sample *s = *state;
    assert_true(loads(s, NULL));
    for (size_t size = 0; size < s->size; size++) {
        sample_write(s, size);
        assert_false(loads(s, size ? "truncated" : "empty"));
    }
}

static void any_flipped_bit_loads_or_is_refused(void **state) {
    sample *s = *state;
    size_t refused = 0;
    for (size_t bit = 0; bit < s->size * 8; bit++) {
        s->bytes[bit / 8] ^= 1 << bit % 8;
        sample_write(s, s->size);
        refused += !loads(s, s->path);
        s->bytes[bit / 8] ^= 1 << bit % 8;
    }
    assert_in_range(refused, s->size, s->size * 8 - 8 * sizeof sample_weights);
}

static long allocations_left;

static void *failing_once(void *block, size_t bytes) {
    return allocations_left-- == 0 ? NULL : realloc(block, bytes);
}

static void every_failed_allocation_is_reported(void **state) {
    sl_allocator_set(&(sl_allocator){failing_once, free});
    long turn = 0;
    do {
        allocations_left = turn++;
        bool loaded = loads(*state, "out of memory");
        assert_true(loaded || allocations_left < 0);
    } while (allocations_left < 0);
    sl_allocator_set(NULL);
    assert_true(turn > 10);
}

static void inlines_twice_into_one_graph(void **state) {
    sl_status st;
    sl_problems problems = {0};
    sl_onnx *model = sl_onnx_open(((sample *)*state)->path, (sl_place){0}, &problems);
    assert_non_null(model);
    assert_int_equal(sl_onnx_ports_of(model)->inputs[0].shape[0], -1);
    assert_int_equal(sl_onnx_find_input(model, "x"), 0);
    assert_int_equal(sl_onnx_find_input(model, "w"), -1);
    assert_int_equal(sl_onnx_find_output(model, "y"), 0);
    assert_int_equal(sl_onnx_find_output(model, "x"), -1);

    sl_graph *graph = sl_graph_create("outer");
    sl_value *x = sl_test_input(graph, "in", SL_F32, SL_DIMS(graph->rows, 2)), *y;
    assert_int_equal(sl_onnx_inline(model, graph, &x, &(sl_onnx_site){0}, &y, &problems), SL_OK);
    const sl_node *before = graph->last;
    sl_onnx_site site = {"second", sl_graph_group(graph, "rank"), {"pipeline.yaml", 3, 5}};
    assert_int_equal(sl_onnx_inline(model, graph, &x, &site, &y, &problems), SL_OK);
    sl_onnx_close(model);
    assert_string_equal(graph->first->name, "/dense");
    assert_string_equal(before->next->name, "second/dense");
    for (const sl_node *node = before->next; node; node = node->next)
        assert_true(node->group == site.group && node->place.line == 3);
    assert_int_equal(before->next->in[1]->tensor.buffer->references, 1);

    assert_true(sl_graph_output(graph, "out", y));
    sl_tensor in = sl_test_tensor(SL_F32, (float[]){1, -1}, SL_DIMS(1, 2)), got;
    sl_tensor want = sl_test_tensor(SL_F32, (float[]){7, 17, 27}, SL_DIMS(1, 3));
    assert_ok(sl_graph_run(graph, &in, &got, 1, &st));
    sl_test_close(&got, &want, 0);
    sl_tensor_release(&in);
    sl_tensor_release(&got);
    sl_tensor_release(&want);
    sl_graph_destroy(graph);
}

static void bound_values_must_fit_the_declared_types(void **state) {
    sl_problems problems = {0};
    sl_place place = {"pipeline.yaml", 3, 5};
    sl_onnx *model = sl_onnx_open(((sample *)*state)->path, place, &problems);
    sl_graph *graph = sl_graph_create("outer");
    sl_value *y, *wrong[] = {sl_test_input(graph, "type", SL_I64, SL_DIMS(graph->rows, 2)),
                             sl_test_input(graph, "size", SL_F32, SL_DIMS(graph->rows, 3)),
                             sl_test_input(graph, "rank", SL_F32, SL_DIMS(2))};
    for (size_t i = 0; i < SL_COUNT_OF(wrong); i++) {
        assert_int_equal(sl_onnx_inline(model, graph, &wrong[i], &(sl_onnx_site){0}, &y, &problems),
                         SL_INVALID_INPUT);
        assert_int_equal(problems.count, i + 1);
        assert_contains(problems.lines.items[i], "pipeline.yaml:3:5: /tmp/");
        assert_contains(problems.lines.items[i], "expected float32 [batch, 2]");
    }
    assert_null(graph->first);
    sl_onnx_close(model);
    sl_graph_destroy(graph);
    sl_problems_deinit(&problems);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(every_truncation_is_refused),
        SAMPLE_TEST(any_flipped_bit_loads_or_is_refused),
        SAMPLE_TEST(every_failed_allocation_is_reported),
        SAMPLE_TEST(inlines_twice_into_one_graph),
        SAMPLE_TEST(bound_values_must_fit_the_declared_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
