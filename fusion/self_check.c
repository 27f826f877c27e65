#include "fusion/self_check.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/rows.h"
#include "fusion/close_calls.h"
#include "fusion/passes.h"
#include "nodes/quantised/ops.h"

enum { ROWS = 2, OTHER_SIZES = 6, MOST_INPUT_BYTES = 1 << 20, WORKING_BYTES = 64 << 20 };

/* Rounding moves a result by some 1e-6 of the largest, and a wrong rule by far more. */
static const double tolerance = 2e-3, least_scale = 1e-2;
/* Where activations are quantised, a last bit can move one by a whole step, and that spreads. */
static const double quantised_tolerance = 0.25;

static int64_t probe_size(void *graph, sl_dim symbol) {
    return symbol == ((const sl_graph *)graph)->rows ? ROWS : OTHER_SIZES;
}

/* Integers are 0 or 1, which suits ids, indices and masks alike. Texts differ in length. */
static void fill(const sl_tensor *input, uint64_t seed) {
    static const char text[] = "One short text, and more.";
    for (int64_t i = 0; i < sl_tensor_count(input); i++) {
        seed = seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        if (sl_dtype_in(input->dtype, SL_TEXTS))
            ((sl_string *)input->data)[i] =
                (sl_string){text + i % 3 * 10, strlen(text + i % 3 * 10)};
        else if (sl_dtype_in(input->dtype, SL_FLOATS))
            sl_store_real(input->dtype, input->data, i, (double)(seed >> 40) / (1 << 23) - 1);
        else
            sl_store_integer(input->dtype, input->data, i, seed >> 62 != 0);
    }
}

static sl_code make_inputs(sl_probe *probe, sl_graph *graph, sl_status *st) {
    for (size_t i = 0; i < probe->input_count; i++) {
        const sl_tensor *type = &graph->inputs.items[i].value->tensor;
        sl_tensor *input = &probe->inputs[i];
        *input = sl_tensor_shaped(type->dtype, SL_MAX(type->rank, 0), type->shape);
        for (int axis = 0; axis < input->rank; axis++)
            sl_dim_evaluate(graph->symbols, type->shape[axis], probe_size, graph,
                            &input->shape[axis]);
        if (sl_tensor_bytes(input) > MOST_INPUT_BYTES)
            return sl_fail(st, SL_TOO_LARGE, "no request is small");
        SL_TRY(sl_tensor_allocate(input, st));
        fill(input, i + 1);
    }
    return SL_OK;
}

static sl_code run_unfused(sl_probe *probe, sl_graph *graph, sl_status *st) {
    SL_TRY(sl_settle_shapes(graph, st));
    SL_TRY(sl_insert_padding(graph, st));
    sl_span span = {0};
    sl_program *program = NULL;
    sl_code code = sl_span_init_whole(&span, graph) ? sl_program_create(graph, &span, &program, st)
                                                    : sl_no_memory(st);
    sl_frame *frame = code == SL_OK ? sl_frame_create(program, WORKING_BYTES) : NULL;
    if (code == SL_OK)
        code = frame ? sl_frame_run(frame, probe->inputs, probe->expected, 1, NULL, st)
                     : sl_no_memory(st);
    sl_frame_destroy(frame);
    sl_program_destroy(program);
    sl_span_deinit(&span);
    return code;
}

static sl_code run_probe(sl_probe *probe, sl_graph *graph, sl_status *st) {
    probe->watched_count = graph->outputs.count;
    probe->inputs = sl_calloc(probe->input_count + probe->watched_count, sizeof(sl_tensor));
    probe->unsure = sl_calloc(probe->watched_count, sizeof(bool));
    if (!probe->inputs || !probe->unsure) return sl_no_memory(st);
    probe->expected = probe->inputs + probe->input_count;
    SL_TRY(make_inputs(probe, graph, st));
    SL_TRY(run_unfused(probe, graph, st));
    return sl_find_close_calls(graph, probe->expected, probe->unsure) ? SL_OK : sl_no_memory(st);
}

sl_code sl_probe_init(sl_probe *probe, const sl_graph *graph, sl_status *st) {
    *probe = (sl_probe){.input_count = graph->inputs.count, .output_count = graph->outputs.count};
    SL_EACH_NODE (node, graph) {
        probe->quantised |=
            node->op == &sl_op_quantize_linear || node->op == &sl_op_dynamic_quantize_linear;
    }
    sl_graph *copy = sl_graph_clone(graph);
    sl_code code = copy && sl_watch_rankings(copy) ? run_probe(probe, copy, st) : sl_no_memory(st);
    sl_graph_destroy(copy);
    return code;
}

static void release_all(sl_tensor tensors[], size_t count) {
    for (size_t i = 0; tensors && i < count; i++) sl_tensor_release(&tensors[i]);
    sl_free(tensors);
}

void sl_probe_deinit(sl_probe *probe) {
    release_all(probe->inputs, probe->input_count + probe->watched_count);
    sl_free(probe->unsure);
}

typedef struct {
    sl_batch batch;
    atomic_bool done;
} awaited;

static void note_done(sl_batch *batch) { SL_CONTAINER_OF(batch, awaited, batch)->done = true; }

/* As in the unfused graph, each row is a stream's first. */
static bool start_states(const sl_stage *stage, int64_t rows, sl_tensor inputs[]) {
    sl_status st;
    SL_EACH (state, stage->feedback) {
        sl_tensor repeated =
            sl_rows_repeat(state->initial, stage->span.inputs.items[state->input]->row_axis, rows);
        if (sl_tensor_clone(&repeated, &inputs[state->input], &st) != SL_OK) return false;
    }
    return true;
}

/* counts[] has the rows of each space so far. */
static sl_code run_stage(const sl_stage *stage, sl_tensor slots[], int64_t counts[],
                         sl_status *st) {
    const size_t inputs = stage->span.inputs.count, outputs = stage->span.outputs.count;
    sl_tensor *tensors = sl_calloc(inputs + outputs, sizeof(sl_tensor));
    bool started = tensors && start_states(stage, counts[stage->space], tensors);
    void *replica = started ? stage->device->replica_create(stage->built, INT64_MAX) : NULL;
    if (!replica) {
        release_all(tensors, inputs);
        return sl_no_memory(st);
    }
    for (size_t i = 0; i < inputs; i++)
        if (stage->input_slots[i] != SL_NO_SLOT)
            tensors[i] = sl_tensor_share(&slots[stage->input_slots[i]]);
    awaited run = {{.in = tensors, .out = tensors + inputs, .threads = 1, .complete = note_done}};
    stage->device->submit(replica, &run.batch);
    while (!run.done) sched_yield();
    stage->device->replica_destroy(replica);
    for (size_t i = 0; i < outputs; i++) {
        if (stage->output_slots[i] == SL_NO_SLOT) continue;
        sl_tensor_release(&slots[stage->output_slots[i]]);
        slots[stage->output_slots[i]] = sl_tensor_share(&run.batch.out[i]);
    }
    sl_stage_count_rows(stage, run.batch.out, counts);
    release_all(tensors, inputs + outputs);
    *st = run.batch.status;
    return st->code;
}

static bool same_element(const sl_tensor *got, const sl_tensor *want, int64_t i, double margin) {
    if (sl_dtype_in(want->dtype, SL_TEXTS)) {
        sl_string a = ((const sl_string *)got->data)[i], b = ((const sl_string *)want->data)[i];
        return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
    }
    if (!sl_dtype_in(want->dtype, SL_FLOATS))
        return sl_tensor_integer(got, i) == sl_tensor_integer(want, i);
    double a = sl_tensor_real(got, i), b = sl_tensor_real(want, i);
    return a == b || fabs(a - b) <= margin || (isnan(a) && isnan(b));
}

static sl_code compare(const sl_tensor *got, const sl_tensor *want, const char *name,
                       bool quantised, sl_status *st) {
    if (got->dtype != want->dtype || !sl_tensor_same_shape(got, want))
        return sl_fail(st, SL_INTERNAL, "output '%s' has another type or shape", name);
    if (quantised && !sl_dtype_in(want->dtype, SL_FLOATS)) return SL_OK;
    const int64_t count = want->dtype == SL_NONE ? 0 : sl_tensor_count(want);
    double scale = least_scale;
    for (int64_t i = 0; i < count && sl_dtype_in(want->dtype, SL_FLOATS); i++)
        if (isfinite(sl_tensor_real(want, i))) scale = fmax(scale, fabs(sl_tensor_real(want, i)));
    /* One step of a 16-bit float is larger than the tolerance. */
    double margin = scale * tolerance * (sl_dtype_size(want->dtype) == 2 ? 10 : 1);
    if (quantised) margin = scale * quantised_tolerance;
    for (int64_t i = 0; i < count; i++)
        if (!same_element(got, want, i, margin))
            return sl_fail(st, SL_INTERNAL, "output '%s' differs", name);
    return SL_OK;
}

static sl_code run_stages(const sl_plan *plan, sl_tensor slots[], sl_status *st) {
    int64_t counts[SL_MOST_SPACES] = {ROWS};
    SL_EACH (stage, plan->stages) SL_TRY(run_stage(stage, slots, counts, st));
    return SL_OK;
}

static sl_code check(const sl_probe *probe, const sl_plan *plan, sl_tensor slots[], sl_status *st) {
    for (size_t i = 0; i < probe->input_count; i++) slots[i] = sl_tensor_share(&probe->inputs[i]);
    SL_TRY(run_stages(plan, slots, st));
    for (size_t i = 0; i < probe->output_count; i++)
        if (!probe->unsure[i])
            SL_TRY(compare(&slots[plan->output_slots[i]], &probe->expected[i],
                           plan->graph->outputs.items[i].name, probe->quantised, st));
    return SL_OK;
}

sl_code sl_probe_check(const sl_probe *probe, const sl_plan *plan, sl_status *st) {
    sl_tensor *slots = sl_calloc((size_t)plan->slot_count, sizeof(sl_tensor));
    sl_code code = slots ? check(probe, plan, slots, st) : sl_no_memory(st);
    release_all(slots, (size_t)plan->slot_count);
    return code;
}

void sl_plan_warm(const sl_plan *plan) {
    sl_status st;
    sl_probe probe = {.inputs = sl_calloc((size_t)plan->slot_count, sizeof(sl_tensor)),
                      .input_count = plan->graph->inputs.count};
    if (probe.inputs && make_inputs(&probe, plan->graph, &st) == SL_OK)
        run_stages(plan, probe.inputs, &st);
    release_all(probe.inputs, (size_t)plan->slot_count);
}
