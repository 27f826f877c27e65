/* The patterns of Replace and Split, matched by PCRE2 on a text that arrives in pieces. */
#pragma once

#include <jansson.h>

#include "nodes/text/chain.h"

typedef struct {
    const char *text; /* in Oniguruma's syntax, which `tokenizers` uses */
    bool literal;
} sl_pattern_text;

/* A step's "pattern"; the text is borrowed. */
sl_code sl_pattern_text_of(const json_t *step, sl_pattern_text *out_text, sl_status *st);

/* Told of each stretch in turn, while in->before still says what came before it. A match may be
 * empty, and a gap may come in several parts. Unless in->before is an edge, chars[-1] is there.
 * False if memory ran out. */
typedef bool sl_stretch_taker(const sl_text_step *self, const sl_inlet *in, sl_stretch kind,
                              const sl_char chars[], size_t count, sl_chars *out);

/* The first member of a step that acts on matches. Edges are passed on for it. */
typedef struct {
    sl_text_step base;
    sl_stretch_taker *take;
    void *code;      /* PCRE2's */
    size_t lookback; /* characters that matching may read before a match */
} sl_pattern_step;

/* As sl_text_chain_add. A step with more to free sets a `deinit` that calls the next function. */
void *sl_pattern_step_add(sl_text_chain *chain, sl_pattern_text pattern, sl_stretch_taker *take,
                          size_t size, sl_status *st);
void sl_pattern_step_deinit(sl_text_step *self);

void sl_pattern_match_destroy(void *match); /* that of a scratch; accepts NULL */

/* dialect.c: appends to `out` what means the same to PCRE2. What it cannot is refused by name. */
sl_code sl_pattern_translate(const char *pattern, sl_chars *out, sl_status *st);
