#include "nodes/text/chain.h"

#include "engine/alloc.h"
#include "nodes/text/pattern.h"

void *sl_text_scratch_take(sl_text_scratch *scratch, size_t bytes) {
    return sl_array_reserve(&scratch->bytes, bytes + 1) ? scratch->bytes.items : NULL;
}

void sl_text_scratch_deinit(sl_text_scratch *scratch) {
    sl_free(scratch->chars[0].items);
    sl_free(scratch->chars[1].items);
    sl_free(scratch->bytes.items);
    sl_pattern_match_destroy(scratch->match);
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
    flow->scratch.refusal = NULL;
}

bool sl_text_flow_run(sl_text_flow *flow, const sl_text_chain *chain, bool last) {
    for (int i = 0; i < chain->count; i++) {
        const sl_text_step *step = chain->steps[i];
        sl_inlet *in = &flow->inlets[i];
        if (in->text.count && !step->run(step, in, last, &in[1].text, &flow->scratch)) return false;
    }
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
