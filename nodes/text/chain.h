/* A tokenizer's added tokens, normalizer and pre-tokenizer, as one chain of steps from characters
 * to characters. Text passes through in pieces, and a step holds back the characters whose fate
 * depends on the next piece.
 *
 * A character with a negative code is an edge: an added token, or the break between two words.
 * Steps pass edges on, and treat what lies between two of them as a text of its own. */
#pragma once

#include "engine/status.h"
#include "nodes/text/chars.h"

/* What a step last saw: an edge, text that it looks for, or other text. */
typedef enum { SL_STRETCH_EDGE, SL_STRETCH_GAP, SL_STRETCH_MATCH } sl_stretch;

/* What waits before a step, and what that step remembers. All but `text` is zero at the start. */
typedef struct {
    sl_chars text;
    size_t seen;      /* its first characters, which the step has read and keeps to look back on */
    int32_t previous; /* the last character that the step has dropped from it */
    sl_stretch before;
    size_t given; /* characters in all, by the step before it */
} sl_inlet;

/* One thread's working memory. A zeroed one is empty. */
typedef struct {
    sl_chars chars[2];
    SL_ARRAY(char) bytes;
    void *match;         /* PCRE2's */
    size_t most_chars;   /* that the running step may leave in its `out` */
    const char *refusal; /* static; why a call failed, unless memory ran out */
} sl_text_scratch;

/* Room for that many bytes, of any type; NULL if memory ran out. It ends with the next call. */
void *sl_text_scratch_take(sl_text_scratch *scratch, size_t bytes);
void sl_text_scratch_deinit(sl_text_scratch *scratch);

/* Fails once a step has made too much. One whose growth the file sets asks as it goes. */
bool sl_text_check_growth(sl_text_scratch *scratch, const sl_chars *out);

/* The first member of each kind's own state. Immutable once the chain is built. */
typedef struct sl_text_step {
    /* Drops what it can from the front of in->text, and appends its result to `out`. With `last`,
     * no text follows. False on failure. */
    bool (*run)(const struct sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                sl_text_scratch *scratch);
    void (*deinit)(struct sl_text_step *self); /* optional */
} sl_text_step;

enum { SL_TEXT_CHAIN_MAX_STEPS = 64 };

/* A zeroed chain is empty. */
typedef struct {
    sl_text_step *steps[SL_TEXT_CHAIN_MAX_STEPS];
    int count;
} sl_text_chain;

/* Appends a step of `size` bytes, zeroed after its `base`, which the chain owns. NULL on failure.
 */
void *sl_text_chain_add(sl_text_chain *chain, sl_text_step base, size_t size, sl_status *st);
void sl_text_chain_deinit(sl_text_chain *chain);

/* Each step has an inlet, and one more takes the result. A zeroed flow is empty. */
typedef struct {
    sl_inlet inlets[SL_TEXT_CHAIN_MAX_STEPS + 1];
    size_t read, unread; /* characters of the text so far; those of them in the first inlet */
    sl_text_scratch scratch;
} sl_text_flow;

/* Readies the flow for a new text, and keeps its memory. */
void sl_text_flow_start(sl_text_flow *flow, const sl_text_chain *chain);
/* Runs each step on what waits before it. False on failure. */
bool sl_text_flow_run(sl_text_flow *flow, const sl_text_chain *chain, bool last);
/* Fills *st with the reason for a failure. */
sl_code sl_text_flow_failure(const sl_text_flow *flow, sl_status *st);
void sl_text_flow_deinit(sl_text_flow *flow);
