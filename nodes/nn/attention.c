#include "kernels/nn/attention.h"

#include "engine/parallel.h"
#include "nodes/nn/encoder.h"

enum {
    Q = SL_ATTENTION_Q,
    K = SL_ATTENTION_K,
    V = SL_ATTENTION_V,
    KEY_BIAS = SL_ATTENTION_KEY_BIAS,
    BIAS = SL_ATTENTION_BIAS,
    OFFSETS = SL_ATTENTION_OFFSETS
};

static const sl_tensor *keys_of(const sl_call *call) {
    return call->in[K] ? call->in[K] : call->in[Q];
}

static bool broadcasts(const sl_call *call, const sl_tensor *bias, const sl_dim shape[], int rank) {
    if (!bias) return true;
    bool fits = bias->rank >= 1 && bias->rank <= rank &&
                !sl_dim_differ(call->symbols, bias->shape[bias->rank - 1], shape[rank - 1]);
    for (int axis = 0; fits && axis < bias->rank; axis++)
        fits = !sl_dim_differ(call->symbols, bias->shape[axis], 1) ||
               !sl_dim_differ(call->symbols, bias->shape[axis], shape[rank - bias->rank + axis]);
    return fits;
}

static int64_t longest_row(const sl_call *call) {
    if (!call->in[OFFSETS]) return keys_of(call)->shape[1];
    const int64_t *offsets = call->in[OFFSETS]->data;
    int64_t longest = 0;
    for (int64_t r = 1; r < call->in[OFFSETS]->shape[0]; r++)
        longest = SL_MAX(longest, offsets[r] - offsets[r - 1]);
    return longest;
}

/* The planner has matched Q, K and V; the biases may come straight from a request. */
static sl_code reshape(sl_call *call) {
    const sl_tensor *q = call->in[Q], *k = keys_of(call);
    const sl_dim heads = call->attr[SL_ATTENTION_HEADS].integer;
    sl_dim scores[] = {k->shape[0], heads, q->shape[1], k->shape[1]};
    if (!broadcasts(call, call->in[BIAS], scores, 4) ||
        !broadcasts(call, call->in[KEY_BIAS], k->shape, 2))
        return sl_fail(
            call->st, SL_INVALID_INPUT,
            "the mask has shape %s, which does not fit scores of shape %s",
            sl_shape_text(call->symbols, call->in[call->in[BIAS] ? BIAS : KEY_BIAS]).text,
            sl_dims_text(call->symbols, scores, 4).text);
    SL_TRY(sl_same_shape(call));
    if (!call->in[K]) call->out[0]->shape[2] /= 3;
    if (call->symbols) return SL_OK;
    size_t each = sl_attention_scratch_bytes(longest_row(call), call->out[0]->shape[2] / heads);
    call->scratch_bytes = (size_t)sl_dim_mul(NULL, (int64_t)each, call->threads);
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    return axis == 0 && (input != BIAS || call->in[BIAS]->rank == 4) ? 0 : SL_AXIS_MIXED;
}

typedef struct {
    const sl_call *call;
    const sl_attention_kernels *kernels;
    sl_attention_head first; /* of row 0 */
    int64_t heads, bias_strides[4];
} job;

static sl_attention_head head_at(const job *j, int64_t row, int64_t index) {
    const sl_call *call = j->call;
    sl_attention_head head = j->first;
    int64_t key = row * head.keys, query = row * head.queries, column = index * head.depth;
    if (call->in[OFFSETS]) {
        const int64_t *offsets = call->in[OFFSETS]->data;
        key = offsets[row];
        head.keys = offsets[row + 1] - key;
        if (!call->attr[SL_ATTENTION_FIRST_ONLY].integer) {
            query = key;
            head.queries = head.keys;
        }
    }
    head.q += query * head.q_stride + column;
    head.k += key * head.kv_stride + column;
    head.v += key * head.kv_stride + column;
    head.out += query * head.out_stride + column;
    if (head.key_bias && (call->in[OFFSETS] || call->in[KEY_BIAS]->shape[0] > 1))
        head.key_bias += key;
    if (head.bias) head.bias += row * j->bias_strides[0] + index * j->bias_strides[1];
    return head;
}

static void run_heads(void *context, int64_t first, int64_t end, int thread) {
    const job *j = context;
    char *scratch = (char *)j->call->scratch +
                    j->call->scratch_bytes / (size_t)j->call->threads * (size_t)thread;
    for (int64_t item = first; item < end; item++) {
        sl_attention_head head = head_at(j, item / j->heads, item % j->heads);
        if (head.keys > 0) {
            j->kernels->run(&head, scratch);
            continue;
        }
        for (int64_t i = 0; i < head.queries * head.depth; i++)
            head.out[i / head.depth * head.out_stride + i % head.depth] = 0;
    }
}

static sl_code run(sl_call *call) {
    const sl_tensor *q = call->in[Q], *k = keys_of(call), *out = call->out[0];
    const int64_t width = out->shape[2], heads = call->attr[SL_ATTENTION_HEADS].integer;
    const float *all = q->data;
    job j = {call, sl_variant_best(sl_attention_variants), .heads = heads};
    if (call->in[BIAS]) sl_broadcast_strides(call->in[BIAS], 4, j.bias_strides);
    j.first = (sl_attention_head){
        .queries = q->shape[1],
        .keys = k->shape[1],
        .depth = width / heads,
        .q = all,
        .k = call->in[K] ? k->data : all + width,
        .v = call->in[K] ? call->in[V]->data : all + 2 * width,
        .out = out->data,
        .q_stride = q->shape[2],
        .kv_stride = k->shape[2],
        .out_stride = width,
        .scale = (float)call->attr[SL_ATTENTION_SCALE].real,
        .key_bias = call->in[KEY_BIAS] ? call->in[KEY_BIAS]->data : NULL,
        .bias = call->in[BIAS] ? call->in[BIAS]->data : NULL,
        .bias_stride = j.bias_strides[2],
        .zeroing = (sl_zeroing)call->attr[SL_ATTENTION_ZEROING].integer,
    };
    int64_t rows = call->in[OFFSETS] ? call->in[OFFSETS]->shape[0] - 1 : q->shape[0];
    double queries = (double)(q->shape[0] * q->shape[1]) / (double)rows,
           keys = (double)(k->shape[0] * k->shape[1]) / (double)rows;
    sl_parallel(call->threads, rows * heads,
                100 + 0.03 * (queries + 4) * keys * (double)j.first.depth, run_heads, &j);
    return SL_OK;
}

static const sl_port inputs[] = {
    [Q] = {"q", SL_TYPE(SL_F32), SL_PORT_T},
    [K] = {"k", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [V] = {"v", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [KEY_BIAS] = {"key_bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [BIAS] = {"bias", SL_TYPE(SL_F32), SL_PORT_T | SL_PORT_OPTIONAL},
    [OFFSETS] = {"offsets", SL_TYPE(SL_I64), SL_PORT_OPTIONAL},
    {0},
};

static const sl_attribute attributes[] = {
    [SL_ATTENTION_HEADS] = {"heads", SL_ATTR_INTEGER, "How many heads."},
    [SL_ATTENTION_SCALE] = {"scale",
                            SL_ATTR_REAL,
                            "What the scores are multiplied by.",
                            {.real = 1}},
    [SL_ATTENTION_ZEROING] = {"zeroing", SL_ATTR_INTEGER, "An sl_zeroing."},
    [SL_ATTENTION_FIRST_ONLY] = {"first_only", SL_ATTR_BOOL, "Only each row's first token asks."},
    {0},
};

#define ATTENTION                                                                                  \
    .name = "attention", .summary = "Multi-head attention.", .inputs = inputs,                     \
    .outputs = (const sl_port[]){{"y", 0, SL_PORT_T}, {0}}, .attributes = attributes,              \
    .reshape = reshape, .run = run

const sl_op sl_op_attention = {ATTENTION, .flags = SL_OP_INTERNAL, .map_axis = map_axis};
const sl_op sl_op_packed_attention = {ATTENTION, .flags = SL_OP_INTERNAL | SL_OP_PACKED};
