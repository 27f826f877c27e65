#include "scheduler/batching.h"

#include <stdlib.h>
#include <string.h>

#include "engine/rows.h"

/* Every batch reads all the weights once, which takes about as long as computing this many tokens.
 * More padding than that, and a small share, is better spent on another batch. */
enum { FREE_PADDING = 12, PADDING_ONE_IN = 32 };
/* Beyond this, merging requests copies more than it saves. */
enum { MOST_MERGED_BYTES = 4 << 20 };

void sl_batch_measure(const sl_stage *stage, sl_part *part) {
    part->tokens = part->longest = part->bytes = 0;
    if (part->counts) part->rows = part->counts[stage->space];
    for (size_t i = 0; i < stage->span.inputs.count; i++) {
        if (stage->input_slots[i] == SL_NO_SLOT) continue;
        const sl_tensor *in = &part->slots[stage->input_slots[i]];
        if (in->dtype != SL_NONE && stage->span.inputs.items[i]->row_axis != SL_NO_ROWS)
            part->bytes += sl_tensor_footprint(in);
    }
    if (stage->settings.wait_ns || stage->pace.row_ns > 0) part->arrived_ns = sl_now_ns();
    if (stage->ragged_input < 0) return;
    const sl_tensor *ragged = &part->slots[stage->input_slots[stage->ragged_input]];
    part->tokens = ragged->offsets[ragged->shape[0]] - ragged->offsets[0];
    part->longest = ragged->shape[1];
}

static bool same_contents(const sl_tensor *a, const sl_tensor *b) {
    if (a->layout == SL_RAGGED || !sl_tensor_same_shape(a, b)) return false;
    return a->data == b->data || memcmp(a->data, b->data, (size_t)sl_tensor_bytes(a)) == 0;
}

static bool inputs_agree(const sl_stage *stage, int row_axis, const sl_tensor *a,
                         const sl_tensor *b) {
    if (a->dtype == SL_NONE || b->dtype == SL_NONE) return a->dtype == b->dtype;
    if (row_axis == SL_NO_ROWS) return same_contents(a, b);
    int length_axis = a->layout == SL_RAGGED && stage->rows == SL_ROWS_FREE ? 1 : row_axis;
    for (int axis = 0; axis < a->rank; axis++)
        if (axis != row_axis && axis != length_axis && a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

static inline bool may_merge(const sl_stage *stage, const sl_part *a, const sl_part *b) {
    for (size_t i = 0; i < stage->span.inputs.count; i++) {
        int slot = stage->input_slots[i], axis = stage->span.inputs.items[i]->row_axis;
        if (slot == SL_NO_SLOT) continue;
        /* Where the axis is a multiple of the rows, the multiples must agree. */
        if (axis != SL_NO_ROWS &&
            a->slots[slot].shape[axis] * b->rows != b->slots[slot].shape[axis] * a->rows)
            return false;
        if (!inputs_agree(stage, axis, &a->slots[slot], &b->slots[slot])) return false;
    }
    return true;
}

static inline sl_load with_part(sl_load sum, const sl_part *part) {
    return (sl_load){sum.model && sum.model->rows ? sum.model : part, sum.rows + part->rows,
                     sum.tokens + part->tokens, SL_MAX(sum.longest, part->longest),
                     sum.bytes + part->bytes};
}

static int64_t cost(const sl_stage *stage, sl_load sum) {
    return stage->pads ? sum.rows * sum.longest : sum.tokens;
}

static int64_t cost_on_device(const sl_stage *stage, sl_load sum) {
    int64_t (*bucket)(int64_t) = stage->pads && stage->device ? stage->device->bucket : NULL;
    return bucket ? bucket(sum.rows) * bucket(sum.longest) : cost(stage, sum);
}

static bool within_limits(const sl_stage *stage, sl_load sum) {
    return sum.rows <= stage->settings.max_rows &&
           cost_on_device(stage, sum) <= stage->settings.max_tokens &&
           sum.bytes <= MOST_MERGED_BYTES;
}

inline bool sl_batch_add(const sl_stage *stage, sl_load *load, const sl_part *part) {
    sl_load larger = with_part(*load, part);
    if (load->model && stage->kind == SL_STAGE_BY_PART) {
        load->full = larger.bytes > MOST_MERGED_BYTES;
    } else if (load->model) {
        load->full = stage->rows == SL_ROWS_TIED || !within_limits(stage, larger);
        if (!load->full && !may_merge(stage, load->model, part)) return false;
    }
    if (!load->full) *load = larger;
    return !load->full;
}

typedef struct {
    int64_t distance;
    uint64_t turn;
    size_t index;
} candidate;

static int compare_candidates(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
    if (a->turn != b->turn) return a->turn < b->turn ? -1 : 1;
    return a->index < b->index ? -1 : a->index > b->index;
}

/* All parts but the first, best mates first. */
static size_t rank_mates(sl_part *const waiting[], size_t count, size_t first, candidate out[]) {
    size_t found = 0;
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        if (i == first) continue;
        int64_t longer = waiting[i]->longest - waiting[first]->longest;
        /* A shorter mate pads only itself; a longer one pads everyone. */
        out[found] = (candidate){longer > 0 ? 2 * longer + 1 : -2 * longer, waiting[i]->turn, i};
        sorted &= found == 0 || compare_candidates(&out[found - 1], &out[found]) < 0;
        found++;
    }
    if (!sorted) qsort(out, found, sizeof *out, compare_candidates);
    return found;
}

static sl_choice add_mates(const sl_stage *stage, sl_part *const waiting[], size_t count,
                           size_t most, size_t chosen[]) {
    candidate mates[SL_MOST_CONSIDERED];
    const sl_part *first = waiting[chosen[0]];
    size_t mate_count = rank_mates(waiting, count, chosen[0], mates);
    sl_choice choice = {.count = 1};
    sl_load sum = with_part((sl_load){0}, first);
    for (size_t m = 0; m < mate_count && choice.count < most && sum.rows < stage->settings.max_rows;
         m++) {
        const sl_part *mate = waiting[mates[m].index];
        sl_load larger = with_part(sum, mate);
        bool fits = within_limits(stage, larger);
        choice.full |= !fits;
        bool wasteful =
            cost(stage, larger) - larger.tokens > FREE_PADDING + larger.tokens / PADDING_ONE_IN &&
            larger.longest * mate->rows + larger.longest * sum.rows >
                mate->longest * mate->rows + sum.longest * sum.rows;
        if (!fits || wasteful || !may_merge(stage, first, mate)) continue;
        chosen[choice.count++] = mates[m].index;
        sum = larger;
    }
    choice.full |= choice.count == most || sum.rows >= stage->settings.max_rows;
    return choice;
}

static sl_choice add_in_turn(const sl_stage *stage, sl_part *const waiting[], size_t count,
                             size_t most, size_t chosen[]) {
    sl_choice choice = {.count = 1};
    sl_load sum = with_part((sl_load){0}, waiting[0]);
    for (size_t i = 1; i < count && choice.count < most && sum.rows < stage->settings.max_rows;
         i++) {
        if (sl_batch_add(stage, &sum, waiting[i])) chosen[choice.count++] = i;
        choice.full |= sum.full;
    }
    choice.full |= choice.count == most || sum.rows >= stage->settings.max_rows;
    return choice;
}

sl_choice sl_batch_choose(const sl_stage *stage, sl_part *const waiting[], size_t count,
                          size_t most, size_t out_chosen[]) {
    size_t chosen = 0, empty = count;
    for (size_t i = 0; i < count && chosen < most; i++) {
        if (sl_flight_stopped(waiting[i]->flight)) out_chosen[chosen++] = i;
        if (waiting[i]->rows == 0) empty = SL_MIN(empty, i);
    }
    if (chosen) return (sl_choice){chosen, true};
    sl_load load = {0};
    for (size_t i = empty; i < count && chosen < most; i++)
        if (waiting[i]->rows == 0 && sl_batch_add(stage, &load, waiting[i]))
            out_chosen[chosen++] = i;
    if (chosen) return (sl_choice){chosen, true};
    out_chosen[0] = 0;
    if (stage->rows == SL_ROWS_TIED) return (sl_choice){1, true};
    return (stage->pads ? add_mates : add_in_turn)(stage, waiting, count, most, out_chosen);
}

sl_code sl_batch_join(const sl_stage *stage, sl_part *const parts[], size_t count, sl_tensor in[],
                      sl_status *st) {
    const sl_tensor *pieces[SL_MOST_CONSIDERED];
    for (size_t i = 0; i < stage->span.inputs.count; i++) {
        int axis = stage->span.inputs.items[i]->row_axis, slot = stage->input_slots[i];
        const sl_tensor *first = &parts[0]->slots[slot];
        if (count == 1 || axis == SL_NO_ROWS || first->dtype == SL_NONE) {
            in[i] = sl_tensor_share(first);
            continue;
        }
        for (size_t p = 0; p < count; p++) pieces[p] = &parts[p]->slots[slot];
        SL_TRY(sl_rows_join(pieces, count, axis, &in[i], st));
    }
    return SL_OK;
}

/* What sl_rows_cut would give, with one count of references for all. */
static void deal_views(sl_part *const parts[], size_t count, int slot, const sl_tensor *out,
                       int64_t each) {
    int64_t entry_bytes = out->shape[0] ? sl_tensor_bytes(out) / out->shape[0] : 0;
    char *data = out->data;
    sl_buffer_retain_many(out->buffer, count);
    for (size_t p = 0; p < count; p++) {
        sl_tensor *view = &parts[p]->slots[slot];
        *view = *out;
        view->data = data;
        view->shape[0] = parts[p]->rows * each;
        data += view->shape[0] * entry_bytes;
    }
}

static void deal(sl_part *const parts[], size_t count, int slot, const sl_tensor *out, int axis,
                 int64_t rows) {
    int64_t each = out->shape[axis] / rows, first = 0;
    if (axis == 0 && out->layout == SL_DENSE) {
        deal_views(parts, count, slot, out, each);
        return;
    }
    for (size_t p = 0; p < count; first += parts[p++]->rows) {
        sl_status st;
        if (sl_rows_cut(out, axis, first * each, parts[p]->rows * each, &parts[p]->slots[slot],
                        &st) != SL_OK)
            sl_flight_stop(parts[p]->flight, &st);
    }
}

void sl_batch_share_out(const sl_stage *stage, sl_part *const parts[], size_t count,
                        const sl_tensor out[]) {
    int64_t rows = 0;
    for (size_t p = 0; p < count; p++) rows += parts[p]->rows;
    for (size_t i = 0; i < stage->span.outputs.count; i++) {
        int axis = stage->span.outputs.items[i]->row_axis, slot = stage->output_slots[i];
        if (count > 1 && axis != SL_NO_ROWS && out[i].dtype != SL_NONE && rows > 0)
            deal(parts, count, slot, &out[i], axis, rows);
        else
            for (size_t p = 0; p < count; p++) parts[p]->slots[slot] = sl_tensor_share(&out[i]);
    }
}

void sl_batch_release_spent(const sl_stage *stage, sl_part *const parts[], size_t count) {
    SL_EACH (slot, stage->spent_slots) {
        for (size_t p = 0, first; p < count;) { /* neighbours mostly stem from one batch */
            sl_buffer *buffer = parts[first = p]->slots[*slot].buffer;
            for (; p < count && parts[p]->slots[*slot].buffer == buffer; p++) {
                parts[p]->slots[*slot].buffer = NULL;
                parts[p]->slots[*slot].dtype = SL_NONE;
            }
            sl_buffer_release_many(buffer, p - first);
        }
    }
}
