#include "kernels/copy/take.h"

#include "engine/parallel.h"
#include "engine/status.h"
#include "kernels/copy/loops.h"
#include "kernels/copy/walk.h"

enum { INDICES, FROM };
enum { BLOCK = 256 }; /* items located before they are moved, so that their loads overlap */

/* The result is lines of items, and an item is a run that is contiguous in `from`. */
typedef struct {
    const sl_take *take;
    const sl_copy_loops *loops;
    sl_grid lines;
    sl_walk_axis line;
    int64_t item_bytes;
} job;

/* Adds to each of `count` offsets what one of its indices, the first at `at`, chooses. */
static void choose(const job *j, sl_take_choice choice, int64_t at, int64_t count,
                   int64_t *restrict offsets) {
    const sl_take *take = j->take;
    int64_t stride = choice.from * (int64_t)take->element_bytes, step = j->line.stride[INDICES];
    for (int64_t i = 0; i < count; i++) {
        int64_t index = sl_take_index(take, at + i * step);
        offsets[i] += (index < 0 ? index + choice.size : index) * stride;
    }
}

/* Takes `count` items of a line, from the one with these offsets. */
static void take_items(const job *j, char *to, int64_t at, int64_t from, int64_t count) {
    int64_t offsets[BLOCK];
    for (int64_t i = 0; i < count; i++) offsets[i] = from + i * j->line.stride[FROM];
    for (int d = 0; d < j->take->depth; d++) choose(j, j->take->choices[d], at + d, count, offsets);
    j->loops->collect(to, j->take->from, offsets, count, (size_t)j->item_bytes);
}

static bool is_padding(const sl_take *take, int64_t at) {
    for (int d = 0; d < take->depth; d++)
        if (sl_take_index(take, at + d) == take->padding) return true;
    return false;
}

/* How many of `count` items come before the first blank one. */
static int64_t before_blank(const job *j, int64_t at, int64_t count) {
    if (!j->take->blank) return count;
    int64_t i = 0;
    while (i < count && !is_padding(j->take, at + i * j->line.stride[INDICES])) i++;
    return i;
}

static void fill_blank(const job *j, char *to) {
    int64_t bytes = (int64_t)j->take->element_bytes;
    sl_tile item = {to, j->take->blank, (size_t)bytes, {1}, {j->item_bytes / bytes, bytes, 0}};
    j->loops->tile(&item);
}

static void take_range(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const job *j = context;
    sl_walk walk = sl_walk_from(&j->lines, first / j->line.size);
    int64_t place = first % j->line.size;
    while (first < end) {
        char *to = (char *)j->take->to + first * j->item_bytes;
        int64_t at = walk.offset[INDICES] + place * j->line.stride[INDICES];
        int64_t left = SL_MIN(end - first, j->line.size - place);
        int64_t count = before_blank(j, at, SL_MIN(left, BLOCK));
        if (count > 0) {
            take_items(j, to, at, walk.offset[FROM] + place * j->line.stride[FROM], count);
        } else {
            fill_blank(j, to);
            count = 1;
        }
        first += count;
        place += count;
        if (place < j->line.size) continue;
        place = 0;
        sl_walk_next(&walk);
    }
}

void sl_take_run(const sl_take *take, int threads) {
    job j = {.take = take,
             .loops = sl_variant_best(sl_copy_loops_variants),
             .item_bytes = (int64_t)take->element_bytes};
    for (int a = 0; a < take->rank; a++) {
        const sl_take_axis *axis = &take->axes[a];
        if (axis->size == 0) return;
        sl_grid_push(&j.lines,
                     (sl_walk_axis){axis->size, {axis->indices, axis->from * j.item_bytes}});
    }
    j.line = sl_grid_pop(&j.lines);
    if (j.line.stride[INDICES] == 0 && j.line.stride[FROM] == j.item_bytes) {
        j.item_bytes *= j.line.size;
        j.line = sl_grid_pop(&j.lines);
    }
    sl_parallel(threads, sl_grid_count(&j.lines) * j.line.size,
                take->depth + sl_copy_item_ns((size_t)j.item_bytes), take_range, &j);
}
