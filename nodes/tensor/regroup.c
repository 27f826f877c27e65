/* Cutting a tensor along one axis and joining pieces of it along another, in one pass.
 *
 * Pieces that are evenly spaced are one more axis of a plain strided copy. Others go block by
 * block, every piece's share of a block before the next, so that lines which hold several pieces,
 * on either side, are visited while they are in the cache. */
#include "nodes/tensor/regroup.h"

#include <stdatomic.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "nodes/tensor/common.h"

/* Smaller blocks would fit the first-level cache, but lose more than that to starting each copy. */
enum {
    SHARE_BYTES = 64 << 10, /* of a piece in a block */
    BLOCK_BYTES = 1 << 20,  /* of all pieces at most, where none has an operator */
    BLOCKS_PER_THREAD = 4,
};
static const double byte_ns = 0.04;

typedef struct {
    const sl_call *call;
    int count, cut_axis, joined_axis;
    bool drop, stack;
    sl_dim parts, part_size, last_size;
} cutting;

static sl_code read_cutting(const sl_call *call, cutting *out) {
    const sl_attr *attr = call->attr;
    *out = (cutting){.call = call,
                     .count = attr[SL_REGROUP_CUTS].count / (int)(sizeof(sl_cut) / sizeof(sl_dim)),
                     .cut_axis = (int)attr[SL_REGROUP_CUT_AXIS].integer,
                     .joined_axis = (int)attr[SL_REGROUP_JOINED_AXIS].integer,
                     .drop = attr[SL_REGROUP_DROP].integer,
                     .stack = attr[SL_REGROUP_STACK].integer,
                     .parts = attr[SL_REGROUP_PARTS].integer};
    if (!out->parts) return SL_OK;
    return sl_split_evenly(call, out->cut_axis, (int)out->parts, attr[SL_REGROUP_ROUND_UP].integer,
                           &out->part_size, &out->last_size);
}

static sl_cut cut_of(const cutting *c, int piece) {
    sl_cut cut = ((const sl_cut *)c->call->attr[SL_REGROUP_CUTS].integers)[piece];
    if (!c->parts) return cut;
    return (sl_cut){sl_dim_mul(c->call->symbols, cut.first, c->part_size), 1,
                    cut.first + 1 < c->parts ? c->part_size : c->last_size};
}

sl_cut sl_regroup_cut(const sl_call *call, int piece) {
    cutting c;
    return read_cutting(call, &c) == SL_OK ? cut_of(&c, piece) : (sl_cut){0, 1, 0};
}

static void remove_axis(sl_tensor *tensor, int axis) {
    for (int a = axis + 1; a < tensor->rank; a++) {
        tensor->shape[a - 1] = tensor->shape[a];
        tensor->strides[a - 1] = tensor->strides[a];
    }
    tensor->rank--;
}

static sl_tensor joined_shape(const cutting *c, int piece) {
    sl_tensor shape = *c->call->in[0];
    shape.shape[c->cut_axis] = cut_of(c, piece).count;
    if (c->drop) remove_axis(&shape, c->cut_axis);
    if (c->stack) sl_insert_axis(&shape, c->joined_axis);
    return shape;
}

sl_code sl_regroup_piece(const sl_call *call, int piece, int64_t *joined, sl_tensor *out_to,
                         sl_tensor *out_from) {
    cutting c;
    SL_TRY(read_cutting(call, &c));
    const sl_cut cut = cut_of(&c, piece);
    *out_from = sl_narrow(call->in[0], c.cut_axis, cut.first, cut.count);
    if (cut.count > 1) out_from->strides[c.cut_axis] *= cut.step;
    if (c.drop) remove_axis(out_from, c.cut_axis);
    const int64_t extent = c.stack ? 1 : out_from->shape[c.joined_axis];
    *out_to = sl_narrow(call->out[0], c.joined_axis, *joined, extent);
    if (c.stack) remove_axis(out_to, c.joined_axis);
    *joined += extent;
    return SL_OK;
}

/* Where a piece lies in the input and in the output, in elements. */
typedef struct {
    int64_t from, to;
    int64_t count, stride; /* of the cut axis in the input */
} place;

static sl_code reshape(sl_call *call) {
    cutting c;
    SL_TRY(read_cutting(call, &c));
    sl_tensor whole = joined_shape(&c, 0);
    for (int i = 1; i < c.count; i++) {
        sl_tensor piece = joined_shape(&c, i);
        if (!sl_join_shapes(call->symbols, &whole, &piece, c.joined_axis))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "piece %d has size %s on axis %d and piece 0 has %s; expected equal "
                           "shapes, but for the joined axis",
                           i, sl_dim_text(call->symbols, cut_of(&c, i).count).text, c.cut_axis,
                           sl_dim_text(call->symbols, cut_of(&c, 0).count).text);
    }
    call->scratch_bytes = (size_t)c.count * sizeof(place);
    return sl_give_shape(call, &whole);
}

static int map_axis(const sl_call *call, int input, int axis) {
    cutting c;
    if (input != 0 || read_cutting(call, &c) != SL_OK || axis == c.cut_axis) return SL_AXIS_MIXED;
    int rank = call->in[0]->rank - c.drop, kept = axis - (c.drop && axis > c.cut_axis);
    for (int i = 1; kept == rank - 1 && i < call->in_count; i++)
        if (call->in[i] && sl_tensor_count(call->in[i]) > 1) return SL_AXIS_MIXED;
    if (c.stack) return kept + (kept >= c.joined_axis);
    return kept != c.joined_axis || c.count == 1 ? kept : SL_AXIS_MIXED;
}

typedef struct {
    const sl_call *call;
    const place *places;
    const sl_piece_step *steps; /* or NULL */
    int count;
    int cut_axis;       /* of a piece, or -1 if it was dropped */
    sl_tensor to, from; /* the longest piece, as if it lay at the start of both */
    /* A block is one entry of each axis before `axis`, `extent` of that, and all of the others. */
    int axis;
    int64_t extent;
    int64_t bytes;     /* of the output */
    int block_threads; /* the team for one block */
    atomic_bool failed;
} job;

static void lay_out(job *j, const cutting *c, place places[]) {
    const sl_call *call = c->call;
    *j = (job){call,          places,      NULL, c->count, c->drop ? -1 : c->cut_axis,
               *call->out[0], *call->in[0]};
    if (call->attr[SL_REGROUP_STEPS].count)
        j->steps = (const sl_piece_step *)call->attr[SL_REGROUP_STEPS].integers;
    int64_t stride = j->from.strides[c->cut_axis], longest = 0, joined = 0;
    if (c->drop) remove_axis(&j->from, c->cut_axis);
    if (c->stack) remove_axis(&j->to, c->joined_axis);
    for (int i = 0; i < c->count; i++) {
        sl_cut cut = cut_of(c, i);
        places[i] = (place){cut.first * stride, joined * call->out[0]->strides[c->joined_axis],
                            cut.count, cut.step * stride};
        longest = SL_MAX(longest, cut.count);
        joined += c->stack                        ? 1
                  : c->joined_axis == j->cut_axis ? cut.count
                                                  : j->from.shape[c->joined_axis];
    }
    if (!c->drop) j->from.shape[c->cut_axis] = longest;
    memcpy(j->to.shape, j->from.shape, sizeof j->to.shape);
}

static bool evenly_spaced(const job *j) {
    const place *p = j->places;
    for (int i = 1; i < j->count; i++)
        if (p[i].count != p[0].count || p[i].stride != p[0].stride ||
            p[i].from - p[i - 1].from != p[1].from - p[0].from)
            return false;
    return true;
}

static void copy_at_once(const job *j) {
    const place *first = j->places, *second = first + (j->count > 1);
    sl_copy copy = {j->to.data, sl_element_at(&j->from, first->from), sl_dtype_size(j->to.dtype)};
    for (int a = 0; a < j->to.rank; a++)
        copy.axes[copy.rank++] =
            (sl_copy_axis){j->to.shape[a], j->to.strides[a],
                           a == j->cut_axis ? first->stride : j->from.strides[a]};
    copy.axes[copy.rank++] = (sl_copy_axis){j->count, second->to, second->from - first->from};
    sl_copy_run(&copy, j->call->threads);
}

static void copy_block(const job *j, const sl_tensor *to, const sl_tensor *from,
                       int64_t whole_bytes) {
    sl_copy copy = sl_copy_between(to, from);
    copy.whole_bytes = whole_bytes;
    sl_copy_run(&copy, j->block_threads);
}

static sl_code move_block(const job *j, int piece, sl_tensor *to, const sl_tensor *from,
                          int64_t column, sl_status *st) {
    if (!j->steps || !j->steps[piece].op) {
        copy_block(j, to, from, j->bytes);
        return SL_OK;
    }
    /* The operators read and write without gaps. */
    _Alignas(SL_ALIGNMENT) char room[SHARE_BYTES];
    bool direct = sl_tensor_contiguous(to) && j->bytes < SL_COPY_STREAMED_BYTES;
    sl_tensor y = sl_tensor_shaped(to->dtype, to->rank, to->shape), x = y;
    sl_tensor_attach(&y, direct ? to->data : room);
    sl_tensor_attach(&x, sl_tensor_contiguous(from) ? from->data : room);
    if (x.data == room) copy_block(j, &x, from, 0);
    SL_TRY(sl_piece_step_run(&j->steps[piece], j->call, &y, &x, column, st));
    if (!direct) copy_block(j, to, &y, j->bytes);
    return SL_OK;
}

/* Moves a piece's share, if it has one, of the block that starts at these entries. */
static sl_code move_share(const job *j, int piece, const int64_t start[], sl_status *st) {
    const place *p = &j->places[piece];
    if (j->cut_axis >= 0 && start[j->cut_axis] >= p->count) return SL_OK;
    sl_tensor to = j->to, from = j->from;
    int64_t to_offset = p->to, from_offset = p->from;
    if (j->cut_axis >= 0) {
        from.shape[j->cut_axis] = p->count;
        from.strides[j->cut_axis] = p->stride;
    }
    for (int a = 0; a < to.rank; a++) {
        if (a <= j->axis)
            from.shape[a] = a < j->axis ? 1 : SL_MIN(j->extent, from.shape[a] - start[a]);
        to.shape[a] = from.shape[a];
        to_offset += start[a] * to.strides[a];
        from_offset += start[a] * from.strides[a];
    }
    to.data = sl_element_at(&to, to_offset);
    from.data = sl_element_at(&from, from_offset);
    return move_block(j, piece, &to, &from, to.rank ? start[to.rank - 1] : 0, st);
}

static int64_t blocks_along(const job *j, int axis) {
    return axis < j->axis ? j->to.shape[axis] : (j->to.shape[axis] + j->extent - 1) / j->extent;
}

static void move_blocks(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    job *j = context;
    sl_status st;
    for (int64_t block = first; block < end; block++) {
        int64_t start[SL_MAX_RANK] = {0}, rest = block;
        for (int a = j->axis; a >= 0; rest /= blocks_along(j, a--))
            start[a] = rest % blocks_along(j, a) * (a == j->axis ? j->extent : 1);
        for (int piece = 0; piece < j->count; piece++) {
            if (move_share(j, piece, start, &st) == SL_OK) continue;
            if (!atomic_exchange(&j->failed, true)) *j->call->st = st;
            return;
        }
    }
}

static int64_t share_bytes(const job *j) {
    int64_t threads = j->call->threads, block = BLOCK_BYTES;
    if (threads > 1) block = SL_MIN(block, j->bytes / (threads * BLOCKS_PER_THREAD));
    return j->steps ? SHARE_BYTES : SL_MAX(SHARE_BYTES, block / j->count);
}

static sl_code copy_by_blocks(job *j) {
    int64_t bytes = (int64_t)sl_dtype_size(j->to.dtype), blocks = 1;
    j->bytes = sl_tensor_bytes(j->call->out[0]);
    j->block_threads = 1;
    int64_t share = share_bytes(j);
    for (j->axis = j->to.rank - 1; j->axis > 0 && bytes * j->to.shape[j->axis] <= share;)
        bytes *= j->to.shape[j->axis--];
    j->extent = share / bytes;
    for (int a = 0; a <= j->axis; a++) blocks *= blocks_along(j, a);
    double block_ns = byte_ns * (double)j->bytes / (double)blocks;
    sl_parallel(j->call->threads, blocks, j->steps ? 2 * block_ns : block_ns, move_blocks, j);
    return atomic_load(&j->failed) ? j->call->st->code : SL_OK;
}

/* Pieces without gaps share no lines, so each is best copied whole. */
static sl_code copy_in_turn(job *j) {
    j->axis = -1;
    j->block_threads = j->call->threads;
    for (int piece = 0; piece < j->count; piece++)
        SL_TRY(move_share(j, piece, (const int64_t[SL_MAX_RANK]){0}, j->call->st));
    return SL_OK;
}

static sl_code run(sl_call *call) {
    cutting c;
    job j;
    SL_TRY(read_cutting(call, &c));
    lay_out(&j, &c, call->scratch);
    if (j.steps) return copy_by_blocks(&j);
    if (!evenly_spaced(&j)) {
        bool apart = sl_tensor_contiguous(&j.to) && sl_tensor_contiguous(&j.from);
        return apart ? copy_in_turn(&j) : copy_by_blocks(&j);
    }
    copy_at_once(&j);
    return SL_OK;
}

const sl_op sl_op_regroup = {
    .name = "regroup",
    .summary = "Cuts a tensor along an axis and joins some of the pieces, in one pass.",
    .inputs = (const sl_port[]){SL_DATA_PORT("x"),
                                {"constant", SL_ANY_TYPE, SL_PORT_OPTIONAL | SL_PORT_MANY},
                                {0}},
    .outputs = sl_data_output,
    .attributes =
        (const sl_attribute[]){
            [SL_REGROUP_CUT_AXIS] = {"cut_axis", SL_ATTR_INTEGER, "The input's axis to cut."},
            [SL_REGROUP_JOINED_AXIS] = {"joined_axis", SL_ATTR_INTEGER, "The output's, to join."},
            [SL_REGROUP_DROP] = {"drop", SL_ATTR_BOOL, "The pieces lose the cut axis."},
            [SL_REGROUP_STACK] = {"stack", SL_ATTR_BOOL, "The joined axis is a new one."},
            [SL_REGROUP_PARTS] = {"parts", SL_ATTR_INTEGER, "0, or how many equal parts to cut."},
            [SL_REGROUP_ROUND_UP] = {"round_up", SL_ATTR_BOOL, "The last part may be smaller."},
            [SL_REGROUP_CUTS] = {"cuts", SL_ATTR_INTEGERS, "The pieces, in the order joined."},
            [SL_REGROUP_STEPS] = {"steps", SL_ATTR_INTEGERS, "An element-wise operator for each."},
            {0},
        },
    .flags = SL_OP_INTERNAL,
    .reshape = reshape,
    .map_axis = map_axis,
    .run = run,
};
