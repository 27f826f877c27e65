#include "nodes/text/chain.h"

#include "engine/alloc.h"
#include "nodes/text/pattern.h"

/* Steps multiply each other's growth. The most that real ones make of a character is U+FDFA's 33
 * bytes under NFKD, with breaks between them. */
enum { MOST_GROWTH = 128, SPARE_CHARS = 4096 };

void *sl_text_scratch_take(sl_text_scratch *scratch, size_t bytes) {
    return sl_array_reserve(&scratch->bytes, bytes + 1) ? scratch->bytes.items : NULL;
}

void sl_text_scratch_deinit(sl_text_scratch *scratch) {
    sl_free(scratch->chars[0].items);
    sl_free(scratch->chars[1].items);
    sl_free(scratch->bytes.items);
    sl_pattern_match_destroy(scratch->match);
}

bool sl_text_check_growth(sl_text_scratch *scratch, const sl_chars *out) {
    if (out->count <= scratch->most_chars) return true;
    scratch->refusal = "the tokenizer's steps make this text more than 128 times as long";
    return false;
}

void *sl_text_chain_add(sl_text_chain *chain, sl_text_step base, size_t size, sl_status *st) {
    if (chain->count == SL_TEXT_CHAIN_MAX_STEPS) {
        sl_status_set(st, SL_TOO_LARGE, "the normalizer and pre_tokenizer need more than %d steps",
                      SL_TEXT_CHAIN_MAX_STEPS);
        return NULL;
    }
    sl_text_step *step = sl_calloc(1, size);
    if (!step) {
        (void)sl_no_memory(st);
        return NULL;
    }
    *step = base;
    return chain->steps[chain->count++] = step;
}

void sl_text_chain_deinit(sl_text_chain *chain) {
    for (int i = 0; i < chain->count; i++) {
        if (chain->steps[i]->deinit) chain->steps[i]->deinit(chain->steps[i]);
        sl_free(chain->steps[i]);
    }
}

void sl_text_flow_start(sl_text_flow *flow, const sl_text_chain *chain) {
    for (int i = 0; i <= chain->count; i++) {
        flow->inlets[i] = (sl_inlet){flow->inlets[i].text};
        flow->inlets[i].text.count = 0;
    }
    flow->read = flow->unread = 0;
    flow->scratch.refusal = NULL;
}

static bool run_step(sl_text_flow *flow, const sl_text_step *step, sl_inlet *in, bool last) {
    sl_inlet *next = in + 1;
    size_t had = next->text.count;
    flow->scratch.most_chars = had + flow->read * MOST_GROWTH + SPARE_CHARS - next->given;
    if (!step->run(step, in, last, &next->text, &flow->scratch)) return false;
    next->given += next->text.count - had;
    return sl_text_check_growth(&flow->scratch, &next->text);
}

bool sl_text_flow_run(sl_text_flow *flow, const sl_text_chain *chain, bool last) {
    flow->read += flow->inlets->text.count - flow->unread;
    for (int i = 0; i < chain->count; i++)
        if (flow->inlets[i].text.count && !run_step(flow, chain->steps[i], &flow->inlets[i], last))
            return false;
    flow->unread = chain->count ? flow->inlets->text.count : 0;
    return true;
}

sl_code sl_text_flow_failure(const sl_text_flow *flow, sl_status *st) {
    const char *refusal = flow->scratch.refusal;
    return refusal ? sl_fail(st, SL_INVALID_INPUT, "%s", refusal) : sl_no_memory(st);
}

void sl_text_flow_deinit(sl_text_flow *flow) {
    for (size_t i = 0; i < SL_COUNT_OF(flow->inlets); i++) sl_free(flow->inlets[i].text.items);
    sl_text_scratch_deinit(&flow->scratch);
}
