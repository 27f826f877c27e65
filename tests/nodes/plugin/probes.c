/* A plugin whose operators use all that sluice_op.h offers. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <sluice_op.h>

#ifndef EDITION
#define EDITION 0
#endif

#define SHAPES sluice_op_call *call, const sluice_op_shape *const in[], sluice_op_shape *const out[]
#define TENSORS                                                                                    \
    sluice_op_call *call, const sluice_op_tensor *const in[], const sluice_op_tensor *const out[]

static const sluice_op_port integers_in[] = {{"x", SLUICE_OP_INT64}, {0}};
static const sluice_op_port integers_out[] = {{"y", SLUICE_OP_INT64}, {0}};

/* y = x + EDITION. `batch` breaks the promise of independence, to show how rows were gathered. */
static int shift(TENSORS) {
    const int64_t *x = in[0]->data;
    for (int64_t i = 0; i < in[0]->count; i++) {
        if (x[i] == INT64_MIN) return SLUICE_OP_FAILED;
        if (x[i] < 0) return sluice_op_fail(call, SLUICE_OP_INVALID, "%" PRId64 " < 0", x[i]);
        ((int64_t *)out[0]->data)[i] = x[i] + EDITION;
        ((int64_t *)out[1]->data)[i] = in[0]->sizes[0];
    }
    return SLUICE_OP_OK;
}

static const sluice_op_port shift_out[] = {{"y", SLUICE_OP_INT64}, {"batch", SLUICE_OP_INT64}, {0}};
static const sluice_op shift_op = {"probe_shift", integers_in, shift_out,
                                   .rows = SLUICE_OP_ROWS_INDEPENDENT, .run = shift};

/* The sum so far, which ties rows. */
static int total(TENSORS) {
    (void)call;
    for (int64_t i = 0, sum = 0; i < in[0]->count; i++)
        ((int64_t *)out[0]->data)[i] = sum += ((const int64_t *)in[0]->data)[i];
    return SLUICE_OP_OK;
}

static const sluice_op total_op = {"probe_total", integers_in, integers_out, .run = total};

/* y = x . w + bias, with a prepared copy of w, and the products in the scratch. */
static int dot_shape(SHAPES) {
    if (in[0]->rank != 2 || in[1]->rank != 1 || sluice_op_differ(in[0]->sizes[1], in[1]->sizes[0]))
        return sluice_op_fail(call, SLUICE_OP_INVALID, "'x' must be as wide as 'w', %" PRId64,
                              sluice_op_known(in[1]->sizes[0]));
    out[0]->rank = 1;
    out[0]->sizes[0] = in[0]->sizes[0];
    call->scratch_bytes =
        sluice_op_compute(call, in[0]->sizes[1], SLUICE_OP_MULTIPLY, sluice_op_fixed(8));
    return SLUICE_OP_OK;
}

static int dot_prepare(sluice_op_call *call, const sluice_op_tensor *const in[]) {
    size_t bytes = in[1]->data ? (size_t)in[1]->count * 8 : 0;
    if (!(call->state = malloc(bytes + 1))) return SLUICE_OP_FAILED;
    if (!in[1]->data)
        return sluice_op_fail(call, SLUICE_OP_INVALID, "'w' must be a constant; count %" PRId64,
                              in[1]->count);
    memcpy(call->state, in[1]->data, bytes);
    return SLUICE_OP_OK;
}

static int dot(TENSORS) {
    const int64_t *x = in[0]->data, *w = call->state, width = in[0]->sizes[1];
    int64_t *y = out[0]->data, *products = call->scratch;
    for (int64_t row = 0; row < in[0]->sizes[0]; row++) {
        for (int64_t i = 0; i < width; i++) products[i] = x[row * width + i] * w[i];
        y[row] = in[2] ? ((const int64_t *)in[2]->data)[row] : 0;
        for (int64_t i = 0; i < width; i++) y[row] += products[i];
    }
    return SLUICE_OP_OK;
}

static const sluice_op_port dot_in[] = {{"x", SLUICE_OP_INT64},
                                        {"w", SLUICE_OP_INT64, SLUICE_OP_WHOLE},
                                        {"bias", SLUICE_OP_INT64, SLUICE_OP_OPTIONAL},
                                        {0}};
static const sluice_op dot_op = {
    "probe_dot", dot_in,      integers_out, NULL, SLUICE_OP_ROWS_INDEPENDENT,
    dot_shape,   dot_prepare, free,         dot};

/* Each row twice over, but for the last `drop` elements. */
static int twice_shape(SHAPES) {
    *out[0] = *in[0];
    sluice_op_size both = sluice_op_compute(call, in[0]->sizes[1], SLUICE_OP_ADD, in[0]->sizes[1]);
    out[0]->sizes[1] = sluice_op_compute(call, both, SLUICE_OP_SUBTRACT,
                                         sluice_op_fixed(call->attributes[0]->integer));
    return SLUICE_OP_OK;
}

static int twice(TENSORS) {
    (void)call;
    const int64_t size = in[0]->type == SLUICE_OP_INT64 ? 8 : sizeof(sluice_op_string);
    const int64_t from = in[0]->sizes[1], to = out[0]->sizes[1];
    for (int64_t i = 0; i < out[0]->count; i++)
        memcpy((char *)out[0]->data + i * size,
               (const char *)in[0]->data + (i / to * from + i % to % from) * size, (size_t)size);
    return SLUICE_OP_OK;
}

static const sluice_op_port twice_in[] = {
    {"x", SLUICE_OP_INT64 | SLUICE_OP_STRING, SLUICE_OP_SAME_TYPE}, {0}};
static const sluice_op_port twice_out[] = {{"y", 0, SLUICE_OP_SAME_TYPE}, {0}};
static const sluice_op_attribute twice_attributes[] = {{"drop", SLUICE_OP_INTEGER, 1}, {0}};
static const sluice_op twice_op = {
    "probe_twice", twice_in,    twice_out, twice_attributes, SLUICE_OP_ROWS_INDEPENDENT,
    twice_shape,   .run = twice};

/* Each text, cut to `cut` bytes, and then the other attributes. */
static int tell(TENSORS) {
    enum { ROOM = 1024 };
    const sluice_op_value *const *a = call->attributes;
    for (int64_t i = 0; i < in[0]->count; i++) {
        const sluice_op_string *text = (const sluice_op_string *)in[0]->data + i;
        char *room = sluice_op_allocate(call, ROOM);
        if (!room) return SLUICE_OP_FAILED;
        int cut = (int)((int64_t)text->size < a[0]->integer ? (int64_t)text->size : a[0]->integer);
        snprintf(room, ROOM, "%.*s %g %d %d %s %s %zu:%d", cut, text->data, a[1]->real,
                 (int)a[2]->integer, (int)a[3]->integer, a[4]->text, a[5]->text ? a[5]->text : "-",
                 a[6]->count, (int)a[6]->integers[a[6]->count - 1]);
        ((sluice_op_string *)out[0]->data)[i] = (sluice_op_string){room, strlen(room)};
    }
    return SLUICE_OP_OK;
}

static const sluice_op_port texts[] = {{"text", SLUICE_OP_STRING}, {0}};
static const char *const colours[] = {"red", "green", "blue", NULL};
static const int64_t primes[] = {2, 3, 5};
static const sluice_op_attribute tell_attributes[] = {
    {"cut", SLUICE_OP_INTEGER, .preset = {.integer = 100}},
    {"weight", SLUICE_OP_REAL, .preset = {.real = 0.5}},
    {"loud", SLUICE_OP_FLAG, .preset = {.integer = 1}},
    {"colour", SLUICE_OP_CHOICE, .preset = {.integer = 1}, .choices = colours},
    {"word", SLUICE_OP_TEXT, .preset = {.text = "plain"}},
    {"file", SLUICE_OP_PATH},
    {"list", SLUICE_OP_INTEGERS, .preset = {.integers = primes, .count = 3}},
    {0},
};
static const sluice_op tell_op = {
    "probe_tell", texts, texts, tell_attributes, SLUICE_OP_ROWS_INDEPENDENT, .run = tell};

/* Its shape function is wrong in the chosen way. */
enum { NO_RANK, OTHER_ROWS, FICKLE };

static int wrong_shape(SHAPES) {
    if (call->attributes[0]->integer == NO_RANK) return SLUICE_OP_OK;
    *out[0] = *in[0];
    if (call->attributes[0]->integer == OTHER_ROWS)
        out[0]->sizes[0] = sluice_op_fixed(1);
    else if (sluice_op_known(in[0]->sizes[1]) == 7)
        out[0]->sizes[1] = sluice_op_fixed(8);
    return SLUICE_OP_OK;
}

static const char *const wrongs[] = {"no_rank", "other_rows", "fickle", NULL};
static const sluice_op_attribute wrong_attributes[] = {{"how", SLUICE_OP_CHOICE, .choices = wrongs},
                                                       {0}};
static const sluice_op wrong_op = {
    "probe_wrong", integers_in, integers_out, wrong_attributes, SLUICE_OP_ROWS_INDEPENDENT,
    wrong_shape,   .run = total};

SLUICE_OP_PLUGIN(&shift_op, &total_op, &dot_op, &twice_op, &tell_op, &wrong_op)
