/* The "added_tokens" of tokenizer.json: strings such as [SEP] that are one token wherever they
 * stand in a text. */
#pragma once

#include "nodes/text/normalizer.h"
#include "nodes/text/trie.h"

typedef struct {
    int32_t id;
    bool single_word;    /* not inside a word */
    bool lstrip, rstrip; /* takes the white space on that side with it */
} sl_added_token;

/* A zeroed set is empty. */
typedef struct {
    SL_ARRAY(sl_added_token) tokens;
    sl_trie trie;    /* its values index `tokens` */
    size_t longest;  /* in characters */
    bool first[256]; /* by the low byte of a token's first character */
} sl_added_set;

/* Reads the tokens that are looked for after `normalizer` has run, or, where that is NULL, those
 * that are looked for in the text as given. Call sl_added_set_deinit after a failure too. */
sl_code sl_added_set_init(sl_added_set *set, const json_t *list, const sl_normalizer *normalizer,
                          sl_status *st);
void sl_added_set_deinit(sl_added_set *set);

/* Stands for white space that belongs to the token before it. */
#define SL_CHAR_STRIPPED INT32_MIN

/* What a search remembers from one piece of a text to the next. Zeroed at the start. */
typedef struct {
    int32_t previous;     /* the last character read */
    bool after_space;     /* that was white space which no token took */
    uint32_t space_start; /* where that run of white space began */
    bool stripping;       /* white space now belongs to the last token */
} sl_added_search;

/* Moves characters from `in` to `out`, with each token as one. Unless `last`, it leaves behind
 * those that could start a token which ends in the next piece. False if memory ran out. */
bool sl_added_find(const sl_added_set *set, sl_added_search *search, sl_chars *in, bool last,
                   sl_chars *out);
