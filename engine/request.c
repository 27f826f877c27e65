#include "engine/request.h"

#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"

sl_request *sl_request_create(sl_plan *plan) {
    size_t inputs = plan->graph->inputs.count, outputs = plan->graph->outputs.count;
    sl_request *request = sl_calloc(1, sizeof *request + (inputs + outputs) * sizeof(sl_tensor) +
                                           outputs * sizeof(bool));
    if (!request) return NULL;
    request->plan = sl_plan_retain(plan);
    request->inputs = (sl_tensor *)(request + 1);
    request->outputs = request->inputs + inputs;
    request->wanted = (bool *)(request->outputs + outputs);
    for (size_t i = 0; i < outputs; i++) request->wanted[i] = !plan->graph->outputs.items[i].hidden;
    return request;
}

void sl_request_destroy(sl_request *request) {
    if (!request) return;
    const sl_graph *graph = request->plan->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) sl_tensor_release(&request->inputs[i]);
    for (size_t i = 0; i < graph->outputs.count; i++) sl_tensor_release(&request->outputs[i]);
    sl_buffer_release(request->encoded);
    sl_plan_release(request->plan);
    sl_free(request);
}

static sl_code find(const sl_terminal terminals[], size_t count, const char *kind, sl_string name,
                    size_t *out_index, sl_status *st) {
    count = sl_terminals_shown(terminals, count);
    for (*out_index = 0; *out_index < count; ++*out_index)
        if (sl_string_is(name, terminals[*out_index].name)) return SL_OK;
    sl_text known = {""};
    for (size_t i = 0; i < count; i++)
        sl_text_append(&known, "%s'%s'", i ? ", " : "", terminals[i].name);
    return sl_fail(st, SL_INVALID_INPUT, "there is no %s '%.*s'; the %ss are %s", kind,
                   (int)SL_MIN(name.size, 80), name.size ? name.data : "", kind,
                   count ? known.text : "none");
}

sl_code sl_request_find_input(const sl_request *request, sl_string name, size_t *out_index,
                              sl_status *st) {
    const sl_graph *graph = request->plan->graph;
    return find(graph->inputs.items, graph->inputs.count, "input", name, out_index, st);
}

sl_code sl_request_find_output(const sl_request *request, sl_string name, size_t *out_index,
                               sl_status *st) {
    const sl_graph *graph = request->plan->graph;
    return find(graph->outputs.items, graph->outputs.count, "output", name, out_index, st);
}

/* The first input that gives the symbol a size, and that size; NULL if none does. */
static const sl_terminal *find_binding(const sl_request *request, sl_dim symbol,
                                       int64_t *out_size) {
    const sl_graph *graph = request->plan->graph;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const sl_tensor *type = &graph->inputs.items[i].value->tensor, *given = &request->inputs[i];
        for (int axis = 0; axis < SL_MIN(type->rank, given->rank); axis++) {
            if (type->shape[axis] != symbol) continue;
            *out_size = given->shape[axis];
            return &graph->inputs.items[i];
        }
    }
    return NULL;
}

static int64_t bound_size(void *context, sl_dim symbol) {
    const sl_request *request = context;
    const sl_graph *graph = request->plan->graph;
    int64_t size;
    if (find_binding(request, symbol, &size)) return size;
    int space = sl_graph_find_space(graph, symbol);
    return space > 0 ? request->rows / graph->spaces.items[space].request_rows + 1 : -1;
}

static sl_code check_shape(const sl_request *request, const sl_terminal *input,
                           const sl_tensor *given, sl_status *st) {
    const sl_symbols *symbols = request->plan->graph->symbols;
    const sl_tensor *type = &input->value->tensor;
    bool fits = type->rank == SL_UNKNOWN_RANK || type->rank == given->rank;
    sl_text reason = {""};
    for (int axis = 0; fits && axis < type->rank; axis++) {
        int64_t size = type->shape[axis];
        const sl_terminal *source =
            sl_dim_known(symbols, size) ? NULL : find_binding(request, size, &size);
        fits = size == given->shape[axis];
        if (!fits && source)
            sl_text_append(&reason, ", where '%s' makes %s %" PRId64, source->name,
                           sl_dim_text(symbols, type->shape[axis]).text, size);
    }
    if (fits) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "input '%s' has shape %s, expected %s%s", input->name,
                   sl_shape_text(NULL, given).text, sl_shape_text(symbols, type).text, reason.text);
}

static sl_code check_input(const sl_request *request, const sl_terminal *input,
                           const sl_tensor *given, sl_status *st) {
    const sl_tensor *type = &input->value->tensor;
    if (given->dtype == SL_NONE && input->optional) return SL_OK;
    if (given->dtype == SL_NONE)
        return sl_fail(st, SL_INVALID_INPUT, "input '%s' is missing, expected %s %s", input->name,
                       sl_dtype_name(type->dtype),
                       sl_shape_text(request->plan->graph->symbols, type).text);
    if (given->dtype != type->dtype)
        return sl_fail(st, SL_INVALID_INPUT, "input '%s' is %s, expected %s", input->name,
                       sl_dtype_name(given->dtype), sl_dtype_name(type->dtype));
    /* An empty tensor can claim any size for nothing, and operators loop over its other axes. */
    int64_t extent = 1;
    for (int axis = 0; axis < given->rank; axis++)
        extent = sl_dim_mul(NULL, extent, SL_MAX(given->shape[axis], 1));
    if (extent > SL_MOST_EMPTY_EXTENT && sl_tensor_count(given) == 0)
        return sl_fail(
            st, SL_TOO_LARGE,
            "input '%s' is empty, but the other sizes of its shape %s multiply to more than %d",
            input->name, sl_shape_text(NULL, given).text, SL_MOST_EMPTY_EXTENT);
    return check_shape(request, input, given, st);
}

static sl_code widen_samples(sl_tensor *samples, sl_status *st) {
    sl_tensor wide = sl_tensor_shaped(SL_F32, samples->rank, samples->shape);
    SL_TRY(sl_tensor_allocate(&wide, st));
    const int16_t *from = samples->data;
    float *to = wide.data;
    for (int64_t i = 0, count = sl_tensor_count(samples); i < count; i++)
        to[i] = (float)from[i] / 32768;
    sl_tensor_release(samples);
    *samples = wide;
    return SL_OK;
}

sl_code sl_request_check(sl_request *request, sl_status *st) {
    const sl_graph *graph = request->plan->graph;
    request->bytes = 0;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        if (graph->inputs.items[i].pcm && request->inputs[i].dtype == SL_I16)
            SL_TRY(widen_samples(&request->inputs[i], st));
        SL_TRY(check_input(request, &graph->inputs.items[i], &request->inputs[i], st));
        request->bytes += sl_tensor_footprint(&request->inputs[i]);
    }
    if (!find_binding(request, graph->rows, &request->rows)) request->rows = 1;
    SL_EACH (output, graph->outputs) {
        request->bytes = sl_dim_add(NULL, request->bytes,
                                    sl_value_bytes(graph, output->value, bound_size, request));
    }
    return SL_OK;
}
