#include "io/http/text/model.h"

#include <string.h>

#include "io/http/fields.h"
#include "io/http/server.h"
#include "nodes/nn/ops.h"
#include "nodes/text/ops.h"

static const char flags_name[] = "(tokenizer flags)", raw_name[] = "(raw embedding)";

static int find(const sl_terminal terminals[], size_t count, const char *name, unsigned types,
                int rank) {
    for (size_t i = 0; i < count; i++) {
        const sl_tensor *type = &terminals[i].value->tensor;
        if (strcmp(terminals[i].name, name) == 0 && sl_dtype_in(type->dtype, types) &&
            type->rank == rank)
            return (int)i;
    }
    return SL_ABSENT;
}

static int find_input(const sl_graph *graph, const char *name, sl_dtype dtype) {
    return find(graph->inputs.items, graph->inputs.count, name, SL_TYPE(dtype), 1);
}

static int find_output(const sl_graph *graph, const char *name, unsigned types, int rank) {
    return find(graph->outputs.items, graph->outputs.count, name, types, rank);
}

static sl_node *find_tokenize(const sl_graph *graph, int text) {
    const sl_value *value = graph->inputs.items[text].value;
    SL_EACH (reader, value->readers) {
        if ((*reader)->op == &sl_op_tokenize && (*reader)->in[SL_TOKENIZE_TEXT] == value)
            return *reader;
    }
    return NULL;
}

static unsigned kinds_of(const sl_graph *graph, const sl_text_model *model) {
    unsigned kinds = model->tokenizer ? SL_TOKENIZES : 0;
    for (int i = 0; i < (int)graph->inputs.count; i++)
        if (!graph->inputs.items[i].optional && i != model->text && i != model->pair) return kinds;
    bool paired = model->pair != SL_ABSENT;
    if (model->embedding != SL_ABSENT && (!paired || graph->inputs.items[model->pair].optional))
        kinds |= SL_EMBEDDER;
    if (model->score == SL_ABSENT) return kinds;
    if (paired && (model->logits == SL_ABSENT ||
                   graph->outputs.items[model->logits].value->tensor.shape[1] == 1))
        kinds |= SL_RERANKER;
    return model->label == SL_ABSENT ? kinds : kinds | SL_CLASSIFIER;
}

sl_text_model sl_text_model_of(const sl_graph *graph) {
    sl_text_model model = {
        .text = find_input(graph, "text", SL_STRING),
        .pair = find_input(graph, "text_pair", SL_STRING),
        .flags = find_input(graph, flags_name, SL_U8),
        .embedding = find_output(graph, "embedding", SL_FLOATS, 2),
        .raw = find_output(graph, raw_name, SL_FLOATS, 2),
        .logits = find_output(graph, "logits", SL_FLOATS, 2),
        .score = find_output(graph, "score", SL_FLOATS, 1),
        .label = find_output(graph, "label", SL_TYPE(SL_STRING), 1),
        .scores = find_output(graph, "scores", SL_FLOATS, 2),
        .labels = find_output(graph, "labels", SL_TYPE(SL_STRING), 2),
    };
    if (model.text == SL_ABSENT) return model;
    const sl_node *tokenize = find_tokenize(graph, model.text);
    if (tokenize) {
        model.tokenizer = sl_tokenizer_of(graph, tokenize);
        model.max_tokens = tokenize->attr[SL_TOKENIZE_MAX_TOKENS].integer;
    }
    model.kinds = kinds_of(graph, &model);
    return model;
}

static bool add_flags(sl_graph *graph, int text) {
    sl_node *tokenize = find_tokenize(graph, text);
    if (!tokenize || tokenize->in[SL_TOKENIZE_FLAGS]) return true;
    sl_tensor type = sl_tensor_shaped(SL_U8, 1, graph->inputs.items[text].value->tensor.shape);
    sl_value *flags = sl_graph_input(graph, flags_name, &type, true);
    if (!flags) return false;
    graph->inputs.items[graph->inputs.count - 1].hidden = true;
    return sl_node_connect(tokenize, SL_TOKENIZE_FLAGS, flags);
}

static bool add_raw(sl_graph *graph, int embedding) {
    const sl_node *pool = graph->outputs.items[embedding].value->producer;
    if (!pool || pool->op != &sl_op_pool || !pool->attr[SL_POOL_NORMALIZE].integer) return true;
    if (!sl_graph_output(graph, raw_name, pool->out[SL_POOL_RAW])) return false;
    graph->outputs.items[graph->outputs.count - 1].hidden = true;
    return true;
}

/* Sources and sinks deal in all of a pipeline's inputs and outputs. */
bool sl_http_amend_graph(sl_graph *graph) {
    sl_text_model model = sl_text_model_of(graph);
    if (!model.kinds || graph->sources.count > 0 || graph->sinks.count > 0) return true;
    return add_flags(graph, model.text) &&
           (!(model.kinds & SL_EMBEDDER) || add_raw(graph, model.embedding));
}

static const char *kind_text(unsigned kinds) {
    if (kinds & SL_EMBEDDER)
        return "an embedding model, with the input 'text' and the output 'embedding'";
    if (kinds & SL_RERANKER)
        return "a reranker, with the inputs 'text' and 'text_pair' and one 'score'";
    if (kinds & SL_CLASSIFIER)
        return "a classifier, with the input 'text' and the outputs 'label' and 'score'";
    return "a model that tokenizes its input 'text'";
}

static sl_code choose_named(sl_http_call *call, sl_string name, unsigned kinds) {
    sl_plan *plan;
    call->field = "model";
    if (sl_call_find_plan(call, name, &plan) != SL_OK) {
        sl_status missing = call->failure;
        return sl_call_fail(call, missing.code, "%.300s; `sluice serve NAME=TARGET` sets a name",
                            missing.text);
    }
    if (!(sl_text_model_of(plan->graph).kinds & kinds))
        return sl_call_fail(call, SL_UNSUPPORTED, "'%s' is not %s", plan->graph->name,
                            kind_text(kinds));
    call->field = NULL;
    call->plan = plan;
    return SL_OK;
}

sl_code sl_text_choose(sl_http_call *call, unsigned kinds, bool named) {
    sl_string name = {0};
    if (named) SL_TRY(sl_field_string(call, call->json, "model", &name));
    if (name.size > 0) return choose_named(call, name, kinds);
    for (size_t i = 0; (call->plan = call->service->plan(call->service, i)); i++)
        if (sl_text_model_of(call->plan->graph).kinds & kinds) return SL_OK;
    return sl_call_fail(call, SL_UNSUPPORTED, "no pipeline here is %s", kind_text(kinds));
}
