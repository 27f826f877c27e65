/* A pipeline as the text routes see it: by the names of its inputs and outputs. */
#pragma once

#include "io/http/route.h"
#include "nodes/text/tokenizer.h"

enum {
    SL_EMBEDDER = 1 << 0,
    SL_RERANKER = 1 << 1,
    SL_CLASSIFIER = 1 << 2,
    SL_TOKENIZES = 1 << 3,
};

enum { SL_ABSENT = -1 };

typedef struct {
    unsigned kinds;
    int text, pair, flags;                                    /* inputs, or SL_ABSENT */
    int embedding, raw, logits, score, label, scores, labels; /* outputs, likewise */
    const sl_tokenizer *tokenizer;                            /* that reads `text`, or NULL */
    int64_t max_tokens;                                       /* of that */
} sl_text_model;

sl_text_model sl_text_model_of(const sl_graph *graph);
/* Sets the call's plan to the first of one of these kinds, or to the one that the field `model`
 * names if that is `named`. */
sl_code sl_text_choose(sl_http_call *call, unsigned kinds, bool named);
/* The name by which clients know it. */
static inline const char *sl_text_model_id(const sl_graph *graph) {
    return graph->card.hub_name ? graph->card.hub_name : graph->name;
}
