/* The first plan's results come to a writer that, instead of writing them, asks the second plan. */
#include "io/files/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <uv.h>

#include "engine/alloc.h"
#include "engine/log.h"

/* Of one output. Floats that are compared by size count as `measured`; other rows that are not
 * equal, as `changed`. */
typedef struct {
    int64_t rows, changed, first_changed;
    int64_t measured, worst_row, largest_row;
    double cosine_sum, worst_cosine, largest_difference;
    bool vectors; /* a row has several numbers, so that a cosine says something */
} difference;

typedef struct {
    sl_service *service;
    const sl_inputs *inputs;
    sl_stream_outcome *outcome;
    sl_client client;
    const sl_results *expected; /* while the second plan has its request */
    sl_status answer;
    difference outputs[];
} comparison;

/* One row of two dense tensors of one shape: `runs` runs of `length` elements, `stride` apart. */
typedef struct {
    const sl_tensor *want, *got;
    int64_t number, start, runs, length, stride;
} row_pair;

#define EACH_ELEMENT(at, row)                                                                      \
    for (int64_t run = 0; run < (row)->runs; run++)                                                \
        for (int64_t at = (row)->start + run * (row)->stride, end = (at) + (row)->length;          \
             (at) < end; (at)++)

static bool elements_equal(const sl_tensor *a, const sl_tensor *b, int64_t at) {
    if (!sl_dtype_in(a->dtype, SL_TEXTS))
        return sl_tensor_integer(a, at) == sl_tensor_integer(b, at);
    const sl_string x = ((const sl_string *)a->data)[at], y = ((const sl_string *)b->data)[at];
    return x.size == y.size && (x.size == 0 || memcmp(x.data, y.data, x.size) == 0);
}

static bool rows_equal(const row_pair *row) {
    EACH_ELEMENT(at, row) {
        if (!elements_equal(row->want, row->got, at)) return false;
    }
    return true;
}

/* False, having measured nothing, if the two disagree where either is NaN or infinite. */
static bool measure_row(difference *d, const row_pair *row) {
    double dot = 0, want_squares = 0, got_squares = 0, largest = 0;
    EACH_ELEMENT(at, row) {
        const double want = sl_tensor_real(row->want, at), got = sl_tensor_real(row->got, at);
        if (!isfinite(want) || !isfinite(got)) {
            if (want == got || (isnan(want) && isnan(got))) continue;
            return false;
        }
        dot += want * got;
        want_squares += want * want;
        got_squares += got * got;
        largest = fmax(largest, fabs(want - got));
    }
    const double lengths = sqrt(want_squares) * sqrt(got_squares);
    const double cosine = largest == 0 ? 1 : lengths > 0 ? dot / lengths : 0;
    if (!d->measured || cosine < d->worst_cosine) {
        d->worst_cosine = cosine;
        d->worst_row = row->number;
    }
    if (!d->measured || largest > d->largest_difference) {
        d->largest_difference = largest;
        d->largest_row = row->number;
    }
    d->cosine_sum += cosine;
    d->measured++;
    d->vectors |= row->runs * row->length > 1;
    return true;
}

/* An output without an axis of rows counts as one row. */
static void compare_output(difference *d, const sl_tensor *want, const sl_tensor *got, int axis) {
    const int64_t rows = axis == SL_NO_ROWS ? 1 : want->shape[axis];
    row_pair row = {want, got, .runs = sl_dim_product(NULL, want->shape, SL_MAX(axis, 0))};
    row.length = sl_dim_product(NULL, want->shape + axis + 1, want->rank - axis - 1);
    row.stride = rows * row.length;
    const bool alike = sl_tensor_same_shape(want, got);
    for (int64_t i = 0; i < rows; i++, row.start += row.length) {
        row.number = ++d->rows;
        if (alike &&
            (sl_dtype_in(want->dtype, SL_FLOATS) ? measure_row(d, &row) : rows_equal(&row)))
            continue;
        if (d->changed++ == 0) d->first_changed = row.number;
    }
}

static void on_reply(sl_request *request, const sl_status *st) {
    comparison *c = request->owner;
    const sl_graph *graph = request->plan->graph;
    for (size_t i = 0; st->code == SL_OK && i < graph->outputs.count; i++)
        compare_output(&c->outputs[i], &c->expected->tensors[i], &request->outputs[i],
                       sl_output_row_axis(graph, i));
    c->answer = *st;
    c->expected = NULL;
    uv_stop(c->service->loop);
}

static sl_code ask_second(sl_output *output, const sl_results *results, sl_status *st) {
    comparison *c = output->state;
    sl_request *request = sl_request_create(c->service->plan(c->service, 1));
    if (!request) return sl_no_memory(st);
    for (size_t i = 0; i < c->inputs->count; i++)
        request->inputs[i] = sl_tensor_share(&results->inputs[i]);
    request->client = &c->client;
    request->stream = (sl_string){"files", strlen("files")};
    request->ends = results->ends;
    request->reply = on_reply;
    request->owner = c;
    c->expected = results;
    c->service->submit(c->service, request);
    while (c->expected) uv_run(c->service->loop, UV_RUN_ONCE);
    if (c->answer.code == SL_OK) return SL_OK;
    *st = c->answer;
    c->outcome->refused = true;
    return sl_context(st, "rows %" PRId64 " to %" PRId64 " fail in the lower precision only",
                      results->first_row + 1, results->first_row + results->rows);
}

static void print_difference(const sl_terminal *output, const difference *d, FILE *out) {
    char name[512];
    sl_escape_controls(name, sizeof name, output->name);
    fprintf(out, "%s:", name);
    if (d->vectors)
        fprintf(out, " cosine %.6f on average, %.6f at worst (row %" PRId64 ");",
                d->cosine_sum / (double)d->measured, d->worst_cosine, d->worst_row);
    if (d->measured)
        fprintf(out, " largest difference %.3g (row %" PRId64 ")%s", d->largest_difference,
                d->largest_row, d->changed ? ";" : "");
    if (d->changed || !d->measured)
        fprintf(out, " %" PRId64 " of %" PRId64 " rows changed", d->changed, d->rows);
    if (d->changed && sl_dtype_in(output->value->tensor.dtype, SL_FLOATS))
        fprintf(out, " in shape or in what is NaN or infinite");
    if (d->changed) fprintf(out, " (first row %" PRId64 ")", d->first_changed);
    fputc('\n', out);
}

sl_code sl_compare_files(sl_service *service, int cores, sl_inputs *inputs, FILE *out,
                         sl_stream_outcome *out_outcome, sl_status *st) {
    static const sl_writer writer = {.write = ask_second};
    const sl_graph *graph = service->plan(service, 0)->graph;
    *out_outcome = (sl_stream_outcome){0};
    comparison *c = sl_calloc(1, sizeof *c + graph->outputs.count * sizeof(difference));
    if (!c) return sl_no_memory(st);
    c->service = service;
    c->inputs = inputs;
    c->outcome = out_outcome;
    c->client.patient = true;
    sl_output output = {.writer = &writer, .state = c};
    sl_code code = sl_stream_files(service, cores, inputs, &output, out_outcome, st);
    for (size_t i = 0; code == SL_OK && i < graph->outputs.count; i++)
        print_difference(&graph->outputs.items[i], &c->outputs[i], out);
    service->forget(service, &c->client);
    sl_output_close(&output);
    return code;
}
