#include "scheduler/scan.h"

#include <stdlib.h>

#include "engine/alloc.h"
#include "engine/rows.h"
#include "scheduler/stream.h"

static const size_t none = SIZE_MAX;

/* Where one stream has got to. */
typedef struct {
    size_t part;
    int64_t row;  /* of that part */
    int64_t left; /* in all its parts */
} runner;

struct sl_scan {
    const sl_station *station;
    const sl_stage *stage;
    sl_part *const *parts;
    size_t count;
    size_t *successors; /* the stream's next part that has rows */
    runner *runners;    /* those with most left come first, so that the last ones drop out */
    size_t running;
    sl_tensor *states; /* as the feedback, a row for each runner */
    sl_memory *after;  /* for each part with rows, as the feedback */
    sl_tensor *pieces; /* scratch, as the runners */
    const sl_tensor **piece_list;
    bool begun, finished;
};

static int state_axis(const sl_stage *stage, const sl_feedback *feedback) {
    return stage->span.inputs.items[feedback->input]->row_axis;
}

static int by_rows_left(const void *a, const void *b) {
    const runner *x = a, *y = b;
    if (x->left != y->left) return x->left > y->left ? -1 : 1;
    return x->part < y->part ? -1 : x->part > y->part;
}

/* Backwards, so that each runner ends up at its stream's first part. */
static void line_up(sl_scan *scan) {
    size_t index = scan->station->index;
    for (size_t p = 0; p < scan->count; p++) scan->parts[p]->stream->gates[index].runner = none;
    for (size_t p = scan->count; p-- > 0;) {
        size_t *own = &scan->parts[p]->stream->gates[index].runner;
        if (scan->parts[p]->rows == 0) continue;
        if (*own == none) scan->runners[ *own = scan->running++].part = none;
        runner *r = &scan->runners[*own];
        scan->successors[p] = r->part;
        r->part = p;
        r->left += scan->parts[p]->rows;
    }
    qsort(scan->runners, scan->running, sizeof(runner), by_rows_left);
}

static sl_code gather_state(sl_scan *scan, size_t index, sl_status *st) {
    const sl_feedback *feedback = &scan->stage->feedback.items[index];
    int axis = state_axis(scan->stage, feedback);
    sl_tensor no_rows = sl_rows_view(feedback->initial, axis, 0, 0);
    if (scan->running == 0) return sl_tensor_clone(&no_rows, &scan->states[index], st);
    for (size_t r = 0; r < scan->running; r++) {
        const sl_stream *stream = scan->parts[scan->runners[r].part]->stream;
        const sl_tensor *kept = &stream->current[(size_t)scan->stage->first_memory + index].kept;
        scan->piece_list[r] = kept->dtype == SL_NONE ? feedback->initial : kept;
    }
    return sl_rows_join(scan->piece_list, scan->running, axis, &scan->states[index], st);
}

sl_code sl_scan_create(const sl_station *station, sl_part *const parts[], size_t count,
                       sl_scan **out_scan, sl_status *st) {
    size_t states = station->stage->feedback.count;
    size_t each = sizeof(size_t) + sizeof(runner) + states * sizeof(sl_memory) + sizeof(sl_tensor) +
                  sizeof(sl_tensor *);
    sl_scan *scan = *out_scan =
        sl_calloc(1, sizeof *scan + states * sizeof(sl_tensor) + count * each);
    if (!scan) return sl_no_memory(st);
    *scan = (sl_scan){station, station->stage, parts, count, .successors = (size_t *)(scan + 1)};
    scan->runners = (runner *)(scan->successors + count);
    scan->states = (sl_tensor *)(scan->runners + count);
    scan->pieces = scan->states + states;
    scan->after = (sl_memory *)(scan->pieces + count);
    scan->piece_list = (const sl_tensor **)(scan->after + count * states);
    line_up(scan);
    for (size_t i = 0; i < states; i++) SL_TRY(gather_state(scan, i, st));
    return SL_OK;
}

void sl_scan_destroy(sl_scan *scan) {
    if (!scan) return;
    const sl_stage *stage = scan->stage;
    for (size_t i = 0; i < stage->feedback.count; i++) sl_tensor_release(&scan->states[i]);
    for (size_t i = 0; i < stage->feedback.count * scan->count; i++)
        sl_tensor_release(&scan->after[i].kept);
    for (size_t i = 0; !scan->finished && i < stage->span.outputs.count; i++)
        for (size_t p = 0; stage->output_slots[i] != SL_NO_SLOT && p < scan->count; p++)
            sl_tensor_release(&scan->parts[p]->slots[stage->output_slots[i]]);
    sl_free(scan);
}

static sl_code gather_input(sl_scan *scan, int slot, int axis, sl_tensor *in, sl_status *st) {
    const sl_tensor *whole = &scan->parts[0]->slots[slot];
    if (axis == SL_NO_ROWS || whole->dtype == SL_NONE || scan->running == 0) {
        *in = sl_tensor_share(whole);
        return SL_OK;
    }
    sl_code code = SL_OK;
    for (size_t r = 0; code == SL_OK && r < scan->running; r++) {
        const sl_part *part = scan->parts[scan->runners[r].part];
        int64_t each = part->slots[slot].shape[axis] / part->rows;
        code = sl_rows_cut(&part->slots[slot], axis, scan->runners[r].row * each, each,
                           &scan->pieces[r], st);
        scan->piece_list[r] = &scan->pieces[r];
    }
    if (code == SL_OK && scan->running == 1)
        *in = sl_tensor_share(scan->pieces);
    else if (code == SL_OK)
        code = sl_rows_join(scan->piece_list, scan->running, axis, in, st);
    for (size_t r = 0; r < scan->running; r++) sl_tensor_release(&scan->pieces[r]);
    return code;
}

sl_code sl_scan_gather(sl_scan *scan, sl_tensor in[], sl_status *st) {
    const sl_stage *stage = scan->stage;
    for (size_t i = 0; i < stage->span.inputs.count; i++)
        if (stage->input_slots[i] != SL_NO_SLOT)
            SL_TRY(gather_input(scan, stage->input_slots[i], stage->span.inputs.items[i]->row_axis,
                                &in[i], st));
    SL_EACH (feedback, stage->feedback)
        SL_TRY(sl_rows_cut(&scan->states[feedback - stage->feedback.items],
                           state_axis(stage, feedback), 0, (int64_t)scan->running,
                           &in[feedback->input], st));
    return SL_OK;
}

/* The first step shows what shape the parts' outputs have. */
static sl_code allocate_output(sl_scan *scan, int slot, int axis, const sl_tensor *out,
                               sl_status *st) {
    for (size_t p = 0; p < scan->count; p++) {
        sl_tensor *whole = &scan->parts[p]->slots[slot];
        if (axis == SL_NO_ROWS) {
            *whole = sl_tensor_share(out);
            continue;
        }
        *whole = sl_tensor_shaped(out->dtype, out->rank, out->shape);
        whole->shape[axis] =
            out->shape[axis] / (int64_t)SL_MAX(scan->running, 1) * scan->parts[p]->rows;
        int64_t bytes = sl_tensor_bytes(whole), limit = scan->station->placement.replica_bytes;
        if (bytes > limit)
            return sl_fail(st, SL_TOO_LARGE, "state '%s' gives %s, and a batch may use %s",
                           scan->stage->feedback.items[0].name, sl_size_text(bytes).text,
                           sl_size_text(limit).text);
        SL_TRY(sl_tensor_allocate(whole, st));
    }
    return SL_OK;
}

static sl_code scatter_output(sl_scan *scan, size_t index, const sl_tensor *out, sl_status *st) {
    const sl_value *value = scan->stage->span.outputs.items[index];
    int slot = scan->stage->output_slots[index], axis = value->row_axis;
    if (!scan->begun) SL_TRY(allocate_output(scan, slot, axis, out, st));
    for (size_t r = 0; axis != SL_NO_ROWS && r < scan->running; r++) {
        const sl_part *part = scan->parts[scan->runners[r].part];
        int64_t each = part->slots[slot].shape[axis] / part->rows;
        sl_tensor to = sl_rows_view(&part->slots[slot], axis, scan->runners[r].row * each, each);
        sl_tensor from = sl_rows_view(out, axis, (int64_t)r * each, each);
        if (out->shape[axis] != each * (int64_t)scan->running || !sl_tensor_same_shape(&to, &from))
            return sl_fail(st, SL_INVALID_INPUT, "'%s' changes its shape from row to row",
                           value->name);
        sl_tensor_copy(&to, &from);
    }
    return SL_OK;
}

static sl_code take_state(sl_scan *scan, size_t index, const sl_tensor out[], sl_status *st) {
    const sl_feedback *feedback = &scan->stage->feedback.items[index];
    const sl_tensor *next = &out[feedback->output];
    int axis = state_axis(scan->stage, feedback);
    sl_tensor expected = sl_rows_repeat(feedback->initial, axis, (int64_t)scan->running);
    if (scan->running > 0 && !sl_tensor_same_shape(next, &expected))
        return sl_fail(st, SL_INVALID_INPUT, "state '%s': 'next' has shape %s, expected %s",
                       feedback->name, sl_shape_text(NULL, next).text,
                       sl_shape_text(NULL, &expected).text);
    sl_tensor_release(&scan->states[index]);
    scan->states[index] = sl_tensor_share(next);
    for (size_t r = 0; r < scan->running; r++) {
        size_t part = scan->runners[r].part;
        if (scan->runners[r].row + 1 < scan->parts[part]->rows) continue;
        /* A copy, so that an idle stream does not keep a whole batch alive. */
        sl_tensor own = sl_rows_view(next, axis, (int64_t)r, 1);
        SL_TRY(sl_tensor_clone(&own, &scan->after[part * scan->stage->feedback.count + index].kept,
                               st));
    }
    return SL_OK;
}

static void advance(sl_scan *scan) {
    for (runner *r = scan->runners; r < scan->runners + scan->running; r++) {
        r->left--;
        if (++r->row == scan->parts[r->part]->rows)
            *r = (runner){scan->successors[r->part], 0, r->left};
    }
    while (scan->running > 0 && scan->runners[scan->running - 1].left == 0) scan->running--;
}

sl_code sl_scan_scatter(sl_scan *scan, const sl_tensor out[], sl_status *st) {
    const sl_stage *stage = scan->stage;
    size_t states = stage->feedback.count;
    for (size_t i = 0; i < stage->span.outputs.count; i++)
        if (stage->output_slots[i] != SL_NO_SLOT) SL_TRY(scatter_output(scan, i, &out[i], st));
    for (size_t i = 0; i < states; i++) SL_TRY(take_state(scan, i, out, st));
    advance(scan);
    scan->begun = true;
    scan->finished = scan->running == 0;
    for (size_t p = 0; scan->finished && p < scan->count; p++)
        for (size_t i = 0; i < states; i++)
            sl_part_remember(scan->parts[p], stage->first_memory + (int)i,
                             scan->parts[p]->rows ? &scan->after[p * states + i] : NULL);
    return SL_OK;
}

bool sl_scan_finished(const sl_scan *scan) { return scan->finished; }
