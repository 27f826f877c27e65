/* WordPiece: the longest entry that starts the word, then the longest that continues it, and so on.
 * A word that cannot be finished this way is one unknown token. */
#include <string.h>

#include "engine/alloc.h"
#include "formats/json.h"
#include "nodes/text/trie.h"
#include "nodes/text/vocabulary.h"

typedef struct {
    sl_vocabulary base;
    sl_trie entries;
    sl_trie_node continuation; /* after the "##" */
    int32_t unknown_id;
} wordpiece;

static bool wordpiece_encode(const sl_vocabulary *self, const sl_char word[], size_t count,
                             sl_tokens *out) {
    const wordpiece *w = (const wordpiece *)self;
    if (!sl_array_reserve(out, out->count + count)) return false;
    size_t made = out->count, at = 0;
    while (at < count && count <= self->longest_word) {
        int32_t id = 0;
        size_t length = sl_trie_longest(&w->entries, at ? w->continuation : SL_TRIE_ROOT, word + at,
                                        count - at, &id);
        if (!length) break;
        out->items[made++] = (sl_token){id, 0, word[at].start, word[at + length - 1].end};
        at += length;
    }
    if (at == count)
        out->count = made;
    else
        out->items[out->count++] = (sl_token){w->unknown_id, 0, word[0].start, word[count - 1].end};
    return true;
}

static void wordpiece_destroy(sl_vocabulary *self) {
    sl_trie_deinit(&((wordpiece *)self)->entries);
    sl_free(self);
}

static sl_code read_entries(wordpiece *w, json_t *vocab, const char *prefix, sl_chars *spelling,
                            sl_status *st) {
    const char *entry;
    json_t *value;
    size_t bytes = 0;
    json_object_foreach(vocab, entry, value) { bytes += strlen(entry); }
    if (!sl_trie_init(&w->entries, bytes)) return sl_no_memory(st);
    json_object_foreach(vocab, entry, value) {
        int32_t id = sl_json_index(value);
        if (id < 0)
            return sl_fail(st, SL_INVALID_INPUT, "the id of '%s' must be a whole number from 0 up",
                           entry);
        if (!sl_chars_set(spelling, entry)) return sl_no_memory(st);
        sl_trie_put(&w->entries, spelling, id);
    }
    if (!sl_chars_set(spelling, prefix)) return sl_no_memory(st);
    w->continuation = sl_trie_find(&w->entries, spelling);
    return SL_OK;
}

sl_code sl_wordpiece_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st) {
    json_t *vocab = json_object_get(json, "vocab");
    if (!json_is_object(vocab))
        return sl_fail(st, SL_INVALID_INPUT, "the model needs a 'vocab' that maps tokens to ids");
    const char *unknown = sl_json_text(json, "unk_token", "[UNK]");
    int32_t unknown_id = sl_json_index(json_object_get(vocab, unknown));
    if (unknown_id < 0)
        return sl_fail(st, SL_INVALID_INPUT, "the unk_token '%s' is not in the vocab", unknown);
    const json_t *limit = json_object_get(json, "max_input_chars_per_word");
    int32_t longest_word = limit ? sl_json_index(limit) : 100;
    if (longest_word < 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "max_input_chars_per_word must be a whole number from 0 to %d", INT32_MAX);

    wordpiece *w = sl_calloc(1, sizeof *w);
    if (!w) return sl_no_memory(st);
    w->base = (sl_vocabulary){(size_t)longest_word, wordpiece_encode, wordpiece_destroy};
    w->unknown_id = unknown_id;
    *out_vocabulary = &w->base;
    sl_chars spelling = {0};
    const char *prefix = sl_json_text(json, "continuing_subword_prefix", "##");
    sl_code code = read_entries(w, vocab, prefix, &spelling, st);
    sl_free(spelling.items);
    return code;
}
