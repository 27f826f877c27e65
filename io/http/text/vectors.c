#include "io/http/text/vectors.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/http/fields.h"

static sl_code check_width(const sl_embedding_job *job, sl_http_call *call, int64_t width) {
    if (job->dimensions <= width) return SL_OK;
    call->field = "dimensions";
    return sl_call_fail(call, SL_INVALID_INPUT,
                        "'dimensions' is %" PRId64 ", but the model has %" PRId64, job->dimensions,
                        width);
}

sl_code sl_embedding_build(sl_embedding_job *job, sl_http_call *call) {
    const sl_graph *graph = call->plan->graph;
    sl_text_model model = sl_text_model_of(graph);
    job->output = job->raw && model.raw != SL_ABSENT ? model.raw : model.embedding;
    sl_dim width = graph->outputs.items[job->output].value->tensor.shape[1];
    SL_TRY(sl_field_integer(call, call->json, "dimensions", 1, &job->dimensions));
    if (sl_dim_known(graph->symbols, width)) SL_TRY(check_width(job, call, width));
    SL_TRY(sl_texts_fill(&job->texts, call, &model));
    sl_texts_want(call, model.embedding); /* for subscribers */
    sl_texts_want(call, job->output);
    return SL_OK;
}

/* A vector that has length 1 already keeps its bits. */
static void normalize(float values[], int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++) squares += (double)values[i] * values[i];
    if (squares == 0 || fabs(squares - 1) < 1e-6) return;
    double factor = 1 / sqrt(squares);
    for (int64_t i = 0; i < count; i++) values[i] = (float)(values[i] * factor);
}

sl_code sl_embedding_row(const sl_embedding_job *job, sl_http_call *call, size_t row,
                         sl_tensor *vector) {
    const sl_tensor *all;
    SL_TRY(sl_texts_result(&job->texts, call, job->output, &all));
    SL_TRY(check_width(job, call, all->shape[1]));
    sl_dim count = job->dimensions ? job->dimensions : all->shape[1],
           start = (sl_dim)row * all->shape[1];
    if (!vector->data) {
        *vector = sl_tensor_shaped(SL_F32, 1, &count);
        sl_tensor_attach(vector, sl_region_alloc(&call->region, (size_t)count, sizeof(float)));
    }
    float *values = vector->data;
    if (!values) return sl_no_memory(&call->failure);
    if (all->dtype == SL_F32)
        memcpy(values, (const float *)all->data + start, (size_t)count * sizeof(float));
    else
        for (int64_t i = 0; i < count; i++) values[i] = (float)sl_tensor_real(all, start + i);
    if (!job->raw) normalize(values, count);
    return SL_OK;
}
