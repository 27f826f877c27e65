#include "io/model/build.h"

#include <string.h>

#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"
#include "nodes/text/ops.h"

static const char *prefixed(const sl_model_build *build, const char *name) {
    const char *prefix = build->use->prefix;
    return sl_region_format(&build->graph->region, "%s%s%s", prefix ? prefix : "",
                            prefix ? "/" : "", name);
}

sl_value *sl_model_no_memory(const sl_model_build *build) {
    (void)sl_folder_no_memory(&build->folder);
    return NULL;
}

sl_value *sl_model_add(const sl_model_build *build, const sl_op *op, const char *name,
                       sl_value *const inputs[], int input_count, const sl_model_attr attrs[]) {
    for (int i = 0; i < input_count; i++)
        if (!inputs[i]) return NULL;
    const char *full_name = prefixed(build, name);
    sl_node *node =
        full_name ? sl_node_create(build->graph, op, full_name, inputs, input_count) : NULL;
    if (!node) return sl_model_no_memory(build);
    node->group = build->use->group;
    node->place = build->use->place;
    for (; attrs && attrs->name; attrs++) {
        sl_attr *attr = sl_node_attr(node, attrs->name);
        attr->integer = attrs->integer;
        attr->text = attrs->text;
    }
    sl_status st;
    if (sl_graph_insert(build->graph, node, NULL, 0, &st) == SL_OK) return node->out[0];
    (void)sl_folder_problem(&build->folder, "%s: %s", name, st.text);
    return NULL;
}

sl_value *sl_model_cast(const sl_model_build *build, sl_value *value, const char *name,
                        sl_dtype dtype) {
    if (!value || value->tensor.dtype == dtype) return value;
    /* A float16 model computes in float32, and narrows its results last. */
    const sl_node *last = value->producer;
    if (last && last->op == &sl_op_cast && dtype == SL_F32 && last->in[0]->tensor.dtype == dtype &&
        sl_dtype_in(value->tensor.dtype, SL_FLOATS))
        return last->in[0];
    return sl_model_add(build, &sl_op_cast, name, &value, 1, (sl_model_attr[]){{"to", dtype}, {0}});
}

sl_value *sl_model_constant(const sl_model_build *build, const char *name,
                            const sl_tensor *tensor) {
    const char *full_name = prefixed(build, name);
    sl_value *value = full_name ? sl_graph_constant(build->graph, full_name, tensor) : NULL;
    return value ? value : sl_model_no_memory(build);
}

sl_value *sl_model_integer(const sl_model_build *build, const char *name, int64_t number) {
    sl_tensor scalar = sl_tensor_shaped(SL_I64, 0, NULL);
    sl_tensor_attach(&scalar, &number);
    return sl_model_constant(build, name, &scalar);
}

int sl_model_find_output(const sl_model_build *build, const char *name) {
    for (int i = 0; i < build->ports->output_count; i++)
        if (strcmp(build->ports->outputs[i], name) == 0) return i;
    return -1;
}

int64_t sl_model_hidden_size(const sl_model_build *build) {
    const json_t *size = json_object_get(build->layout.config, "hidden_size");
    return sl_json_index(size ? size : json_object_get(build->layout.config, "dim"));
}

static sl_value *count_positions(const sl_model_build *build, sl_value *ids) {
    sl_value *first = sl_model_integer(build, "positions_first", build->layout.first_position);
    sl_value *one = sl_model_integer(build, "positions_one", 1);
    sl_value *shape = sl_model_add(build, &sl_op_shape, "positions_shape", &ids, 1, NULL);
    sl_value *count =
        sl_model_add(build, &sl_op_gather, "positions_count", (sl_value *[]){shape, one}, 2, NULL);
    sl_value *end =
        sl_model_add(build, &sl_op_add, "positions_end", (sl_value *[]){first, count}, 2, NULL);
    sl_value *row = sl_model_add(build, &sl_op_range, "positions_row",
                                 (sl_value *[]){first, end, one}, 3, NULL);
    return sl_model_add(build, &sl_op_expand, "positions", (sl_value *[]){row, shape}, 2, NULL);
}

static const struct {
    const char *name;
    int port;                                                         /* of the tokenizer */
    sl_value *(*derive)(const sl_model_build *build, sl_value *from); /* or NULL */
} feeds[] = {
    {"input_ids", SL_TOKENIZE_IDS},
    {"attention_mask", SL_TOKENIZE_MASK},
    {"token_type_ids", SL_TOKENIZE_TYPES},
    {"position_ids", SL_TOKENIZE_IDS, count_positions},
};

static bool takes_any_size(const sl_onnx_input *input) {
    return input->rank == SL_UNKNOWN_RANK ||
           (input->rank == 2 && input->shape[0] < 0 && input->shape[1] < 0);
}

sl_value *sl_model_feed(const sl_model_build *build, const sl_onnx_input *input) {
    size_t i = 0;
    while (i < SL_COUNT_OF(feeds) && strcmp(feeds[i].name, input->name) != 0) i++;
    if (i == SL_COUNT_OF(feeds)) {
        (void)sl_folder_problem(
            &build->folder,
            "the model has the input '%s', but a tokenizer gives only input_ids, "
            "attention_mask, token_type_ids and position_ids",
            input->name);
        return NULL;
    }
    if (!takes_any_size(input)) {
        (void)sl_folder_problem(
            &build->folder,
            "the model's input '%s' must have two axes of free size, for rows and "
            "tokens; export it with dynamic axes",
            input->name);
        return NULL;
    }
    sl_value *value = build->tokenize->out[feeds[i].port];
    if (feeds[i].derive) value = feeds[i].derive(build, value);
    return sl_model_cast(build, value, input->name, input->dtype);
}
