#include "nodes/text/vocabulary.h"

#include <stdio.h>
#include <utf8proc.h>

#include "engine/alloc.h"
#include "formats/json.h"

typedef struct {
    sl_vocabulary *vocabulary; /* NULL while the characters are only counted */
    size_t chars;
    sl_chars spelling;
} filling;

static sl_code put(filling *f, const char *entry, int32_t id, sl_status *st) {
    if (id < 0)
        return sl_fail(st, SL_INVALID_INPUT, "the id of '%s' must be a whole number from 0 up",
                       entry);
    if (!f->vocabulary) {
        for (; *entry; entry++) f->chars += (*entry & 0xC0) != 0x80;
        return SL_OK;
    }
    if (!sl_chars_set(&f->spelling, entry)) return sl_no_memory(st);
    sl_trie_put(&f->vocabulary->entries, &f->spelling, id);
    return SL_OK;
}

static sl_code put_all(filling *f, json_t *vocab, sl_status *st) {
    const char *entry;
    json_t *value;
    json_object_foreach(vocab, entry, value) { SL_TRY(put(f, entry, sl_json_index(value), st)); }
    for (size_t i = 0; i < json_array_size(vocab); i++) {
        const json_t *pair = json_array_get(vocab, i);
        entry = json_string_value(json_array_get(pair, 0));
        if (!entry || !json_is_number(json_array_get(pair, 1)))
            return sl_fail(st, SL_INVALID_INPUT, "entry %zu of the vocab must be [token, score]",
                           i);
        SL_TRY(put(f, entry, (int32_t)SL_MIN(i, INT32_MAX), st));
    }
    return SL_OK;
}

static sl_code read_entries(sl_vocabulary *v, json_t *vocab, sl_status *st) {
    if (!json_is_object(vocab) && !json_is_array(vocab))
        return sl_fail(st, SL_INVALID_INPUT, "the model needs a 'vocab' that maps tokens to ids");
    filling f = {0};
    SL_TRY(put_all(&f, vocab, st));
    if (!sl_trie_init(&v->entries, f.chars)) return sl_no_memory(st);
    f.vocabulary = v;
    sl_code code = put_all(&f, vocab, st);
    sl_free(f.spelling.items);
    return code;
}

int32_t sl_vocabulary_id_of(const sl_vocabulary *v, const char *entry) {
    return sl_trie_value(&v->entries, sl_vocabulary_find(v, SL_TRIE_ROOT, sl_whole_text(entry)));
}

sl_code sl_vocabulary_create(const json_t *json, size_t size, const char *unknown,
                             sl_vocabulary **out_vocabulary, sl_status *st) {
    sl_vocabulary *v = *out_vocabulary = sl_calloc(1, size);
    if (!v) return sl_no_memory(st);
    SL_TRY(read_entries(v, json_object_get(json, "vocab"), st));
    v->unknown_id = sl_vocabulary_id_of(v, sl_json_text(json, "unk_token", unknown ? unknown : ""));
    if (unknown && v->unknown_id < 0)
        return sl_fail(st, SL_INVALID_INPUT, "the unk_token '%s' is not in the vocab",
                       sl_json_text(json, "unk_token", unknown));
    v->byte_fallback = sl_json_flag(json, "byte_fallback", false);
    for (unsigned byte = 0; v->byte_fallback && byte < 256; byte++) {
        char entry[8];
        snprintf(entry, sizeof entry, "<0x%02X>", byte);
        v->byte_ids[byte] = sl_vocabulary_id_of(v, entry);
    }
    return SL_OK;
}

void sl_vocabulary_destroy(sl_vocabulary *vocabulary) {
    if (!vocabulary) return;
    if (vocabulary->deinit) vocabulary->deinit(vocabulary);
    sl_trie_deinit(&vocabulary->entries);
    sl_free(vocabulary->whole);
    sl_free(vocabulary);
}

sl_code sl_vocabulary_remember_words(sl_vocabulary *v, sl_status *st) {
    v->whole = sl_calloc(v->entries.capacity, sizeof *v->whole);
    return v->whole ? SL_OK : sl_no_memory(st);
}

/* The order is relaxed, since a flag guards no other data and only ever saves work. */
bool sl_vocabulary_encode(const sl_vocabulary *v, const sl_char word[], size_t count,
                          sl_tokens *out, sl_text_scratch *scratch) {
    if (!v->whole) return v->encode(v, word, count, out, scratch);
    sl_trie_node node = sl_trie_find(&v->entries, SL_TRIE_ROOT, word, count);
    sl_token alone = {sl_trie_value(&v->entries, node), 0, 0, (uint32_t)count};
    if (alone.id >= 0 && atomic_load_explicit(&v->whole[node], memory_order_relaxed))
        return sl_array_push(out, alone);
    size_t first = out->count;
    if (!v->encode(v, word, count, out, scratch)) return false;
    if (out->count == first + 1 && memcmp(&out->items[first], &alone, sizeof alone) == 0)
        atomic_store_explicit(&v->whole[node], true, memory_order_relaxed);
    return true;
}

sl_trie_node sl_vocabulary_find(const sl_vocabulary *v, sl_trie_node from, sl_string text) {
    for (size_t at = 0; at < text.size && from != SL_TRIE_NOWHERE;) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &code);
        if (size < 1) return SL_TRIE_NOWHERE;
        from = sl_trie_next(&v->entries, from, code);
        at += (size_t)size;
    }
    return from;
}

int32_t sl_vocabulary_id(const sl_vocabulary *v, const sl_char chars[], size_t count) {
    return sl_trie_value(&v->entries, sl_trie_find(&v->entries, SL_TRIE_ROOT, chars, count));
}

int sl_vocabulary_bytes(const sl_vocabulary *v, int32_t code, int32_t out_ids[4]) {
    uint8_t bytes[4];
    int size = v->byte_fallback ? (int)utf8proc_encode_char(code, bytes) : 0;
    for (int i = 0; i < size; i++)
        if ((out_ids[i] = v->byte_ids[bytes[i]]) < 0) return 0;
    return size;
}

bool sl_vocabulary_has_unknown(const sl_vocabulary *v, sl_text_scratch *scratch) {
    if (v->unknown_id >= 0) return true;
    scratch->refusal = "the text has a character that the tokenizer's vocab lacks, and that vocab "
                       "has no token for unknown text";
    return false;
}
