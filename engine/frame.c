/* Runs a program. */
#include "engine/alloc.h"
#include "engine/locals.h"
#include "engine/program.h"

/* An arena this large is given back after that many runs that used a fraction of it. */
enum { LARGE_ARENA_BYTES = 32 << 20, SMALL_RUNS = 64 };

typedef struct {
    sl_buffer *buffer;
    int64_t used; /* the most in this run */
} slot;

struct sl_frame {
    const sl_program *program;
    sl_tensor *tensors; /* as the registers */
    bool *owned;        /* likewise: the tensor holds a reference */
    sl_tensor **operands;
    slot *slots; /* the program's, then the scratch */
    int64_t limit_bytes, used_bytes;
    sl_frame *outer; /* during sl_frame_run_inside */
    int small_runs;
    sl_locals locals;
    sl_carry *carry;
    sl_stopwatch *stopwatch;
};

sl_frame *sl_frame_create(const sl_program *program, int64_t limit_bytes) {
    sl_frame *frame = sl_calloc(1, sizeof *frame);
    if (!frame) return NULL;
    frame->program = program;
    frame->limit_bytes = limit_bytes;
    frame->tensors = sl_calloc(program->registers.count, sizeof(sl_tensor));
    frame->owned = sl_calloc(program->registers.count, sizeof(bool));
    frame->operands = sl_calloc((size_t)program->widest, sizeof(sl_tensor *));
    frame->slots = sl_calloc((size_t)program->slot_count + 1, sizeof(slot));
    if (!frame->tensors || !frame->owned || !frame->operands || !frame->slots) {
        sl_frame_destroy(frame);
        return NULL;
    }
    for (size_t i = 0; i < program->registers.count; i++)
        frame->tensors[i] = program->registers.items[i].value->tensor;
    return frame;
}

static void empty_arena(sl_frame *frame) {
    for (int i = 0; frame->slots && i <= frame->program->slot_count; i++) {
        sl_buffer_release(frame->slots[i].buffer);
        frame->slots[i].buffer = NULL;
    }
}

void sl_frame_destroy(sl_frame *frame) {
    if (!frame) return;
    sl_locals_deinit(&frame->locals);
    empty_arena(frame);
    sl_free(frame->tensors);
    sl_free(frame->owned);
    sl_free(frame->operands);
    sl_free(frame->slots);
    sl_free(frame);
}

sl_code sl_check_working_memory(int64_t bytes, int64_t limit_bytes, sl_status *st) {
    if (bytes <= limit_bytes && bytes < INT64_MAX / 2) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE, "needs at least %s of working memory, and a batch may use %s",
                   sl_size_text(bytes).text, sl_size_text(limit_bytes).text);
}

static sl_code charge(sl_frame *frame, int64_t bytes, sl_status *st) {
    frame->used_bytes = sl_dim_add(NULL, frame->used_bytes, bytes);
    if (frame->outer) return charge(frame->outer, bytes, st);
    return sl_check_working_memory(frame->used_bytes, frame->limit_bytes, st);
}

static sl_code occupy(sl_frame *frame, int index, int64_t bytes, void **out_data, sl_status *st) {
    slot *place = &frame->slots[index];
    if (bytes > place->used) {
        SL_TRY(charge(frame, bytes - place->used, st));
        place->used = bytes;
    }
    if (!place->buffer || place->buffer->bytes < (size_t)bytes) {
        sl_buffer_release(place->buffer);
        place->buffer = sl_buffer_create((size_t)(bytes + bytes / 4));
        if (!place->buffer) return sl_no_memory(st);
    }
    *out_data = place->buffer->data;
    return SL_OK;
}

static sl_code bind(sl_frame *frame, const sl_step *step, sl_call *call) {
    const sl_node *node = step->node;
    for (int i = 0; i < node->in_count; i++) {
        frame->operands[i] = NULL;
        if (step->in[i] == SL_NO_REGISTER) continue;
        sl_tensor *in = &frame->tensors[step->in[i]];
        if (in->dtype != SL_NONE) frame->operands[i] = in;
        if (in->dtype != SL_NONE && in->layout != SL_RAGGED) continue;
        unsigned flags = sl_port_at(node->op->inputs, i)->flags;
        if (in->dtype == SL_NONE && !(flags & SL_PORT_OPTIONAL))
            return sl_fail(call->st, SL_INVALID_INPUT, "input '%s' is missing", node->in[i]->name);
        if (in->layout == SL_RAGGED && !(flags & SL_PORT_RAGGED))
            return sl_fail(call->st, SL_INTERNAL, "'%s' was not padded", node->in[i]->name);
    }
    for (int i = 0; i < node->out_count; i++) {
        sl_tensor *out = frame->operands[node->in_count + i] = &frame->tensors[step->out[i]];
        *out = (sl_tensor){.dtype = node->out[i]->tensor.dtype};
    }
    call->in = (const sl_tensor *const *)frame->operands;
    call->out = frame->operands + node->in_count;
    return SL_OK;
}

static bool take_views(const sl_frame *frame, const sl_step *step, sl_call *call) {
    if (!step->node->op->view || !step->node->op->view(call)) return false;
    for (int i = 0; i < call->out_count; i++) {
        const sl_register *reg = &frame->program->registers.items[step->out[i]];
        sl_tensor *out = call->out[i];
        out->layout = SL_STRIDED;
        if (sl_tensor_contiguous(out)) sl_tensor_attach(out, out->data);
        out->buffer = call->in[0]->buffer;
        if (out->layout == SL_STRIDED && !reg->may_stride) return false;
        if (reg->leaves && !out->buffer) return false;
        /* A broadcast costs nothing to view, but its readers walk all of it. */
        if (sl_tensor_count(out) > sl_tensor_count(call->in[0]) &&
            sl_tensor_bytes(out) > frame->limit_bytes)
            return false;
    }
    return true;
}

static sl_code place_output(sl_frame *frame, int index, sl_status *st) {
    sl_tensor *out = &frame->tensors[index];
    int arena_slot = frame->program->registers.items[index].slot;
    out->layout = SL_DENSE;
    if (arena_slot == SL_ON_HEAP) {
        SL_TRY(charge(frame, sl_tensor_bytes(out), st));
        SL_TRY(sl_tensor_allocate(out, st));
        frame->owned[index] = true;
        return SL_OK;
    }
    void *data;
    SL_TRY(occupy(frame, arena_slot, sl_tensor_bytes(out), &data, st));
    sl_tensor_attach(out, data);
    return SL_OK;
}

static sl_code run_step(sl_frame *frame, const sl_step *step, sl_call *call) {
    const sl_op *op = step->node->op;
    SL_TRY(bind(frame, step, call));
    if (op->flags & SL_OP_ALLOCATES) {
        for (int i = 0; i < call->out_count; i++) frame->owned[step->out[i]] = true;
        return op->run(call);
    }
    SL_TRY(op->reshape(call));
    if (take_views(frame, step, call)) return SL_OK;
    bool empty = !(op->flags & SL_OP_REMEMBERS);
    for (int i = 0; i < call->out_count; i++) {
        SL_TRY(place_output(frame, step->out[i], call->st));
        empty &= sl_tensor_count(call->out[i]) == 0;
    }
    if (empty) return SL_OK;
    if (call->scratch_bytes) {
        int64_t bytes = (int64_t)SL_MIN(call->scratch_bytes, (size_t)INT64_MAX);
        SL_TRY(occupy(frame, frame->program->slot_count, bytes, &call->scratch, call->st));
    }
    return op->run(call);
}

static sl_code run_steps(sl_frame *frame, int threads, sl_tally *tally, sl_status *st) {
    const sl_program *program = frame->program;
    const bool timed = sl_stopwatch_start(frame->stopwatch, threads);
    for (size_t s = 0; s < program->span->nodes.count; s++) {
        const sl_step *step = &program->steps[s];
        const sl_node *node = step->node;
        sl_call call = {.node = node,
                        .attr = node->attr,
                        .in_count = node->in_count,
                        .out_count = node->out_count,
                        .st = st,
                        .state = step->state,
                        .threads = threads,
                        .locals = &frame->locals,
                        .tally = tally,
                        .carry = frame->carry,
                        .frame = frame};
        if (!step->folded && run_step(frame, step, &call) != SL_OK)
            return sl_context(st, "node '%s'", node->name);
        if (timed) sl_stopwatch_lap(frame->stopwatch, s);
    }
    if (timed) sl_stopwatch_stop(frame->stopwatch, program->span->nodes.count);
    return SL_OK;
}

static sl_code hand_over(sl_frame *frame, sl_tensor out[], sl_status *st) {
    for (size_t i = 0; i < frame->program->span->outputs.count; i++) {
        const sl_tensor *result = &frame->tensors[frame->program->outputs[i]];
        if (result->dtype == SL_NONE || (result->buffer && !sl_dtype_in(result->dtype, SL_TEXTS))) {
            out[i] = sl_tensor_share(result);
            continue;
        }
        SL_TRY(charge(frame, sl_tensor_footprint(result), st));
        SL_TRY(sl_tensor_clone(result, &out[i], st));
    }
    return SL_OK;
}

static void tidy(sl_frame *frame) {
    for (size_t i = 0; i < frame->program->registers.count; i++) {
        if (frame->owned[i]) sl_tensor_release(&frame->tensors[i]);
        frame->owned[i] = false;
    }
    int64_t held = 0;
    for (int i = 0; i <= frame->program->slot_count; i++) {
        held += frame->slots[i].buffer ? (int64_t)frame->slots[i].buffer->bytes : 0;
        frame->slots[i].used = 0;
    }
    bool small = held > LARGE_ARENA_BYTES && frame->used_bytes < held / 4;
    frame->small_runs = small ? frame->small_runs + 1 : 0;
    if (held > frame->limit_bytes || frame->small_runs > SMALL_RUNS) empty_arena(frame);
    frame->used_bytes = 0;
}

sl_code sl_frame_run(sl_frame *frame, const sl_tensor in[], sl_tensor out[], int threads,
                     sl_tally *tally, sl_status *st) {
    const sl_span *span = frame->program->span;
    sl_tally counted = {0};
    for (size_t i = 0; i < span->inputs.count; i++)
        frame->tensors[frame->program->inputs[i]] = in[i];
    for (size_t i = 0; i < span->outputs.count; i++) out[i] = (sl_tensor){0};
    sl_code code = run_steps(frame, threads, &counted, st);
    if (code == SL_OK) code = hand_over(frame, out, st);
    for (size_t i = 0; code != SL_OK && i < span->outputs.count; i++) sl_tensor_release(&out[i]);
    if (code == SL_OK && tally) {
        tally->tokens += counted.tokens;
        tally->truncated += counted.truncated;
    }
    tidy(frame);
    return code;
}

sl_code sl_frame_run_inside(sl_frame *frame, const sl_call *call, const sl_tensor in[],
                            sl_tensor out[]) {
    frame->outer = call->frame;
    if (call->frame) frame->limit_bytes = call->frame->limit_bytes;
    sl_code code = sl_frame_run(frame, in, out, call->threads, call->tally, call->st);
    frame->outer = NULL;
    return code;
}

void sl_frame_set_carry(sl_frame *frame, sl_carry *carry) { frame->carry = carry; }

void sl_frame_set_stopwatch(sl_frame *frame, sl_stopwatch *stopwatch) {
    frame->stopwatch = stopwatch;
}

sl_code sl_graph_run(const sl_graph *graph, const sl_tensor in[], sl_tensor out[], int threads,
                     sl_status *st) {
    sl_span span;
    sl_program *program = NULL;
    sl_code code = sl_span_init_whole(&span, graph) ? sl_program_create(graph, &span, &program, st)
                                                    : sl_no_memory(st);
    if (code == SL_OK) {
        sl_frame *frame = sl_frame_create(program, INT64_MAX);
        code = frame ? sl_frame_run(frame, in, out, threads, NULL, st) : sl_no_memory(st);
        sl_frame_destroy(frame);
    }
    sl_program_destroy(program);
    sl_span_deinit(&span);
    return code;
}
