/* The "model" of tokenizer.json, which turns one word into tokens. Each kind is one file. */
#pragma once

#include <jansson.h>

#include "nodes/text/chars.h"

typedef struct {
    int32_t id, type;    /* type tells the texts of a pair apart */
    uint32_t start, end; /* bytes of its source text; both 0 for a token that the template adds */
} sl_token;

typedef SL_ARRAY(sl_token) sl_tokens;

/* The first member of each kind's own state. Immutable once loaded. */
typedef struct sl_vocabulary {
    /* Of a longer word, encode needs just this many characters, one more, and the word's end. */
    size_t longest_word;
    /* Appends the tokens of a word that is not empty; false if memory ran out. */
    bool (*encode)(const struct sl_vocabulary *self, const sl_char word[], size_t count,
                   sl_tokens *out);
    void (*destroy)(struct sl_vocabulary *self);
} sl_vocabulary;

/* The caller destroys whatever is left in *out_vocabulary, also after a failure. */
sl_code sl_wordpiece_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
