/* The loop over time. A block of rows goes through all steps in one direction, so threads never
 * wait for each other. A step is a product for the block, and vector kernels on each row. The
 * states live in the outputs. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "nodes/layers/activations.h"
#include "nodes/layers/recurrence.h"
#include "nodes/nn/weights.h"

enum { MOST_BLOCK_ROWS = 48 };

typedef struct {
    sl_call *call;
    const sl_elementwise_kernels *kernels;
    sl_dtype dtype;
    int64_t size; /* of an element */
    int64_t steps, batch, hidden, directions, gates;
    int batch_axis;
    int64_t block_rows, blocks;       /* of a direction */
    int team, product_team;           /* one of them is 1 */
    int64_t cell_bytes, thread_bytes; /* of scratch: for the gates, and with the product's */
    double clip;
    void **cache;
} job;

/* Rows of a tensor or of scratch. */
typedef struct {
    char *data;
    int64_t stride; /* in elements */
} rows;

typedef struct {
    const job *j;
    int64_t direction, first, count, step;
    const sl_gate_function *functions;
    rows x, h, c;
    rows gates; /* with room for one more gate */
    void *scratch;
} block;

/* count / each, rounded up. */
static int64_t shares(int64_t count, int64_t each) { return count / each + (count % each != 0); }

static job describe(const sl_call *call) {
    const sl_tensor *x = call->in[SL_RNN_X];
    const sl_rnn_weights *packed = call->state;
    const int axis = call->attr[SL_RNN_LAYOUT].integer ? 0 : 1;
    job j = {.dtype = x->dtype,
             .size = (int64_t)sl_dtype_size(x->dtype),
             .steps = x->shape[!axis],
             .batch = x->shape[axis],
             .hidden = call->in[SL_RNN_R]->shape[2],
             .directions = sl_rnn_direction_count(call->attr),
             .gates = call->attr[SL_RNN_GATES].integer,
             .batch_axis = axis,
             .clip = call->attr[SL_RNN_CLIP].given ? call->attr[SL_RNN_CLIP].real : INFINITY};
    /* oneDNN's primitives serve one thread at a time. */
    const bool shared =
        j.batch * j.directions > 1 && (!packed || sl_gemm_best_backend() == &sl_gemm_backend_own);
    j.team = shared ? call->threads : 1;
    j.product_team = shared ? 1 : call->threads;
    const int64_t each_way = shares(j.team, j.directions);
    j.blocks = SL_MAX(shares(j.batch, MOST_BLOCK_ROWS), each_way);
    j.block_rows = SL_MAX(shares(j.batch, j.blocks), 1);
    j.blocks = shares(j.batch, j.block_rows);
    j.cell_bytes =
        (j.block_rows * (j.gates + 1) * j.hidden * j.size / SL_ALIGNMENT + 1) * SL_ALIGNMENT;
    const size_t product_bytes =
        packed
            ? 0
            : sl_gemm_scratch_bytes(sl_gemm_best_kernels(), j.block_rows, j.hidden, j.product_team);
    j.thread_bytes = j.cell_bytes + (int64_t)product_bytes;
    return j;
}

size_t sl_recurrence_scratch_bytes(const sl_call *call) {
    const job j = describe(call);
    return (size_t)(j.thread_bytes * j.team);
}

static char *row_at(const job *j, rows of, int64_t row) {
    return of.data + row * of.stride * j->size;
}
static char *gate_at(const job *j, char *row, int64_t gate) {
    return row + gate * j->hidden * j->size;
}
static rows from_gate(const job *j, rows of, int64_t gate) {
    return (rows){gate_at(j, of.data, gate), of.stride};
}

static int64_t length_of(const job *j, int64_t row) {
    const sl_tensor *lengths = j->call->in[SL_RNN_LENGTHS];
    return lengths ? sl_tensor_integer(lengths, row) : j->steps;
}

/* A row rests at the steps past its length, at whichever end of its walk they come. */
static bool is_active(const block *b, int64_t row) {
    return b->step < length_of(b->j, b->first + row);
}

/* y = a op b, on one gate's worth of numbers. */
static void combine(const job *j, sl_binary op, void *y, const void *a, const void *b) {
    if (j->dtype == SL_F32) {
        j->kernels->binary[op](y, a, b, j->hidden, SL_NO_SCALAR);
        return;
    }
    for (int64_t i = 0; i < j->hidden; i++)
        ((double *)y)[i] = sl_binary_real(op, ((const double *)a)[i], ((const double *)b)[i]);
}

/* y = from + share * (to - from). y may be either. */
static void blend(const job *j, void *y, const void *from, const void *to, const void *share,
                  void *spare) {
    combine(j, SL_BINARY_SUB, spare, to, from);
    combine(j, SL_BINARY_MUL, spare, spare, share);
    combine(j, SL_BINARY_ADD, y, from, spare);
}

static void activate(const block *b, int function, void *y, const void *x, int64_t gates) {
    const job *j = b->j;
    sl_gate_function_apply(&b->functions[function], j->clip, j->kernels, j->dtype, y, x,
                           gates * j->hidden);
}

/* The gates from `gate` on = state * r^T + r's bias + addend. The addend may have no data. */
typedef struct {
    rows state, addend, result;
    int64_t gate, columns;
    const void *r, *bias;
} product;

static void plain_product(const block *b, const product *p) {
    const job *j = b->j;
    for (int64_t row = 0; row < b->count; row++) {
        const double *state = (const double *)row_at(j, p->state, row), *r = p->r;
        for (int64_t column = 0; column < p->columns; column++, r += j->hidden) {
            double sum = p->bias ? ((const double *)p->bias)[column] : 0;
            if (p->addend.data) sum += ((const double *)row_at(j, p->addend, row))[column];
            for (int64_t i = 0; i < j->hidden; i++) sum += state[i] * r[i];
            ((double *)row_at(j, p->result, row))[column] = sum;
        }
    }
}

static sl_code float_product(const block *b, const product *p) {
    const job *j = b->j;
    const sl_rnn_weights *packed = j->call->state;
    const sl_gemm_rows use = {
        .m = b->count,
        .a = (const float *)p->state.data,
        .c = (float *)p->result.data,
        .a_stride = p->state.stride,
        .c_stride = p->result.stride,
        .epilogue = {1, p->bias, .residual = (const float *)p->addend.data, p->addend.stride},
        .threads = j->product_team,
        .cache = j->cache,
    };
    if (packed) return sl_gemm_apply(packed->parts[b->direction][p->gate > 0], &use, j->call->st);
    const sl_gemm_product loose = {
        sl_gemm_best_kernels(), use.m, j->hidden,    p->columns,   {use.a, use.a_stride, 1},
        {p->r, 1, j->hidden},   use.c, use.c_stride, use.epilogue, .threads = use.threads,
        .scratch = b->scratch};
    return sl_gemm_way_own.run(&loose, j->call->st);
}

/* The part of an operand of [directions, gates * hidden, ...] that starts at this gate, or NULL. */
static char *weights_at(const block *b, int input, int64_t gate) {
    const sl_tensor *all = b->j->call->in[input];
    if (!all || !all->data) return NULL;
    return (char *)all->data +
           (b->direction * all->strides[0] + gate * b->j->hidden * all->strides[1]) * b->j->size;
}

static sl_code multiply(const block *b, rows state, int64_t gate, int64_t gates, bool adds_x) {
    const job *j = b->j;
    const product p = {state,
                       adds_x ? from_gate(j, b->x, gate) : (rows){0},
                       from_gate(j, b->gates, gate),
                       gate,
                       gates * j->hidden,
                       weights_at(b, SL_RNN_R, gate),
                       weights_at(b, SL_RNN_BIAS, j->gates + gate)};
    if (j->dtype == SL_F32) return float_product(b, &p);
    plain_product(b, &p);
    return SL_OK;
}

enum { INPUT, OUTPUT, FORGET, CELL, LSTM_SPARE };

static void peep(const block *b, char *gates, int gate, const char *c) {
    const job *j = b->j;
    char *own = gate_at(j, gates, gate), *spare = gate_at(j, gates, LSTM_SPARE);
    combine(j, SL_BINARY_MUL, spare, weights_at(b, SL_RNN_PEEPHOLES, gate), c);
    combine(j, SL_BINARY_ADD, own, own, spare);
    activate(b, 0, own, own, 1);
}

static void lstm_row(const block *b, int64_t row) {
    const job *j = b->j;
    const bool peeps = j->call->in[SL_RNN_PEEPHOLES] != NULL;
    char *gates = row_at(j, b->gates, row), *c = row_at(j, b->c, row);
    char *news = gate_at(j, gates, CELL), *spare = gate_at(j, gates, LSTM_SPARE);
    if (peeps) {
        peep(b, gates, INPUT, c);
        peep(b, gates, FORGET, c);
    } else {
        activate(b, 0, gates, gates, CELL);
    }
    activate(b, 1, news, news, 1);
    if (j->call->attr[SL_RNN_VARIANT].integer) {
        blend(j, c, c, news, gate_at(j, gates, INPUT), spare);
    } else {
        combine(j, SL_BINARY_MUL, c, c, gate_at(j, gates, FORGET));
        combine(j, SL_BINARY_MUL, news, news, gate_at(j, gates, INPUT));
        combine(j, SL_BINARY_ADD, c, c, news);
    }
    if (peeps) peep(b, gates, OUTPUT, c);
    /* As in ONNX Runtime, the cell itself is not clipped. */
    sl_gate_function_apply(&b->functions[2], INFINITY, j->kernels, j->dtype, spare, c, j->hidden);
    combine(j, SL_BINARY_MUL, row_at(j, b->h, row), spare, gate_at(j, gates, OUTPUT));
}

enum { UPDATE, RESET, CANDIDATE, GRU_SPARE };

/* The candidate's product, which the reset gate comes before or after. */
static sl_code gru_candidates(const block *b) {
    const job *j = b->j;
    const bool after = j->call->attr[SL_RNN_VARIANT].integer;
    for (int64_t row = 0; row < b->count; row++) {
        char *gates = row_at(j, b->gates, row);
        activate(b, 0, gates, gates, CANDIDATE);
        if (!after)
            combine(j, SL_BINARY_MUL, gate_at(j, gates, GRU_SPARE), gate_at(j, gates, RESET),
                    row_at(j, b->h, row));
    }
    return multiply(b, after ? b->h : from_gate(j, b->gates, GRU_SPARE), CANDIDATE, 1, !after);
}

static void gru_row(const block *b, int64_t row) {
    const job *j = b->j;
    char *gates = row_at(j, b->gates, row), *h = row_at(j, b->h, row);
    char *candidate = gate_at(j, gates, CANDIDATE);
    if (j->call->attr[SL_RNN_VARIANT].integer) {
        combine(j, SL_BINARY_MUL, candidate, candidate, gate_at(j, gates, RESET));
        combine(j, SL_BINARY_ADD, candidate, candidate,
                gate_at(j, row_at(j, b->x, row), CANDIDATE));
    }
    activate(b, 1, candidate, candidate, 1);
    blend(j, h, candidate, h, gate_at(j, gates, UPDATE), gate_at(j, gates, GRU_SPARE));
}

static sl_code advance(const block *b) {
    const job *j = b->j;
    SL_TRY(multiply(b, b->h, 0, sl_rnn_first_gates(j->gates), true));
    if (j->gates == SL_GRU_GATES) SL_TRY(gru_candidates(b));
    for (int64_t row = 0; row < b->count; row++) {
        if (!is_active(b, row)) continue;
        if (j->gates == SL_LSTM_GATES)
            lstm_row(b, row);
        else if (j->gates == SL_GRU_GATES)
            gru_row(b, row);
        else
            activate(b, 0, row_at(j, b->h, row), row_at(j, b->gates, row), 1);
    }
    return SL_OK;
}

/* The block's rows of a tensor whose other leading axis is at `index`, from `column` on. */
static rows rows_of(const block *b, const sl_tensor *t, int64_t index, int64_t column) {
    const int axis = b->j->batch_axis;
    const int64_t first = b->first * t->strides[axis] + index * t->strides[!axis] + column;
    return (rows){(char *)t->data + first * b->j->size, t->strides[axis]};
}

/* Copies the rows that are active, if there is a source, and gives the others zeros. */
static void copy_active(const block *b, rows to, rows from) {
    const job *j = b->j;
    for (int64_t row = 0; row < b->count; row++) {
        if (from.data && is_active(b, row))
            memcpy(row_at(j, to, row), row_at(j, from, row), (size_t)(j->hidden * j->size));
        else
            memset(row_at(j, to, row), 0, (size_t)(j->hidden * j->size));
    }
}

/* As in ONNX Runtime, a row without steps ends with zeros. */
static rows first_state(const block *b, int input, int output) {
    const sl_call *call = b->j->call;
    const rows state = rows_of(b, call->out[output], b->direction, 0);
    copy_active(b, state,
                call->in[input] ? rows_of(b, call->in[input], b->direction, 0) : (rows){0});
    return state;
}

static sl_code run_block(const job *j, int64_t index, int thread) {
    const sl_call *call = j->call;
    char *scratch = (char *)call->scratch + thread * j->thread_bytes;
    block b = {j, index / j->blocks, index % j->blocks * j->block_rows,
               .gates = {scratch, (j->gates + 1) * j->hidden}, scratch + j->cell_bytes};
    b.count = SL_MIN(j->block_rows, j->batch - b.first);
    b.functions = (const sl_gate_function *)call->attr[SL_RNN_FUNCTION_LIST].tensor->data +
                  b.direction * SL_RNN_FUNCTIONS;
    b.h = first_state(&b, SL_RNN_H, SL_RNN_LAST_H);
    b.c = first_state(&b, SL_RNN_C, SL_RNN_LAST_C);
    int64_t longest = 0;
    for (int64_t row = 0; row < b.count; row++)
        longest = SL_MAX(longest, length_of(j, b.first + row));
    const bool backwards =
        b.direction == 1 || call->attr[SL_RNN_DIRECTION].integer == SL_RNN_REVERSE;
    for (int64_t done = 0; done < j->steps; done++) {
        b.step = backwards ? j->steps - 1 - done : done;
        b.x = rows_of(&b, call->in[SL_RNN_X], b.step, b.direction * j->gates * j->hidden);
        if (b.step < longest) SL_TRY(advance(&b));
        copy_active(&b, rows_of(&b, call->out[SL_RNN_Y], b.step, b.direction * j->hidden), b.h);
    }
    return SL_OK;
}

/* A team runs only our own products, which cannot fail. */
static void run_blocks(void *context, int64_t first, int64_t end, int thread) {
    for (int64_t index = first; index < end; index++) run_block(context, index, thread);
}

sl_code sl_recurrence_run(sl_call *call) {
    job j = describe(call);
    j.call = call;
    j.kernels = sl_variant_best(sl_elementwise_variants);
    if (!(j.cache = sl_call_gemm_cache(call))) return sl_no_memory(call->st);
    for (int64_t row = 0; row < j.batch; row++)
        if (length_of(&j, row) < 0 || length_of(&j, row) > j.steps)
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "'sequence_lens' holds %" PRId64 "; expected 0 to %" PRId64
                           ", the number of steps",
                           length_of(&j, row), j.steps);
    const int64_t count = j.directions * j.blocks;
    const double row_ns = (double)(j.gates * j.hidden) * (1 + 0.03 * (double)j.hidden);
    if (j.team > 1)
        sl_parallel(j.team, count, (double)j.steps * (double)j.block_rows * row_ns + 1, run_blocks,
                    &j);
    for (int64_t index = 0; j.team == 1 && index < count; index++) SL_TRY(run_block(&j, index, 0));
    return SL_OK;
}
