/* WordPiece: the longest entry that starts the word, then the longest that continues it, and so on.
 * A word that cannot be finished this way is one unknown token. */
#include "formats/json.h"
#include "nodes/text/vocabulary.h"

typedef struct {
    sl_vocabulary base;
    sl_trie_node continuation; /* after the "##" */
} wordpiece;

static bool wordpiece_encode(const sl_vocabulary *self, const sl_char word[], size_t count,
                             sl_tokens *out, sl_text_scratch *scratch) {
    (void)scratch;
    const wordpiece *w = (const wordpiece *)self;
    if (!sl_array_reserve(out, out->count + count)) return false;
    size_t made = out->count, at = 0;
    while (at < count && count <= self->longest_word) {
        int32_t id = 0;
        size_t length = sl_trie_longest(&self->entries, at ? w->continuation : SL_TRIE_ROOT,
                                        word + at, count - at, &id);
        if (!length) break;
        out->items[made++] = (sl_token){id, 0, (uint32_t)at, (uint32_t)(at + length)};
        at += length;
    }
    if (at == count)
        out->count = made;
    else
        out->items[out->count++] = (sl_token){self->unknown_id, 0, 0, (uint32_t)count};
    return true;
}

sl_code sl_wordpiece_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st) {
    const json_t *limit = json_object_get(json, "max_input_chars_per_word");
    int32_t most_chars = limit ? sl_json_index(limit) : 100;
    if (most_chars < 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "max_input_chars_per_word must be a whole number from 0 to %d", INT32_MAX);
    SL_TRY(sl_vocabulary_create(json, sizeof(wordpiece), "[UNK]", out_vocabulary, st));
    wordpiece *w = (wordpiece *)*out_vocabulary;
    w->base.encode = wordpiece_encode;
    w->base.longest_word = (size_t)most_chars;
    const char *prefix = sl_json_text(json, "continuing_subword_prefix", "##");
    w->continuation = sl_vocabulary_find(&w->base, SL_TRIE_ROOT, sl_whole_text(prefix));
    return SL_OK;
}
