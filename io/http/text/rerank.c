/* POST /rerank: with `texts` as text-embeddings-inference has it, and with `documents` as Cohere
 * and Jina do. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "io/http/fields.h"
#include "io/http/text/texts.h"

enum { QUICK_TEXT_BYTES = 32 << 10 };

typedef struct {
    sl_texts texts;
    bool cohere, raw, returns_texts;
    int64_t top_n;
    int logits, score;
} notes;

typedef struct {
    size_t index;
    double value; /* the logit if there is one, since scores round to the same 1 */
} rank;

static bool is_cohere(const sl_http_call *call) {
    return sl_field_get(call->json, "documents") && !sl_field_get(call->json, "texts");
}

/* Counting tokens reads the query once for each text. */
static sl_code choose(sl_http_call *call) {
    size_t texts =
        json_array_size(sl_field_get(call->json, is_cohere(call) ? "documents" : "texts"));
    call->laborious =
        texts * json_string_length(sl_field_get(call->json, "query")) > QUICK_TEXT_BYTES;
    return sl_text_choose(call, SL_RERANKER, is_cohere(call));
}

static sl_code read_texts(sl_http_call *call, notes *n) {
    const char *key = n->cohere ? "documents" : "texts";
    const json_t *query = sl_field_get(call->json, "query"), *list = sl_field_get(call->json, key);
    if (!json_is_string(query)) return sl_field_refuse(call, "query", "a string", query);
    if (!json_is_array(list)) return sl_field_refuse(call, key, "a list of strings", list);
    SL_TRY(sl_texts_init(&n->texts, call, key, json_array_size(list), SL_MOST_TEXTS, true));
    n->texts.first[0] = sl_string_of(query);
    n->texts.one_first = true;
    for (size_t i = 0; i < n->texts.count; i++) {
        const json_t *entry = json_array_get(list, i);
        const json_t *text =
            n->cohere && json_is_object(entry) ? json_object_get(entry, "text") : entry;
        if (!json_is_string(text))
            return sl_field_refuse(call, key,
                                   n->cohere ? "strings, or objects with a 'text', in the list"
                                             : "strings in the list",
                                   entry);
        n->texts.second[i] = sl_string_of(text);
    }
    return SL_OK;
}

static sl_code build(sl_http_call *call) {
    notes *n = call->notes;
    sl_text_model model = sl_text_model_of(call->plan->graph);
    *n = (notes){.cohere = is_cohere(call),
                 .top_n = INT64_MAX,
                 .logits = model.logits,
                 .score = model.score};
    SL_TRY(read_texts(call, n));
    SL_TRY(sl_texts_read_options(&n->texts, call, call->json));
    SL_TRY(sl_field_flag(call, call->json, "raw_scores", &n->raw));
    SL_TRY(sl_field_flag(call, call->json, n->cohere ? "return_documents" : "return_text",
                         &n->returns_texts));
    SL_TRY(sl_field_integer(call, call->json, "top_n", 1, &n->top_n));
    if (n->raw && n->logits == SL_ABSENT)
        return sl_call_fail(call, SL_UNSUPPORTED, "'raw_scores' needs an output 'logits'");
    n->texts.counts = n->cohere;
    call->keeps_json = n->returns_texts;
    SL_TRY(sl_texts_fill(&n->texts, call, &model));
    sl_texts_want(call, n->logits);
    sl_texts_want(call, n->score);
    return SL_OK;
}

/* Best first, NaN last, and ties in their order. */
static int compare(const void *left, const void *right) {
    const rank *a = left, *b = right;
    if (isnan(a->value) != isnan(b->value)) return isnan(a->value) ? 1 : -1;
    if (a->value > b->value || a->value < b->value) return a->value > b->value ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void write_rank(sl_page *page, const notes *n, rank entry) {
    sl_page_print(page, "{\"index\":%zu,\"%s\":", entry.index,
                  n->cohere ? "relevance_score" : "score");
    sl_page_json_float(
        page,
        (float)(n->raw || n->logits == SL_ABSENT ? entry.value : 1 / (1 + exp(-entry.value))));
    if (n->returns_texts) {
        sl_page_word(page, n->cohere ? ",\"document\":{\"text\":" : ",\"text\":");
        sl_page_json_string(page, n->texts.second[entry.index]);
    }
    sl_page_word(page, n->returns_texts && n->cohere ? "}}" : "}");
}

static sl_code write_ranks(sl_http_call *call) {
    const notes *n = call->notes;
    sl_page *page = &call->reply;
    const sl_tensor *values;
    SL_TRY(
        sl_texts_result(&n->texts, call, n->logits == SL_ABSENT ? n->score : n->logits, &values));
    rank *ranks = sl_region_alloc(&call->region, n->texts.count, sizeof(rank));
    if (!ranks) return sl_no_memory(&call->failure);
    for (size_t i = 0; i < n->texts.count; i++)
        ranks[i] = (rank){i, sl_tensor_real(values, (int64_t)i)};
    qsort(ranks, n->texts.count, sizeof(rank), compare);

    if (n->cohere) {
        sl_page_word(page, "{\"model\":");
        sl_page_json_text(page, call->plan->graph->name);
        sl_page_print(page,
                      ",\"usage\":{\"total_tokens\":%" PRId64 "},\"results\":", n->texts.tokens);
    }
    for (size_t i = 0; i < SL_MIN(n->texts.count, (size_t)n->top_n); i++) {
        sl_page_word(page, i ? "," : "[");
        write_rank(page, n, ranks[i]);
    }
    sl_page_word(page, n->cohere ? "]}" : "]");
    return SL_OK;
}

const sl_route sl_route_rerank = {
    &sl_dialect_tei, SL_ROUTE_POST | SL_ROUTE_BODY, sizeof(notes), choose, build, write_ranks,
};
