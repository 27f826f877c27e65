/* Opening a model: its opset, its inputs and outputs, and the structure of its graph. */
#include "io/onnx/model.h"

#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"

void sl_onnx_problem(const sl_onnx *model, const char *lead, const char *text,
                     sl_problems *problems) {
    if (model->place.file)
        sl_problem(problems, model->place, "%s: %s%s", model->file.path, lead, text);
    else
        sl_problem(problems, (sl_place){model->file.path}, "%s%s", lead, text);
}

sl_code sl_onnx_report(const sl_onnx *model, const sl_status *st, sl_problems *problems) {
    sl_onnx_problem(model, "", st->text, problems);
    return st->code;
}

sl_code sl_onnx_opset(Onnx__OperatorSetIdProto *const imports[], size_t count, int64_t *opset,
                      sl_status *st) {
    for (size_t i = 0; i < count; i++)
        if (sl_onnx_default_domain(imports[i]->domain)) *opset = imports[i]->version;
    if (*opset >= SL_ONNX_OLDEST_OPSET && *opset <= SL_ONNX_LAST_OPSET) return SL_OK;
    return sl_fail(st, SL_UNSUPPORTED,
                   "opset %" PRId64 " is too %s; export the model with an opset from %d to %d",
                   *opset, *opset < SL_ONNX_OLDEST_OPSET ? "old" : "new", SL_ONNX_OLDEST_OPSET,
                   SL_ONNX_CURRENT_OPSET);
}

static sl_code read_opset(sl_onnx *model, sl_status *st) {
    const Onnx__ModelProto *proto = model->file.model;
    if (proto->n_opset_import == 0)
        return sl_fail(st, SL_INVALID_INPUT, "truncated, or not an ONNX model: it names no opset");
    /* A model of other domains alone gets as far as the list of its unsupported operators. */
    model->opset = SL_ONNX_CURRENT_OPSET;
    SL_TRY(sl_onnx_opset(proto->opset_import, proto->n_opset_import, &model->opset, st));
    if (model->opset > SL_ONNX_CURRENT_OPSET)
        sl_log(SL_LOG_WARNING, "%s: opset %" PRId64 " is read as %d, the newest known",
               model->file.path, model->opset, SL_ONNX_CURRENT_OPSET);
    return SL_OK;
}

static sl_code read_input(const Onnx__TypeProto *type, sl_onnx_input *input,
                          const Onnx__TensorShapeProto **out_shape, sl_status *st) {
    if (!type || type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return sl_fail(st, SL_UNSUPPORTED, "is not declared as a tensor");
    SL_TRY(sl_onnx_dtype(type->tensor_type->elem_type, &input->dtype, st));
    const Onnx__TensorShapeProto *shape = *out_shape = type->tensor_type->shape;
    if (shape && shape->n_dim > SL_MAX_RANK)
        return sl_fail(st, SL_TOO_LARGE, "has %zu axes: the limit is %d", shape->n_dim,
                       SL_MAX_RANK);
    input->rank = shape ? (int)shape->n_dim : SL_UNKNOWN_RANK;
    for (int i = 0; i < input->rank; i++) {
        bool fixed =
            shape->dim[i]->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        int64_t size = input->shape[i] = fixed ? shape->dim[i]->dim_value : -1;
        if (size < -1 || size > SL_ONNX_MAX_DIM)
            return sl_fail(st, SL_INVALID_INPUT, "axis %d has the size %" PRId64, i, size);
    }
    return SL_OK;
}

const char *sl_onnx_dimension_name(const sl_onnx *model, int input, int axis) {
    const Onnx__TensorShapeProto__Dimension *dim = model->input_shapes[input]->dim[axis];
    if (dim->value_case != ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM) return NULL;
    const char *name = sl_onnx_text(dim->dim_param);
    return *name && strcmp(name, "?") != 0 && strcmp(name, "-1") != 0 ? name : NULL;
}

/* Defines the inputs that have no initializer first, so that their slots are their indices. */
static sl_code read_inputs(sl_onnx *model, const sl_map *initialized, sl_status *st) {
    const Onnx__GraphProto *graph = model->file.model->graph;
    sl_onnx_input *inputs =
        sl_region_alloc(&model->file.region, graph->n_input + 1, sizeof *inputs);
    model->input_shapes = sl_region_alloc(&model->file.region, graph->n_input + 1, sizeof(void *));
    if (!inputs || !model->input_shapes) return sl_no_memory(st);
    model->ports.inputs = inputs;
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = sl_onnx_text(graph->input[i]->name);
        if (sl_map_get(initialized, name, strlen(name))) continue;
        SL_TRY(sl_onnx_body_define(&model->body, name, NULL, st));
        int index = model->ports.input_count++;
        inputs[index].name = name;
        if (read_input(graph->input[i]->type, &inputs[index], &model->input_shapes[index], st))
            return sl_context(st, "input '%s'", name);
    }
    return SL_OK;
}

static sl_code define_inputs_and_constants(sl_onnx *model, sl_status *st) {
    const Onnx__GraphProto *graph = model->file.model->graph;
    if (graph->n_sparse_initializer)
        return sl_fail(st, SL_UNSUPPORTED, "sparse initializers are not supported");
    sl_map initialized = {0};
    sl_code code = SL_OK;
    for (size_t i = 0; code == SL_OK && i < graph->n_initializer; i++) {
        const char *name = sl_onnx_text(graph->initializer[i]->name);
        if (!sl_map_put(&initialized, name, strlen(name), graph->initializer[i]))
            code = sl_no_memory(st);
    }
    if (code == SL_OK) code = read_inputs(model, &initialized, st);
    sl_map_deinit(&initialized);
    for (size_t i = 0; code == SL_OK && i < graph->n_initializer; i++)
        code = sl_onnx_body_define(&model->body, sl_onnx_text(graph->initializer[i]->name),
                                   graph->initializer[i], st);
    return code;
}

static sl_code read_outputs(sl_onnx *model, sl_status *st) {
    const Onnx__GraphProto *graph = model->file.model->graph;
    if (graph->n_output == 0) return sl_fail(st, SL_INVALID_INPUT, "the graph has no outputs");
    const char **names = sl_region_alloc(&model->file.region, graph->n_output, sizeof *names);
    if (!names) return sl_no_memory(st);
    model->ports.outputs = names;
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = names[i] = sl_onnx_text(graph->output[i]->name);
        if (!sl_onnx_body_find(&model->body, name))
            return sl_fail(st, SL_INVALID_INPUT, "nothing defines output '%s'", name);
        if (sl_onnx_find_output(model, name) >= 0)
            return sl_fail(st, SL_INVALID_INPUT, "output '%s' is listed twice", name);
        if (!sl_map_put(&model->outputs, name, strlen(name), &names[i])) return sl_no_memory(st);
        model->ports.output_count++;
    }
    return SL_OK;
}

static sl_code read_graph(sl_onnx *model, sl_status *st) {
    const Onnx__GraphProto *graph = model->file.model->graph;
    model->body = (sl_onnx_body){graph->node, graph->n_node, &model->file.region};
    SL_TRY(define_inputs_and_constants(model, st));
    SL_TRY(sl_onnx_body_sort(&model->body, st));
    return read_outputs(model, st);
}

static sl_code read_model(sl_onnx *model, const char *path, sl_problems *problems) {
    sl_status st;
    if (sl_onnx_file_open(&model->file, path, &st) || read_opset(model, &st)) {
        if (!model->file.path) model->file.path = path;
        return sl_onnx_report(model, &st, problems);
    }
    SL_TRY(sl_onnx_survey(model, problems));
    return read_graph(model, &st) == SL_OK ? SL_OK : sl_onnx_report(model, &st, problems);
}

sl_onnx *sl_onnx_open(const char *path, sl_place place, sl_problems *problems) {
    sl_onnx *model = sl_calloc(1, sizeof *model);
    if (!model) {
        sl_problem(problems, place, "%s: out of memory", path);
        return NULL;
    }
    model->place = place;
    if (read_model(model, path, problems) == SL_OK) return model;
    sl_onnx_close(model);
    return NULL;
}

void sl_onnx_close(sl_onnx *model) {
    if (!model) return;
    SL_EACH (function, model->called) sl_onnx_body_deinit(&(*function)->body);
    sl_free(model->called.items);
    sl_map_deinit(&model->functions);
    sl_map_deinit(&model->outputs);
    sl_onnx_body_deinit(&model->body);
    sl_onnx_file_close(&model->file);
    sl_free(model);
}

const sl_onnx_ports *sl_onnx_ports_of(const sl_onnx *model) { return &model->ports; }

int sl_onnx_find_input(const sl_onnx *model, const char *name) {
    const sl_onnx_definition *found = sl_onnx_body_find(&model->body, name);
    return found && !found->initializer && !found->producer ? (int)found->slot : -1;
}

int sl_onnx_find_output(const sl_onnx *model, const char *name) {
    const char *const *found = sl_map_get(&model->outputs, name, strlen(name));
    return found ? (int)(found - model->ports.outputs) : -1;
}
