/* The "model" of tokenizer.json, which turns one word into tokens. Each kind is one file. */
#pragma once

#include <jansson.h>
#include <stdatomic.h>
#include <string.h>

#include "nodes/text/chain.h"
#include "nodes/text/trie.h"

typedef struct {
    int32_t id, type;    /* type tells the texts of a pair apart */
    uint32_t start, end; /* bytes of its source text; both 0 for a token that the template adds */
} sl_token;

typedef SL_ARRAY(sl_token) sl_tokens;

/* The first member of each kind's own state. Threads may share it once it is loaded. */
typedef struct sl_vocabulary {
    /* Appends the tokens of a word that is not empty; false on failure. Their starts and ends
     * count the word's characters. */
    bool (*encode)(const struct sl_vocabulary *self, const sl_char word[], size_t count,
                   sl_tokens *out, sl_text_scratch *scratch);
    void (*deinit)(struct sl_vocabulary *self); /* optional */
    /* Unless it is 0: of a longer word, encode needs just this many characters and one more. */
    size_t longest_word;
    sl_trie entries;    /* their values are the ids */
    atomic_bool *whole; /* by node, or NULL: encode has given that word as its entry alone */
    int32_t unknown_id; /* or -1 */
    bool byte_fallback;
    int32_t byte_ids[256]; /* with that, those of <0x00> to <0xFF>, or -1 */
} sl_vocabulary;

/* The caller destroys whatever is left in *out_vocabulary, also after a failure. */
sl_code sl_bpe_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
sl_code sl_unigram_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
sl_code sl_wordlevel_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
sl_code sl_wordpiece_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
void sl_vocabulary_destroy(sl_vocabulary *vocabulary); /* accepts NULL */

/* As its `encode`, which a word that is known to be one token skips. Most words are. */
bool sl_vocabulary_encode(const sl_vocabulary *v, const sl_char word[], size_t count,
                          sl_tokens *out, sl_text_scratch *scratch);

/* For the kinds. */
/* Turns that shortcut on, for an `encode` that costs more than finding an entry. */
sl_code sl_vocabulary_remember_words(sl_vocabulary *v, sl_status *st);
/* Allocates `size` zeroed bytes, and reads the entries from the model's 'vocab': a map to ids, or a
 * list of [token, score]. Its 'unk_token', else `unknown` unless that is NULL, gives unknown_id. */
sl_code sl_vocabulary_create(const json_t *json, size_t size, const char *unknown,
                             sl_vocabulary **out_vocabulary, sl_status *st);
/* The node that `from` leads to with that UTF-8 text. */
sl_trie_node sl_vocabulary_find(const sl_vocabulary *v, sl_trie_node from, sl_string text);
/* The id of the entry that those characters spell, or -1. */
int32_t sl_vocabulary_id(const sl_vocabulary *v, const sl_char chars[], size_t count);
int32_t sl_vocabulary_id_of(const sl_vocabulary *v, const char *entry);
/* Gives the ids of a character's bytes and returns their number; 0 if it has no such fallback. */
int sl_vocabulary_bytes(const sl_vocabulary *v, int32_t code, int32_t out_ids[4]);
/* Whether there is a token for unknown text. If not, that becomes the scratch's refusal. */
bool sl_vocabulary_has_unknown(const sl_vocabulary *v, sl_text_scratch *scratch);

static inline sl_string sl_whole_text(const char *text) { return (sl_string){text, strlen(text)}; }
