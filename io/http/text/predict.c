/* POST /predict, as text-embeddings-inference has it. */
#include <math.h>
#include <stdlib.h>

#include "io/http/fields.h"
#include "io/http/text/texts.h"

typedef struct {
    sl_texts texts;
    sl_text_model model;
    bool nested, raw;
    int64_t top_k;
} notes;

/* A classifier comes before a reranker, whose one score it can give too. */
static sl_code choose(sl_http_call *call) {
    for (size_t i = 0; (call->plan = call->service->plan(call->service, i)); i++)
        if ((sl_text_model_of(call->plan->graph).kinds & (SL_CLASSIFIER | SL_RERANKER)) ==
            SL_CLASSIFIER)
            return SL_OK;
    return sl_text_choose(call, SL_CLASSIFIER, false);
}

static bool read_row(sl_texts *texts, size_t row, const json_t *list) {
    const json_t *first = json_array_get(list, 0), *second = json_array_get(list, 1);
    texts->first[row] = sl_string_of(first);
    texts->second[row] = sl_string_of(second);
    return json_is_string(first) && (!second || json_is_string(second)) &&
           json_array_size(list) <= 2;
}

static sl_code read_inputs(sl_http_call *call, notes *n) {
    static const char forms[] =
        "a string, a pair of strings, or a batch as [[string], [string, string], ...]";
    const json_t *inputs = sl_field_get(call->json, "inputs");
    if (json_is_string(inputs)) return sl_texts_read(&n->texts, call, "inputs", 1);
    if (!json_is_array(inputs)) return sl_field_refuse(call, "inputs", forms, inputs);
    n->nested = !json_is_string(json_array_get(inputs, 0));
    SL_TRY(sl_texts_init(&n->texts, call, "inputs", n->nested ? json_array_size(inputs) : 1,
                         SL_MOST_TEXTS, true));
    for (size_t i = 0; i < n->texts.count; i++) {
        const json_t *row = n->nested ? json_array_get(inputs, i) : inputs;
        if (!read_row(&n->texts, i, row)) return sl_field_refuse(call, "inputs", forms, row);
    }
    return SL_OK;
}

/* huggingface_hub sends `parameters`, and takes the first entry of the reply as its text's. */
static sl_code read_parameters(sl_http_call *call, notes *n) {
    const json_t *parameters;
    SL_TRY(sl_field_object(call, call->json, "parameters", &parameters));
    n->nested |= parameters != NULL;
    n->raw |= sl_string_is(sl_string_of(sl_field_get(parameters, "function_to_apply")), "none");
    return sl_field_integer(call, parameters, "top_k", 1, &n->top_k);
}

static sl_code build(sl_http_call *call) {
    notes *n = call->notes;
    *n = (notes){.model = sl_text_model_of(call->plan->graph), .top_k = INT64_MAX};
    SL_TRY(read_inputs(call, n));
    SL_TRY(sl_texts_read_options(&n->texts, call, call->json));
    SL_TRY(sl_field_flag(call, call->json, "raw_scores", &n->raw));
    SL_TRY(read_parameters(call, n));
    if (n->raw && n->model.logits == SL_ABSENT)
        return sl_call_fail(call, SL_UNSUPPORTED, "'raw_scores' needs an output 'logits'");
    SL_TRY(sl_texts_fill(&n->texts, call, &n->model));
    const int outputs[] = {n->model.logits, n->model.label, n->model.score, n->model.labels,
                           n->model.scores};
    for (size_t i = 0; i < SL_COUNT_OF(outputs); i++) sl_texts_want(call, outputs[i]);
    return SL_OK;
}

/* As top_k ranks the labels: NaN counts as largest. */
static int descending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return isnan(a) || isnan(b) ? !!isnan(b) - !!isnan(a) : (a < b) - (a > b);
}

static void logits_to_scores(double values[], int64_t count) {
    if (count == 1) {
        values[0] = 1 / (1 + exp(-values[0]));
        return;
    }
    double largest = values[0], sum = 0;
    for (int64_t i = 0; i < count; i++) sum += values[i] = exp(values[i] - largest);
    for (int64_t i = 0; i < count; i++) values[i] /= sum;
}

static int64_t width_of(const sl_tensor *tensor) {
    return tensor->rank == 2 ? tensor->shape[1] : 1;
}

static sl_code write_predictions(sl_http_call *call) {
    const notes *n = call->notes;
    const sl_text_model *model = &n->model;
    sl_page *page = &call->reply;
    bool from_logits = model->logits != SL_ABSENT;
    bool all = model->labels != SL_ABSENT && (from_logits || model->scores != SL_ABSENT);
    const sl_tensor *labels, *numbers;
    SL_TRY(sl_texts_result(&n->texts, call, all ? model->labels : model->label, &labels));
    SL_TRY(sl_texts_result(&n->texts, call,
                           from_logits ? model->logits
                           : all       ? model->scores
                                       : model->score,
                           &numbers));
    int64_t width = width_of(numbers), shown = SL_MIN(SL_MIN(width, width_of(labels)), n->top_k);
    double *values = sl_region_alloc(&call->region, (size_t)width, sizeof(double));
    if (!values) return sl_no_memory(&call->failure);

    for (int64_t row = 0; row < (int64_t)n->texts.count; row++) {
        for (int64_t i = 0; i < width; i++) values[i] = sl_tensor_real(numbers, row * width + i);
        if (from_logits) qsort(values, (size_t)width, sizeof(double), descending);
        if (from_logits && !n->raw) logits_to_scores(values, width);
        if (n->nested) sl_page_word(page, row ? "," : "[");
        for (int64_t i = 0; i < shown; i++) {
            sl_page_word(page, i ? "},{\"label\":" : "[{\"label\":");
            sl_page_json_element(page, labels, row * width_of(labels) + i);
            sl_page_word(page, ",\"score\":");
            sl_page_json_float(page, (float)values[i]);
        }
        sl_page_word(page, "}]");
    }
    if (n->nested) sl_page_word(page, "]");
    return SL_OK;
}

const sl_route sl_route_predict = {
    &sl_dialect_tei, SL_ROUTE_POST | SL_ROUTE_BODY, sizeof(notes), choose, build, write_predictions,
};
