/* GET /info, as text-embeddings-inference has it, for the first text model. */
#include <inttypes.h>

#include "io/http/text/texts.h"
#include "nodes/nn/encoder.h"
#include "nodes/nn/ops.h"

static void write_pooling(sl_page *page, const sl_node *maker) {
    bool pools = maker && (maker->op == &sl_op_pool || maker->op == &sl_op_packed_pool);
    sl_page_word(page, "{\"embedding\":{\"pooling\":");
    if (pools)
        sl_page_json_text(
            page, maker->op->attributes[SL_POOL_MODE].choices[maker->attr[SL_POOL_MODE].integer]);
    sl_page_word(page, pools ? "}}" : "null}}");
}

/* A model folder looks its labels up in a constant. */
static const sl_tensor *label_table(const sl_graph *graph, int labels) {
    const sl_node *lookup =
        labels == SL_ABSENT ? NULL : graph->outputs.items[labels].value->producer;
    if (!lookup || lookup->in_count == 0 || !sl_value_constant(lookup->in[0])) return NULL;
    const sl_tensor *table = &lookup->in[0]->tensor;
    return table->dtype == SL_STRING && table->rank == 1 ? table : NULL;
}

static void write_labels(sl_page *page, const char *kind, const sl_tensor *table) {
    int64_t count = table ? table->shape[0] : 0;
    sl_page_print(page, "{\"%s\":{\"id2label\":{", kind);
    for (int64_t id = 0; id < count; id++) {
        sl_page_print(page, "%s\"%" PRId64 "\":", id ? "," : "", id);
        sl_page_json_element(page, table, id);
    }
    sl_page_word(page, "},\"label2id\":{");
    for (int64_t id = 0; id < count; id++) {
        sl_page_word(page, id ? "," : "");
        sl_page_json_element(page, table, id);
        sl_page_print(page, ":%" PRId64, id);
    }
    sl_page_word(page, "}}}");
}

static sl_code choose(sl_http_call *call) {
    return sl_text_choose(call, SL_EMBEDDER | SL_RERANKER | SL_CLASSIFIER, false);
}

static sl_code write_info(sl_http_call *call) {
    const sl_graph *graph = call->plan->graph;
    sl_text_model model = sl_text_model_of(graph);
    sl_page *page = &call->reply;
    sl_page_word(page, "{\"model_id\":");
    sl_page_json_text(page, sl_text_model_id(graph));
    sl_page_word(page, ",\"served_model_name\":");
    sl_page_json_text(page, graph->name);
    sl_page_word(page, ",\"model_type\":");
    if (model.kinds & SL_EMBEDDER)
        write_pooling(page, graph->outputs.items[model.embedding].value->producer);
    else
        write_labels(page, model.kinds & SL_RERANKER ? "reranker" : "classifier",
                     label_table(graph, model.labels));
    if (model.tokenizer) sl_page_print(page, ",\"max_input_length\":%" PRId64, model.max_tokens);
    sl_page_print(page, ",\"max_client_batch_size\":%d,\"auto_truncate\":true,\"version\":\"%s\"}",
                  SL_MOST_TEXTS, SL_VERSION);
    return SL_OK;
}

const sl_route sl_route_info = {&sl_dialect_tei, .choose = choose, .write = write_info};
