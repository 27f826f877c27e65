/* A copy is boiled down to planes of items, where an item is a run that is contiguous on both
 * sides. The planes are cut into tiles that fit the first-level cache, and the tiles are shared
 * out. */
#include "kernels/copy/copy.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/parallel.h"
#include "engine/status.h"
#include "kernels/copy/loops.h"
#include "kernels/copy/walk.h"

enum { TO, FROM };

enum {
    LINE_BYTES = SL_LINE_BYTES,
    TILE_BYTES = 16 << 10,
    PIECE_BYTES = 256 << 10, /* of a long run: enough for memcpy to reach its full speed */
    SHORTEST_SIDE = 8,       /* of a crossed tile, in items */
    ALIASING_BYTES = 512,    /* lines a multiple of this apart compete for a few cache sets */
    THINNEST_TRANSPOSE = 4,  /* shuffling a nearly empty square costs more than plain moves */
    MOST_STREAMS = 32,       /* sequential reads or writes that the hardware follows at once */
    MOST_CACHED_STREAMS = 4, /* the same where they may all fall into one cache set */
    /* A transpose whose lines compete for cache sets gains from streaming at a smaller size. */
    STREAMED_ALIASING_BYTES = 2 << 20,
    /* One core's streaming can fill the link to memory that a team shares. Up to this size, the
     * last-level cache has room for half the result, which is a second way out. */
    HALF_CACHED_BYTES = 16 << 20,
    STREAMED_WIDTH_BYTES = 2 * LINE_BYTES, /* of a transposed tile */
    STREAMED_HEIGHT_BYTES = 4 << 10,
    AHEAD_BYTES = 4 << 10,
};

typedef struct {
    char *to;
    const char *from;
    int64_t item_bytes;
    sl_grid planes;
    sl_walk_axis rows, columns;
    int64_t tile_rows, tile_columns;
    const sl_copy_loops *loops;
    void (*loop)(const sl_tile *tile);
    bool transposes; /* in vectors */
    bool staged;     /* tiles are read into a buffer first */
    bool streams;
    bool half_cached; /* every second thread of the team does not stream */
    int64_t ahead;
} job;

static int64_t pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

/* Orders the axes so that the writes ascend, and merges them. False if there is nothing to copy. */
static bool arrange(job *j, const sl_copy *copy) {
    sl_walk_axis sorted[SL_COPY_MAX_RANK];
    for (int a = 0; a < copy->rank; a++)
        if (copy->axes[a].size == 0) return false;
    for (int a = 0; a < copy->rank; a++) {
        const sl_copy_axis *given = &copy->axes[a];
        int64_t scale = given->to < 0 ? -j->item_bytes : j->item_bytes;
        sl_walk_axis axis = {given->size, {given->to * scale, given->from * scale}};
        if (given->to < 0) {
            j->to -= (axis.size - 1) * axis.stride[TO];
            j->from -= (axis.size - 1) * axis.stride[FROM];
        }
        int at = a;
        for (; at > 0 && sorted[at - 1].stride[TO] < axis.stride[TO]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = axis;
    }
    for (int a = 0; a < copy->rank; a++) sl_grid_push(&j->planes, sorted[a]);
    return true;
}

static bool columns_are_a_run(const job *j) {
    return j->columns.stride[TO] == j->item_bytes && j->columns.stride[FROM] == j->item_bytes;
}

/* Makes the rows the axis along which the reads lie closest, if that is not the columns. */
static bool choose_rows(job *j) {
    sl_grid *grid = &j->planes;
    int best = -1;
    int64_t closest = llabs(j->columns.stride[FROM]);
    for (int a = 0; a < grid->rank; a++) {
        int64_t gap = llabs(grid->axes[a].stride[FROM]);
        if (gap == 0 || gap >= closest) continue;
        closest = gap;
        best = a;
    }
    for (int a = best; a >= 0 && a + 1 < grid->rank; a++) {
        sl_walk_axis moved = grid->axes[a];
        grid->axes[a] = grid->axes[a + 1];
        grid->axes[a + 1] = moved;
    }
    j->rows = sl_grid_pop(grid);
    return best >= 0;
}

/* Items of whole lines gain nothing from square tiles. If one side is short, it goes innermost and
 * whole: then one of source and result is passed in order, and the other in a few streams. */
static bool straighten(job *j) {
    int64_t most = j->streams ? MOST_STREAMS : MOST_CACHED_STREAMS;
    if (j->item_bytes < LINE_BYTES || SL_MIN(j->rows.size, j->columns.size) > most) return false;
    if (j->rows.size <= j->columns.size) {
        sl_walk_axis shorter = j->rows;
        j->rows = j->columns;
        j->columns = shorter;
    }
    return true;
}

static void choose_loop(job *j, bool crossed) {
    bool transposed = crossed && j->rows.stride[FROM] == j->item_bytes &&
                      j->columns.stride[TO] == j->item_bytes &&
                      SL_MIN(j->rows.size, j->columns.size) >= THINNEST_TRANSPOSE;
    bool vectors = transposed && sizeof(uint64_t) % (size_t)j->item_bytes == 0;
    j->loops = sl_variant_best(sl_copy_loops_variants);
    j->loop = vectors ? j->loops->transpose : j->loops->tile;
    j->transposes = vectors;
    j->staged = transposed && !vectors && j->item_bytes < LINE_BYTES &&
                j->columns.stride[FROM] % ALIASING_BYTES == 0;
}

static void choose_streaming(job *j, int64_t whole_bytes) {
    int64_t starts = (int64_t)(uintptr_t)j->to | j->rows.stride[TO];
    for (int a = 0; a < j->planes.rank; a++) starts |= j->planes.axes[a].stride[TO];
    if (!j->transposes) starts |= j->columns.stride[TO] | j->item_bytes;
    bool aliases = j->transposes && j->rows.stride[TO] % (2L * ALIASING_BYTES) == 0;
    int64_t bytes = sl_grid_count(&j->planes) * j->rows.size * j->columns.size * j->item_bytes;
    bytes = SL_MAX(bytes, whole_bytes);
    j->streams = starts % LINE_BYTES == 0 &&
                 bytes >= (aliases ? STREAMED_ALIASING_BYTES : SL_COPY_STREAMED_BYTES);
    j->half_cached = !j->transposes && bytes <= HALF_CACHED_BYTES;
}

static void choose_tiles(job *j, bool crossed) {
    assert(j->item_bytes > 0);
    int64_t items = SL_MAX((columns_are_a_run(j) ? PIECE_BYTES : TILE_BYTES) / j->item_bytes, 1);
    int64_t side = SL_MAX(LINE_BYTES / j->item_bytes * 2, SHORTEST_SIDE);
    while (side > 1 && side * side > items) side /= 2;
    /* Where reads and writes cross, both must cover whole cache lines. */
    int64_t width = crossed ? items / SL_MIN(side, j->rows.size) / side * side : items;
    if (j->transposes && j->streams) { /* the writes need no order, so the reads get long runs */
        width = STREAMED_WIDTH_BYTES / j->item_bytes;
        items = width * (STREAMED_HEIGHT_BYTES / j->item_bytes);
    } else if (j->transposes && j->columns.stride[FROM] % ALIASING_BYTES == 0 &&
               j->rows.stride[TO] % ALIASING_BYTES != 0) {
        width = LINE_BYTES / j->item_bytes; /* as few of the competing lines at a time as can be */
    }
    j->tile_columns = SL_MIN(j->columns.size, width);
    j->tile_rows = SL_MIN(j->rows.size, items / j->tile_columns);
    if (j->transposes && j->tile_rows < j->rows.size) j->tile_rows -= j->tile_rows % side;
}

/* From an item to the one that is read a little later. */
static int64_t distance_ahead(const job *j) {
    if (j->transposes && j->tile_columns < j->columns.size)
        return j->tile_columns * j->columns.stride[FROM];
    if (j->columns.size * j->item_bytes > AHEAD_BYTES)
        return pieces(AHEAD_BYTES, j->item_bytes) * j->columns.stride[FROM];
    return pieces(AHEAD_BYTES, j->columns.size * j->item_bytes) * j->rows.stride[FROM];
}

/* Reads each column in one go, so that its lines need not stay in the cache from row to row. */
static void copy_staged(const job *j, sl_tile tile) {
    _Alignas(LINE_BYTES) char buffer[TILE_BYTES];
    int64_t column_bytes = tile.rows.size * j->item_bytes;
    sl_copy_axis columns = {tile.columns.size, column_bytes, tile.columns.from};
    j->loops->tile(&(sl_tile){buffer, tile.from, (size_t)column_bytes, {1}, columns});
    tile.from = buffer;
    tile.columns.from = column_bytes;
    j->loop(&tile);
}

static void copy_tile(const job *j, const sl_walk *plane, int64_t row, int64_t column,
                      bool streams) {
    const int64_t *down = j->rows.stride, *across = j->columns.stride;
    sl_tile tile = {
        .to = j->to + (plane->offset[TO] + row * down[TO] + column * across[TO]),
        .from = j->from + (plane->offset[FROM] + row * down[FROM] + column * across[FROM]),
        .bytes = (size_t)j->item_bytes,
        .rows = {SL_MIN(j->tile_rows, j->rows.size - row), down[TO], down[FROM]},
        .columns = {SL_MIN(j->tile_columns, j->columns.size - column), across[TO], across[FROM]},
        .streams = streams,
        .ahead = j->ahead,
    };
    if (columns_are_a_run(j)) {
        tile.bytes *= (size_t)tile.columns.size;
        tile.columns.size = 1;
    }
    if (j->staged)
        copy_staged(j, tile);
    else
        j->loop(&tile);
}

static void copy_tiles(void *context, int64_t first, int64_t end, int thread) {
    const job *j = context;
    const bool streams = j->streams && !(j->half_cached && thread % 2);
    int64_t across = pieces(j->columns.size, j->tile_columns);
    int64_t down = pieces(j->rows.size, j->tile_rows);
    int64_t column = first % across * j->tile_columns, row = first / across % down * j->tile_rows;
    sl_walk plane = sl_walk_from(&j->planes, first / across / down);
    for (int64_t tile = first; tile < end; tile++) {
        copy_tile(j, &plane, row, column, streams);
        column += j->tile_columns;
        if (column < j->columns.size) continue;
        column = 0;
        row += j->tile_rows;
        if (row < j->rows.size) continue;
        row = 0;
        sl_walk_next(&plane);
    }
    if (streams) j->loops->drain();
}

void sl_copy_run(const sl_copy *copy, int threads) {
    job j = {.to = copy->to, .from = copy->from, .item_bytes = (int64_t)copy->element_bytes};
    if (!arrange(&j, copy)) return;
    j.columns = sl_grid_pop(&j.planes);
    /* A long run stays an axis, so that it can be shared out. */
    if (columns_are_a_run(&j) && j.columns.size * j.item_bytes <= TILE_BYTES) {
        j.item_bytes *= j.columns.size;
        j.columns = sl_grid_pop(&j.planes);
    }
    bool crossed = choose_rows(&j);
    choose_loop(&j, crossed);
    choose_streaming(&j, copy->whole_bytes);
    choose_tiles(&j, crossed && !straighten(&j));
    if (j.streams || copy->cold) j.ahead = distance_ahead(&j);

    int64_t tiles = sl_grid_count(&j.planes) * pieces(j.rows.size, j.tile_rows) *
                    pieces(j.columns.size, j.tile_columns);
    double tile_ns = (double)(j.tile_rows * j.tile_columns) * sl_copy_item_ns((size_t)j.item_bytes);
    sl_parallel(threads, tiles, tile_ns, copy_tiles, &j);
}
