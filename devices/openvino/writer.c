#include "devices/openvino/writer.h"

#include <math.h>

#include "devices/openvino/device.h"
#include "nodes/tensor/ops.h"

typedef struct {
    sl_ov_term term;    /* for its readers */
    sl_ov_term leaving; /* for the host, which gets a float16 rounded in any case */
} written;

typedef struct sl_ov_writer {
    const sl_ov_pass *pass;
    const sl_ov_device *device;
    sl_draft *g;
    written *values; /* by id */
    sl_ov_measurements *measurements;
    sl_wire measured; /* the input that holds them */
} writer;

static const char narrows[] = "the device would round its integers as floats";

const char *sl_ov_declines(const sl_device *device, const sl_node *node) {
    for (int i = 0; i < node->in_count + node->out_count; i++) {
        const bool result = i >= node->in_count;
        const sl_value *value = result ? node->out[i - node->in_count] : node->in[i];
        if (!value || (!result && sl_ov_is_parameter(node, i))) continue;
        for (int a = 0; a < value->tensor.rank; a++)
            if (value->tensor.shape[a] == 0) return "one of its values is always empty";
    }
    return sl_ov_would_round(device, node) && !sl_ov_is_chore(device, node) ? narrows : NULL;
}

const char *sl_ov_declines_counting(const sl_device *device, const sl_node *node) {
    const sl_ov_device *own = device->context;
    return own->exact_integers || sl_ov_is_chore(device, node) ? sl_ov_declines(device, node)
                                                               : narrows;
}

bool sl_ov_is_checked(const sl_stage *stage, const sl_node *node, int input) {
    return input > 0 && node->in[input] &&
           sl_dtype_in(node->in[input]->tensor.dtype, SL_INTEGERS) &&
           sl_ov_how_of(stage, node)->check;
}

static sl_wire measured_by_host(const sl_ov_step *step, sl_ov_measure *measure, int which) {
    writer *w = step->writer;
    sl_draft *g = w->g;
    if (!w->measured)
        w->measured = sl_draft_cast(
            g, sl_draft_input(g, SL_I32, 1, (const int64_t[]){-1}, SL_OV_MEASUREMENTS), SL_I64);
    const int64_t index = (int64_t)w->measurements->count;
    g->failed |=
        !sl_array_push(w->measurements, ((sl_ov_measurement){step->call->node, measure, which}));
    return SL_NODE(g, "Gather", w->measured, SL_LIST(g, index));
}

sl_wire sl_ov_measures(const sl_ov_step *step, sl_ov_measure *measure, int first, int count) {
    sl_draft *g = step->g;
    int64_t *numbers = sl_draft_alloc(g, (size_t)count, sizeof *numbers);
    sl_wire *wires = sl_draft_alloc(g, (size_t)count, sizeof *wires);
    if (!numbers || !wires) return 0;
    bool known = true;
    for (int i = 0; i < count; i++) {
        numbers[i] = measure(step->call, first + i);
        known &= sl_dim_known(step->call->symbols, numbers[i]);
    }
    if (known) return sl_draft_list(g, numbers, count);
    for (int i = 0; i < count; i++)
        wires[i] = sl_dim_known(step->call->symbols, numbers[i])
                       ? SL_LIST(g, numbers[i])
                       : measured_by_host(step, measure, first + i);
    return sl_draft_with(g, sl_draft_node(g, "Concat", wires, count, 1), "axis", 0);
}

sl_dim sl_ov_input_size(const sl_call *call, int which) { return call->in[0]->shape[which]; }
sl_dim sl_ov_output_size(const sl_call *call, int which) { return call->out[0]->shape[which]; }

sl_ov_term sl_ov_as_output(const sl_ov_step *step, sl_ov_term x) {
    const sl_wire shape = sl_ov_measures(step, sl_ov_output_size, 0, step->call->out[0]->rank);
    SL_OV_MOVE(x, x, SL_NODE(step->g, "Reshape", part, shape));
    return x;
}

sl_ov_term sl_ov_rounded(const sl_ov_step *step, sl_ov_term x) {
    if (x.dtype == SL_F16 && step->writer->device->has_f32)
        x.wire = sl_ov_round_to_half(step->g, x.wire);
    return x;
}

static bool only_moves(const sl_node *node) {
    return node->op->flags & SL_OP_MOVES || node->op == &sl_op_lookup_table;
}

/* The CPU plug-in turns a constant's subnormal numbers into zeros. It reads an input in place. */
static bool would_be_flushed(const writer *w, const sl_tensor *constant) {
    if (constant->dtype != SL_F32 || w->device->info.hardware != SL_HARDWARE_CPU) return false;
    const float *numbers = constant->data;
    for (int64_t i = sl_tensor_count(constant); i-- > 0;)
        if (fpclassify(numbers[i]) == FP_SUBNORMAL) return true;
    return false;
}

static sl_ov_term operand(writer *w, const sl_node *reader, const sl_value *value) {
    sl_ov_term *term = &w->values[value->id].term;
    if (term->dtype != SL_NONE) return *term;
    if (sl_value_constant(value) && !(only_moves(reader) && would_be_flushed(w, &value->tensor)))
        return *term = sl_ov_constant(w->g, &value->tensor, true);
    return *term = sl_ov_input(w->g, w->pass->symbols, sl_ov_tensor(w->pass, value), value->id);
}

static void write_node(writer *w, const sl_node *node, sl_status *st) {
    sl_ov_term *terms =
        sl_draft_alloc(w->g, (size_t)node->in_count + (size_t)node->out_count, sizeof *terms);
    if (!terms) return;
    const sl_call call = sl_ov_call(w->pass, node, st);
    for (int i = 0; i < node->in_count; i++)
        if (call.in[i] && !sl_ov_is_parameter(node, i)) terms[i] = operand(w, node, node->in[i]);
    const sl_ov_how *how = sl_ov_how_of(w->pass->stage, node);
    const sl_ov_step step = {w->g, &call, terms, terms + node->in_count, how, w};
    how->write(&step);
    for (int i = 0; i < node->out_count; i++)
        w->values[node->out[i]->id] = (written){
            only_moves(node) ? step.out[i] : sl_ov_rounded(&step, step.out[i]), step.out[i]};
}

sl_code sl_ov_write(const sl_ov_pass *pass, const sl_ov_values *results, sl_draft *g,
                    sl_ov_measurements *out_measurements, sl_status *st) {
    writer w = {pass, pass->stage->device->context, g,
                sl_draft_alloc(g, pass->graph->values.count, sizeof(written)), out_measurements};
    if (!w.values) return sl_no_memory(st);
    SL_EACH (node, pass->stage->span.nodes) {
        if (sl_ov_computes(pass, *node)) write_node(&w, *node, st);
    }
    SL_EACH (result, *results)
        sl_ov_output(g, w.values[(*result)->id].leaving, (*result)->tensor.rank);
    return g->failed || (pass->symbols && sl_symbols_failed(pass->symbols)) ? sl_no_memory(st)
                                                                            : SL_OK;
}
