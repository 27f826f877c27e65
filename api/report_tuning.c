#include "api/report_tuning.h"

#include <string.h>

#include "api/report.h"
#include "engine/infer.h"
#include "engine/log.h"
#include "kernels/nn/gemm_tuning.h"
#include "nodes/nn/matmul.h"

enum { TYPICAL_ROWS = 8, TYPICAL_SIZE = 64, MOST_BYTES = 256 << 20, MOST_VIEWS = 16 };
static const int64_t budget_ns = 1000000000;

/* One product, set up on zeros as a request would set it up. */
typedef struct {
    const sl_graph *graph;
    sl_buffer *buffers[4]; /* a, b, the result and the scratch */
    int buffer_count;
    int64_t bytes;
    bool typical; /* a size is a symbol's typical value */
    sl_status st;
} rehearsal;

static int64_t typical_size(void *context, sl_dim symbol) {
    rehearsal *r = context;
    r->typical = true;
    return sl_graph_find_space(r->graph, symbol) >= 0 ? TYPICAL_ROWS : TYPICAL_SIZE;
}

static sl_code zeros(rehearsal *r, int64_t bytes, void **out_data) {
    r->bytes = sl_dim_add(NULL, r->bytes, bytes);
    if (r->bytes > MOST_BYTES)
        return sl_fail(&r->st, SL_TOO_LARGE, "it needs more than %s",
                       sl_size_text(MOST_BYTES).text);
    sl_buffer *buffer = r->buffers[r->buffer_count++] = sl_buffer_create((size_t)bytes);
    if (!buffer) return sl_no_memory(&r->st);
    *out_data = memset(buffer->data, 0, (size_t)bytes);
    return SL_OK;
}

static sl_code fill(rehearsal *r, sl_tensor *tensor) {
    void *data;
    SL_TRY(zeros(r, sl_tensor_bytes(tensor), &data));
    sl_tensor_attach(tensor, data);
    return SL_OK;
}

/* Whether the executor leaves the value as a view of its producer's first operand. */
static bool stays_a_view(const sl_value *value) {
    const sl_node *node = value->producer;
    if (!node || !node->op->view || node->op->prepare || value->exported) return false;
    for (int i = 1; i < node->in_count; i++)
        if (node->in[i] && !sl_value_constant(node->in[i])) return false;
    SL_EACH (reader, value->readers) {
        if ((*reader)->group != node->group) return false;
        for (int i = 0; i < (*reader)->in_count; i++)
            if ((*reader)->in[i] == value &&
                !(sl_port_at((*reader)->op->inputs, i)->flags & SL_PORT_STRIDED))
                return false;
    }
    return node->in[0]->tensor.rank != SL_UNKNOWN_RANK;
}

/* Turns the producer's first operand into the value, if the producer can view it. */
static bool view(rehearsal *r, const sl_value *value, sl_tensor *tensor) {
    const sl_node *node = value->producer;
    sl_call call;
    if (sl_planned_call_init(&call, r->graph, node, &r->st) != SL_OK) return false;
    call.symbols = NULL;
    *(sl_tensor *)call.in[0] = *tensor;
    bool viewed = node->op->reshape(&call) == SL_OK && node->op->view(&call);
    for (int i = 0; viewed && i < node->out_count; i++)
        if (node->out[i] == value) *tensor = *call.out[i];
    if (viewed) tensor->layout = sl_tensor_contiguous(tensor) ? SL_DENSE : SL_STRIDED;
    sl_planned_call_deinit(&call);
    return viewed;
}

static sl_code dense_operand(rehearsal *r, const sl_value *value, sl_tensor *out) {
    *out = sl_tensor_shaped(value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    for (int axis = 0; axis < out->rank; axis++) {
        sl_dim *size = &out->shape[axis];
        if (!sl_dim_evaluate(r->graph->symbols, *size, typical_size, r, size) || *size < 0)
            return sl_fail(&r->st, SL_UNSUPPORTED, "it has no typical shape");
    }
    return fill(r, out);
}

/* A tensor with the strides that the value has at run time. */
static sl_code make_operand(rehearsal *r, const sl_value *value, sl_tensor *out) {
    const sl_value *views[MOST_VIEWS];
    int count = 0;
    for (; count < MOST_VIEWS && stays_a_view(value); value = value->producer->in[0])
        views[count++] = value;
    SL_TRY(dense_operand(r, value, out));
    while (count-- > 0) {
        if (view(r, views[count], out)) continue;
        sl_buffer_release(r->buffers[--r->buffer_count]);
        SL_TRY(dense_operand(r, views[count], out));
    }
    return SL_OK;
}

static sl_code set_up(rehearsal *r, sl_call *call, sl_gemm_product *out_product) {
    for (int i = 0; i < 2; i++)
        SL_TRY(make_operand(r, call->node->in[i], (sl_tensor *)call->in[i]));
    SL_TRY(sl_matmul_reshape(call));
    if (sl_tensor_count(call->out[0]) == 0) return sl_fail(&r->st, SL_UNSUPPORTED, "it is empty");
    SL_TRY(fill(r, call->out[0]));
    SL_TRY(zeros(r, (int64_t)call->scratch_bytes, &call->scratch));
    *out_product = sl_matmul_describe(call, (sl_epilogue){.alpha = 1});
    return out_product->cache ? SL_OK : sl_no_memory(&r->st);
}

static json_t *size_json(int64_t count, int64_t m, int64_t k, int64_t n) {
    return json_pack("{sI sI sI sI}", "count", (json_int_t)count, "m", (json_int_t)m, "k",
                     (json_int_t)k, "n", (json_int_t)n);
}

static json_t *choice_json(const rehearsal *r, const sl_node *node, const sl_gemm_product *p) {
    sl_gemm_timings t;
    const sl_gemm_way *winner = sl_gemm_choose_way(p, &t);
    json_t *timings = json_array();
    for (int w = 0; w < SL_GEMM_WAYS; w++)
        if (t.ns[w] > 0)
            timings = sl_report_append(timings, json_pack("{ss sI}", "way", sl_gemm_ways[w]->name,
                                                          "ns", (json_int_t)t.ns[w]));
    return json_pack("{so so ss si ss so so ss?}", "node", sl_report_name(node->name), "size",
                     size_json(sl_gemm_batch_count(&p->batch), p->m, p->k, p->n), "sizes_are",
                     r->typical ? "typical" : "static", "threads", p->threads, "winner",
                     winner->name, "sample",
                     t.untimed ? json_null() : size_json(t.count, t.m, t.k, t.n), "timings",
                     timings, "untimed", t.untimed);
}

static json_t *untimed_json(const sl_node *node, const char *reason) {
    return json_pack("{so sn s[] so}", "node", sl_report_name(node->name), "winner", "timings",
                     "untimed", sl_report_name(reason));
}

static json_t *product_json(const sl_graph *graph, const sl_node *node) {
    if (node->out[0]->tensor.rank == SL_UNKNOWN_RANK)
        return untimed_json(node, "its rank depends on the request");
    rehearsal r = {.graph = graph};
    sl_locals locals = {0};
    sl_gemm_product product;
    sl_call call;
    if (sl_planned_call_init(&call, graph, node, &r.st) != SL_OK) return NULL;
    call.symbols = NULL;
    call.locals = &locals;
    json_t *entry = set_up(&r, &call, &product) == SL_OK ? choice_json(&r, node, &product)
                                                         : untimed_json(node, r.st.text);
    sl_locals_deinit(&locals);
    sl_planned_call_deinit(&call);
    for (int i = 0; i < r.buffer_count; i++) sl_buffer_release(r.buffers[i]);
    return entry;
}

static bool multiplies_at_run_time(const sl_node *node) {
    if (!sl_op_multiplies(node->op) || node->out[0]->tensor.dtype != SL_F32) return false;
    return !node->in[1]->absorbed;
}

bool sl_report_add_tuning(json_t *report, const sl_plan *plan) {
    const int64_t deadline = sl_now_ns() + budget_ns;
    json_t *list = json_array();
    SL_EACH_NODE (node, plan->graph) {
        if (node->device || !multiplies_at_run_time(node)) continue;
        list = sl_report_append(list, sl_now_ns() < deadline
                                          ? product_json(plan->graph, node)
                                          : untimed_json(node, "the second for timing is spent"));
    }
    return json_object_set_new(report, "tuning", list) == 0;
}

static sl_text size_text(const json_t *size) {
    sl_text out = {""};
    sl_text_append(&out, "%lld of %lld x %lld x %lld", sl_report_number(size, "count"),
                   sl_report_number(size, "m"), sl_report_number(size, "k"),
                   sl_report_number(size, "n"));
    return out;
}

static void write_product(const json_t *entry, FILE *out) {
    const json_t *timings = json_object_get(entry, "timings"),
                 *size = json_object_get(entry, "size");
    char name[512];
    sl_escape_controls(name, sizeof name, sl_report_text(entry, "node"));
    if (size)
        fprintf(out, "  %s: %s, for %s (%s sizes)\n", name, sl_report_text(entry, "winner"),
                size_text(size).text, sl_report_text(entry, "sizes_are"));
    else
        fprintf(out, "  %s: chosen when it runs\n", name);
    if (json_array_size(timings) == 0) {
        fprintf(out, "    not timed: %s\n", sl_report_text(entry, "untimed"));
        return;
    }
    fprintf(out, "    timed on %s:", size_text(json_object_get(entry, "sample")).text);
    for (size_t i = 0; i < json_array_size(timings); i++) {
        const json_t *timing = json_array_get(timings, i);
        fprintf(out, "%s %s %.1f us", i ? "," : "", sl_report_text(timing, "way"),
                (double)sl_report_number(timing, "ns") / 1000);
    }
    fprintf(out, "\n");
}

void sl_report_write_tuning(const json_t *report, FILE *out) {
    const json_t *list = json_object_get(report, "tuning");
    if (json_array_size(list))
        fprintf(out,
                "\nproducts of run-time matrices (m x k x n on one thread; typical: rows is %d, "
                "other symbols %d):\n",
                TYPICAL_ROWS, TYPICAL_SIZE);
    for (size_t i = 0; i < json_array_size(list); i++) write_product(json_array_get(list, i), out);
}
