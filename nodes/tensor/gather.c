/* The operators that pick elements by index. They differ only in how the result's axes line up with
 * those of the data and the indices, so each one describes that and shares the rest. */
#include "nodes/tensor/gather.h"

#include <inttypes.h>

#include "engine/graph.h"
#include "nodes/tensor/common.h"

enum { X, INDICES };
enum { NO_AXIS = -1 };

typedef struct {
    int rank; /* of the result; unknown while `depth` is symbolic */
    /* For each axis of the result, the axis of each input that runs along it, or NO_AXIS. */
    int along[2 * SL_MAX_RANK][2];
    int first, depth;  /* the axes of the data that the indices choose along */
    bool may_be_short; /* the indices may cover only the start of an axis that they share */
} picking;

/* An operator's detail. */
typedef struct {
    sl_code (*line_up)(const sl_call *call, picking *p);
    bool ids; /* no index counts from the end, and attribute 0 is the padding */
} kind;

static const kind *kind_of(const sl_call *call) { return call->node->op->detail; }

static void add_axis(picking *p, int of_data, int of_indices) {
    p->along[p->rank][X] = of_data;
    p->along[p->rank++][INDICES] = of_indices;
}

static sl_code line_up_gather(const sl_call *call, picking *p) {
    int rank = call->in[X]->rank;
    SL_TRY(sl_call_axis(call, kind_of(call)->ids ? 0 : call->attr[0].integer, rank, &p->first));
    for (int a = 0; a < p->first; a++) add_axis(p, a, NO_AXIS);
    for (int a = 0; a < call->in[INDICES]->rank; a++) add_axis(p, NO_AXIS, a);
    for (int a = p->first + 1; a < rank; a++) add_axis(p, a, NO_AXIS);
    return SL_OK;
}

static sl_code refuse_indices(const sl_call *call, const char *expected) {
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "the indices have shape %s and the data has %s; expected %s",
                   sl_shape_text(call->symbols, call->in[INDICES]).text,
                   sl_shape_text(call->symbols, call->in[X]).text, expected);
}

static sl_code line_up_elements(const sl_call *call, picking *p) {
    int rank = call->in[X]->rank;
    if (call->in[INDICES]->rank != rank) return refuse_indices(call, "equally many axes");
    SL_TRY(sl_call_axis(call, call->attr[0].integer, rank, &p->first));
    for (int a = 0; a < rank; a++) add_axis(p, a == p->first ? NO_AXIS : a, a);
    p->may_be_short = true;
    return SL_OK;
}

static sl_code line_up_tuples(const sl_call *call, picking *p) {
    const sl_tensor *x = call->in[X], *indices = call->in[INDICES];
    int64_t batch = call->attr[0].integer;
    if (batch < 0 || batch >= SL_MIN(x->rank, indices->rank))
        return refuse_indices(call, "'batch_dims' to be at least 0, and below both ranks");
    sl_dim depth = indices->shape[indices->rank - 1];
    if (!sl_dim_known(call->symbols, depth)) {
        p->rank = SL_UNKNOWN_RANK;
        return SL_OK;
    }
    if (depth < 1 || depth > x->rank - batch)
        return refuse_indices(call, "each tuple to index from one to all axes after the batch");
    p->first = (int)batch;
    p->depth = (int)depth;
    for (int a = 0; a + 1 < indices->rank; a++) add_axis(p, a < batch ? a : NO_AXIS, a);
    for (int a = p->first + p->depth; a < x->rank; a++) add_axis(p, a, NO_AXIS);
    return SL_OK;
}

static sl_code line_up(const sl_call *call, picking *p) {
    *p = (picking){.depth = 1};
    SL_TRY(kind_of(call)->line_up(call, p));
    return sl_check_rank(call, p->rank);
}

static bool is_shared(const int along[2]) {
    return along[X] != NO_AXIS && along[INDICES] != NO_AXIS;
}

static sl_code reshape(sl_call *call) {
    picking p;
    SL_TRY(line_up(call, &p));
    if (p.rank == SL_UNKNOWN_RANK) return sl_leave_rank_unknown(call);
    sl_tensor y = {.rank = p.rank};
    for (int a = 0; a < p.rank; a++) {
        int input = p.along[a][INDICES] == NO_AXIS ? X : INDICES;
        y.shape[a] = call->in[input]->shape[p.along[a][input]];
        if (!is_shared(p.along[a])) continue;
        sl_dim size = call->in[X]->shape[p.along[a][X]];
        if (!sl_dim_differ(call->symbols, size, y.shape[a])) continue;
        if (!p.may_be_short) return refuse_indices(call, "equal batch axes");
        if (y.shape[a] > size) return refuse_indices(call, "no other axis to exceed the data's");
    }
    return sl_give_shape(call, &y);
}

static int map_axis(const sl_call *call, int input, int axis) {
    picking p;
    if (line_up(call, &p) != SL_OK) return SL_AXIS_MIXED;
    for (int a = 0; a < p.rank; a++) {
        if (p.along[a][input] != axis) continue;
        /* Along a shared axis the two inputs must be cut and joined together. */
        bool apart = is_shared(p.along[a]) && call->in[X]->shape[p.along[a][X]] !=
                                                  call->in[INDICES]->shape[p.along[a][INDICES]];
        return apart ? SL_AXIS_MIXED : a;
    }
    return SL_AXIS_MIXED;
}

sl_code sl_refuse_index(sl_status *st, bool id, int64_t index, int axis, int64_t size) {
    if (size == 0)
        return sl_fail(st, SL_INVALID_INPUT, "%s %" PRId64 " is out of range; axis %d is empty",
                       id ? "id" : "index", index, axis);
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s %" PRId64 " is out of range for axis %d; expected %" PRId64 " to %" PRId64,
                   id ? "id" : "index", index, axis, id ? 0 : -size, size - 1);
}

static sl_code check_indices(const sl_call *call, const sl_take *take, int first_axis) {
    int64_t count = sl_tensor_count(call->in[INDICES]);
    for (int d = 0; d < take->depth; d++) {
        int64_t size = take->choices[d].size, low = kind_of(call)->ids ? 0 : -size;
        for (int64_t at = d; at < count; at += take->depth) {
            int64_t index = sl_take_index(take, at);
            if ((index < low || index >= size) && !(take->blank && index == take->padding))
                return sl_refuse_index(call->st, kind_of(call)->ids, index, first_axis + d, size);
        }
    }
    return SL_OK;
}

static int64_t stride_along(const sl_call *call, const int along[2], int input) {
    return along[input] == NO_AXIS ? 0 : call->in[input]->strides[along[input]];
}

sl_code sl_gather_describe(const sl_call *call, sl_take *out_take, int *out_first_axis) {
    const sl_tensor *x = call->in[X], *y = call->out[0];
    picking p;
    SL_TRY(line_up(call, &p));
    sl_take take = {
        .to = y->data,
        .from = x->data,
        .element_bytes = sl_dtype_size(x->dtype),
        .rank = p.rank,
        .indices = call->in[INDICES]->data,
        .wide = call->in[INDICES]->dtype == SL_I64,
        .depth = p.depth,
    };
    for (int a = 0; a < p.rank; a++)
        take.axes[a] = (sl_take_axis){y->shape[a], stride_along(call, p.along[a], X),
                                      stride_along(call, p.along[a], INDICES)};
    for (int d = 0; d < p.depth; d++)
        take.choices[d] = (sl_take_choice){x->shape[p.first + d], x->strides[p.first + d]};
    if (kind_of(call)->ids && call->attr[0].given) {
        take.blank = sl_blank_element(x->dtype);
        take.padding = call->attr[0].integer;
    }
    *out_take = take;
    *out_first_axis = p.first;
    return SL_OK;
}

static sl_code run(sl_call *call) {
    sl_take take;
    int first_axis;
    SL_TRY(sl_gather_describe(call, &take, &first_axis));
    SL_TRY(check_indices(call, &take, first_axis));
    sl_take_run(&take, call->threads);
    return SL_OK;
}

/* One index without axes picks a slice. A bad one is left for run to report. */
static bool view_entry(sl_call *call) {
    picking p;
    if (call->in[INDICES]->rank != 0 || line_up(call, &p) != SL_OK) return false;
    int64_t index = sl_tensor_integer(call->in[INDICES], 0), size = call->in[X]->shape[p.first];
    if (index < -size || index >= size) return false;
    sl_tensor entry = sl_narrow(call->in[X], p.first, index < 0 ? index + size : index, 1);
    if (sl_drop_axes(call, &entry, 1u << p.first) != SL_OK) return false;
    sl_show_view(call->out[0], &entry);
    return true;
}

static const sl_port inputs[] = {SL_DATA_PORT("x"), {"indices", SL_INDICES}, {0}};
static const sl_attribute axis_attribute[] = {
    {"axis", SL_ATTR_INTEGER, "The axis that the indices choose along."},
    {0},
};

#define PICKING .outputs = sl_data_output, .reshape = reshape, .map_axis = map_axis, .run = run

const sl_op sl_op_gather = {
    .name = "gather",
    .summary = "Picks entries of an axis by index; a negative index counts from the end.",
    .onnx = "Gather",
    .inputs = inputs,
    .attributes = axis_attribute,
    .flags = SL_OP_MOVES,
    .detail = &(const kind){line_up_gather},
    .view = view_entry,
    PICKING,
};

const sl_op sl_op_gather_elements = {
    .name = "gather_elements",
    .summary =
        "Picks, for each index, the element at its own place but with that index on an axis.",
    .onnx = "GatherElements",
    .inputs = inputs,
    .attributes = axis_attribute,
    .flags = SL_OP_MOVES,
    .detail = &(const kind){line_up_elements},
    PICKING,
};

const sl_op sl_op_gather_nd = {
    .name = "gather_nd",
    .summary = "Picks slices by the tuples of indices that lie along the last axis.",
    .onnx = "GatherND",
    .inputs = inputs,
    .attributes =
        (const sl_attribute[]){
            {"batch_dims", SL_ATTR_INTEGER, "How many leading axes the data and indices share."},
            {0},
        },
    .flags = SL_OP_MOVES,
    .detail = &(const kind){line_up_tuples},
    PICKING,
};

const sl_op sl_op_lookup_table = {
    .name = "lookup_table",
    .summary = "Gives a table's row for each id; an id outside the table fails its request.",
    .inputs = (const sl_port[]){SL_DATA_PORT("table"), {"ids", SL_INDICES}, {0}},
    .attributes =
        (const sl_attribute[]){
            {"padding_index", SL_ATTR_INTEGER,
             "An id, inside the table or not, that gives a row of zeros; none if left out."},
            {0},
        },
    .detail = &(const kind){line_up_gather, .ids = true},
    PICKING,
};
