/* Sliding windows over a stream's rows. Positions count from the first row of the left padding, so
 * window k begins at k * hop. The memory holds how many rows came before, and those of them that
 * the next window covers. */
#include <inttypes.h>
#include <string.h>

#include "nodes/stream/ops.h"
#include "nodes/tensor/common.h"

enum { SIZE, HOP, PAD_LEFT, ON_END };
enum { DISCARD, PAD };
enum { WINDOWS, OFFSET };
enum { MOST_ROWS = 1 << 30 };

static const sl_attribute attributes[] = {
    [SIZE] = {"size", SL_ATTR_INTEGER, "Rows in a window.", .required = true},
    [HOP] = {"hop", SL_ATTR_INTEGER, "Rows from one window to the next; by default its size."},
    [PAD_LEFT] = {"pad_left", SL_ATTR_INTEGER, "Rows of zeros before a stream's first."},
    [ON_END] = {"on_end", SL_ATTR_CHOICE,
                "Whether last rows that are in no window yet get one, filled up with zeros.",
                .choices = (const char *const[]){"discard", "pad", NULL}},
    {0},
};

static int64_t hop_of(const sl_attr attr[]) { return attr[attr[HOP].given ? HOP : SIZE].integer; }

static int64_t rows_per_row(const sl_node *node) { return hop_of(node->attr); }

/* What one call covers. */
typedef struct {
    int64_t size, hop;
    const sl_tensor *kept; /* ends at `begin` */
    int64_t begin, end;    /* the positions of the rows at hand */
    int64_t first, count;  /* of the windows that they complete */
} extent;

static int64_t windows_before(const extent *e, int64_t position) {
    return position < e->size ? 0 : (position - e->size) / e->hop + 1;
}

static extent find_extent(const sl_call *call) {
    static const sl_carry whole = {.ends = true};
    const sl_carry *carry = call->carry ? call->carry : &whole;
    int64_t padding = call->attr[PAD_LEFT].integer;
    extent e = {call->attr[SIZE].integer, hop_of(call->attr), &carry->before.kept,
                padding + carry->before.count};
    e.end = e.begin + call->in[0]->shape[0];
    e.first = windows_before(&e, e.begin);
    int64_t done = windows_before(&e, e.end);
    int64_t covered = done ? (done - 1) * e.hop + e.size : 0;
    bool left_over = e.end > SL_MAX(SL_MAX(covered, done * e.hop), padding);
    e.count = done - e.first + (carry->ends && call->attr[ON_END].integer == PAD && left_over);
    return e;
}

static sl_code check_attributes(const sl_call *call) {
    int64_t size = call->attr[SIZE].integer, hop = hop_of(call->attr);
    if (size < 1 || size > MOST_ROWS || hop < 1 || hop > MOST_ROWS)
        return sl_fail(call->st, SL_INVALID_INPUT, "'size' and 'hop' must be from 1 to %d",
                       MOST_ROWS);
    if (call->attr[PAD_LEFT].integer < 0 || call->attr[PAD_LEFT].integer >= size)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'pad_left' must be from 0 to %" PRId64 ", less than a window", size - 1);
    return SL_OK;
}

/* Windows that are cut alike from the same rows are the same rows. */
static sl_dim name_rows(const sl_call *call) {
    sl_text name = {""};
    sl_dim from = call->in[0]->shape[0];
    sl_text_append(&name, "windows(%.80s", sl_dim_text(call->symbols, from).text);
    if (strlen(name.text) > 80) sl_text_append(&name, "#%d", (int)(from & 0xffffff));
    sl_text_append(&name, ",%" PRId64 ",%" PRId64 ",%" PRId64 "%s)", call->attr[SIZE].integer,
                   hop_of(call->attr), call->attr[PAD_LEFT].integer,
                   call->attr[ON_END].integer == PAD ? ",pad" : "");
    return sl_dim_named(call->symbols, name.text);
}

/* A message without rows, such as a stream's last, need not know their shape. */
static sl_tensor rows_at_hand(const sl_call *call) {
    sl_tensor x = *call->in[0];
    if (call->carry && call->carry->before.count > 0 && x.shape[0] == 0)
        memcpy(x.shape + 1, call->carry->before.kept.shape + 1, sizeof x.shape - sizeof(sl_dim));
    return x;
}

static sl_code check_row_shape(const sl_call *call, const sl_tensor *x) {
    const sl_tensor *kept = &call->carry->before.kept;
    if (call->carry->before.count == 0 ||
        memcmp(kept->shape + 1, x->shape + 1, (size_t)(x->rank - 1) * sizeof(sl_dim)) == 0)
        return SL_OK;
    return sl_fail(call->st, SL_INVALID_INPUT,
                   "the rows have shape %s, and the stream's earlier rows %s",
                   sl_dims_text(NULL, x->shape + 1, x->rank - 1).text,
                   sl_dims_text(NULL, kept->shape + 1, x->rank - 1).text);
}

static sl_code reshape(sl_call *call) {
    const sl_tensor rows = rows_at_hand(call), *x = &rows;
    SL_TRY(check_attributes(call));
    if (x->rank == 0) return sl_fail(call->st, SL_INVALID_INPUT, "'x' has no axis for the rows");
    SL_TRY(sl_check_rank(call, x->rank + 1));
    if (call->carry) SL_TRY(check_row_shape(call, x));
    sl_dim shape[SL_MAX_RANK] = {call->symbols ? name_rows(call) : find_extent(call).count,
                                 call->attr[SIZE].integer};
    memcpy(shape + 2, x->shape + 1, (size_t)(x->rank - 1) * sizeof(sl_dim));
    *call->out[OFFSET] = sl_tensor_shaped(SL_I64, 1, shape);
    sl_tensor windows = sl_tensor_shaped(x->dtype, x->rank + 1, shape);
    return sl_give_shape(call, &windows);
}

static void clear(char *to, sl_dtype dtype, size_t bytes) {
    if (!sl_dtype_in(dtype, SL_TEXTS)) {
        memset(to, 0, bytes);
        return;
    }
    for (size_t i = 0; i < bytes / sizeof(sl_string); i++)
        ((sl_string *)to)[i] = (sl_string){"", 0};
}

/* Writes the rows from one position up to another: zeros, kept rows, rows at hand, zeros. */
static void copy_rows(char *to, const extent *e, const sl_tensor *x, int64_t from, int64_t until) {
    int64_t bytes =
        sl_dim_product(NULL, x->shape + 1, x->rank - 1) * (int64_t)sl_dtype_size(x->dtype);
    const int64_t edges[] = {0, e->begin - e->kept->shape[0], e->begin, e->end, INT64_MAX};
    const char *const sources[] = {NULL, e->kept->data, x->data, NULL};
    for (int i = 0; i < 4 && bytes > 0; i++) {
        int64_t first = SL_MAX(from, edges[i]), count = SL_MIN(until, edges[i + 1]) - first;
        if (count <= 0) continue;
        char *place = to + (first - from) * bytes;
        if (sources[i])
            memcpy(place, sources[i] + (first - edges[i]) * bytes, (size_t)(count * bytes));
        else
            clear(place, x->dtype, (size_t)(count * bytes));
    }
}

static sl_code keep_rest(const sl_call *call, const extent *e, const sl_tensor *x) {
    sl_memory *after = &call->carry->after;
    int64_t from = SL_MAX(windows_before(e, e->end) * e->hop, call->attr[PAD_LEFT].integer);
    sl_tensor rest = sl_tensor_shaped(x->dtype, x->rank, x->shape);
    rest.shape[0] = SL_MAX(e->end - from, 0);
    SL_TRY(sl_tensor_allocate(&rest, call->st));
    copy_rows(rest.data, e, x, from, e->end);
    *after = (sl_memory){rest, call->carry->before.count + x->shape[0]};
    if (!sl_dtype_in(x->dtype, SL_TEXTS)) return SL_OK;
    after->kept = (sl_tensor){0};
    sl_code code = sl_tensor_clone(&rest, &after->kept, call->st); /* its texts are borrowed */
    sl_tensor_release(&rest);
    return code;
}

static sl_code run(sl_call *call) {
    const sl_tensor x = rows_at_hand(call), *windows = call->out[WINDOWS];
    int64_t *offsets = call->out[OFFSET]->data;
    extent e = find_extent(call);
    for (int64_t i = 0; i < e.count; i++) {
        offsets[i] = (e.first + i) * e.hop;
        copy_rows(sl_element_at(windows, i * windows->strides[0]), &e, &x, offsets[i],
                  offsets[i] + e.size);
    }
    return call->carry && !call->carry->ends ? keep_rest(call, &e, &x) : SL_OK;
}

const sl_op sl_op_window = {
    .name = "window",
    .summary = "Sliding windows over each stream's rows, across messages, and where each begins.",
    .inputs = (const sl_port[]){{"x", SL_ANY_TYPE, SL_PORT_T}, {0}},
    .outputs = (const sl_port[]){{"windows", 0, SL_PORT_T}, {"offset", SL_TYPE(SL_I64)}, {0}},
    .attributes = attributes,
    .flags = SL_OP_REMEMBERS,
    .reshape = reshape,
    .rows_per_row = rows_per_row,
    .run = run,
};
