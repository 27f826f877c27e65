#include "tests/support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fusion/planner.h"

void sl_test_contains(const char *text, const char *part, const char *file, int line) {
    if (strstr(text, part)) return;
    print_error("\"%s\" lacks \"%s\"\n", text, part);
    _fail(file, line);
}

uint64_t sl_test_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return *seed >> 33;
}

void sl_test_fill(float *values, size_t count, uint64_t *seed) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(sl_test_random(seed) % 65537) / 32768 - 1;
}

sl_tensor sl_test_tensor(sl_dtype dtype, const void *data, const sl_dim shape[], int rank) {
    static uint64_t seed = 1;
    sl_status st;
    sl_tensor tensor = sl_tensor_shaped(dtype, rank, shape);
    assert_ok(sl_tensor_allocate(&tensor, &st));
    if (data) memcpy(tensor.data, data, (size_t)sl_tensor_bytes(&tensor));
    for (int64_t i = 0; !data && i < sl_tensor_count(&tensor); i++) {
        float value;
        sl_test_fill(&value, 1, &seed);
        sl_store_real(dtype, tensor.data, i, sl_dtype_in(dtype, SL_FLOATS) ? value : value * 100);
    }
    return tensor;
}

void sl_test_close(const sl_tensor *got, const sl_tensor *want, double tolerance) {
    assert_string_equal(sl_dtype_name(got->dtype), sl_dtype_name(want->dtype));
    assert_string_equal(sl_shape_text(NULL, got).text, sl_shape_text(NULL, want).text);
    for (int64_t i = 0; i < sl_tensor_count(want); i++) {
        double a = sl_tensor_real(got, i), b = sl_tensor_real(want, i);
        if (a == b || fabs(a - b) <= tolerance || (isnan(a) && isnan(b))) continue;
        fail_msg("element %lld is %.9g, not %.9g", (long long)i, a, b);
    }
}

sl_value *sl_test_input(sl_graph *graph, const char *name, sl_dtype dtype, const sl_dim shape[],
                        int rank) {
    sl_tensor type = sl_tensor_shaped(dtype, rank, shape);
    sl_value *value = sl_graph_input(graph, name, &type, false);
    assert_non_null(value);
    return value;
}

sl_value *sl_test_constant(sl_graph *graph, sl_dtype dtype, const void *data, const sl_dim shape[],
                           int rank) {
    sl_tensor tensor = sl_test_tensor(dtype, data, shape, rank);
    sl_value *value = sl_graph_constant(graph, "constant", &tensor);
    sl_tensor_release(&tensor);
    assert_non_null(value);
    return value;
}

static void set_attribute(sl_graph *graph, sl_node *node, const char *name, char *text) {
    sl_attr *attr = sl_node_attr(node, name);
    assert_non_null(attr);
    const sl_attribute *declared = &node->op->attributes[attr - node->attr];
    attr->text = text;
    attr->real = strtod(text, NULL);
    attr->integer =
        declared->kind == SL_ATTR_DTYPE ? sl_dtype_named(text) : strtoll(text, NULL, 10);
    for (int i = 0; declared->choices && declared->choices[i]; i++)
        if (strcmp(declared->choices[i], text) == 0) attr->integer = i;
    if (declared->kind != SL_ATTR_INTEGERS) return;
    int64_t *list = sl_region_alloc(&graph->region, strlen(text), sizeof *list);
    attr->integers = list;
    for (attr->count = 0; *text; text += *text == ',')
        list[attr->count++] = strtoll(text, &text, 10);
}

sl_value *sl_test_node(sl_graph *graph, const sl_op *op, const char *attributes,
                       sl_value *const inputs[], int count) {
    sl_status st;
    char name[64];
    snprintf(name, sizeof name, "%s_%zu", op->name, graph->values.count);
    sl_node *node = sl_node_create(graph, op, name, inputs, count);
    assert_non_null(node);
    char *rest = attributes ? sl_region_format(&graph->region, "%s", attributes) : NULL;
    while (rest) {
        const char *key = strsep(&rest, "=");
        set_attribute(graph, node, key, strsep(&rest, " "));
    }
    assert_ok(sl_graph_insert(graph, node, NULL, 0, &st));
    return node->out[0];
}

static sl_code the_device(void *context, const sl_group *group, const sl_device **out_device,
                          sl_status *st) {
    (void)group, (void)st;
    *out_device = context;
    return SL_OK;
}

sl_code sl_test_plan(sl_graph *graph, const sl_device *device, bool stage_per_node,
                     sl_plan **out_plan, sl_status *st) {
    sl_planner_settings settings = {
        .stage_per_node = stage_per_node, .find_device = the_device, .context = (void *)device};
    return sl_plan_create(graph, &settings, out_plan, st);
}
