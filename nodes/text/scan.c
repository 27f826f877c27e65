#include "nodes/text/scan.h"

#include "engine/alloc.h"

enum { PIECE_CHARS = 256 };

void sl_scan_start(sl_scan *scan, const sl_scanner *scanner, sl_string text) {
    scan->scanner = scanner;
    scan->text = text;
    scan->at = scan->held = 0;
    scan->finished = false;
    scan->search = scan->search_normal = (sl_added_search){0};
    scan->tokens.count = 0;
    scan->decoded.count = scan->marked.count = scan->normal.count = scan->ready.count = 0;
}

bool sl_scan_advance(sl_scan *scan) {
    const sl_scanner *scanner = scan->scanner;
    if (!sl_chars_decode(&scan->decoded, scan->text, &scan->at, PIECE_CHARS)) return false;
    bool last = scan->finished = scan->at == scan->text.size;
    if (!sl_added_find(&scanner->added, &scan->search, &scan->decoded, last, &scan->marked))
        return false;

    size_t count = last ? scan->marked.count : sl_normalizer_ready(&scan->marked);
    bool searches = scanner->added_normal.tokens.count > 0;
    sl_chars *normal = searches ? &scan->normal : &scan->ready;
    if (!sl_normalize(&scanner->normalizer, scan->marked.items, count, scan->work, normal))
        return false;
    sl_chars_drop_front(&scan->marked, count);
    if (searches &&
        !sl_added_find(&scanner->added_normal, &scan->search_normal, normal, last, &scan->ready))
        return false;
    return scanner->split(scan, &scan->ready, last);
}

void sl_scan_deinit(sl_scan *scan) {
    sl_free(scan->tokens.items);
    sl_free(scan->decoded.items);
    sl_free(scan->marked.items);
    sl_free(scan->normal.items);
    sl_free(scan->ready.items);
    sl_free(scan->work[0].items);
    sl_free(scan->work[1].items);
}

static bool encode_word(sl_scan *scan, const sl_char word[], size_t count) {
    const sl_vocabulary *vocabulary = scan->scanner->vocabulary;
    return !count || vocabulary->encode(vocabulary, word, count, &scan->tokens);
}

static bool encode_added(sl_scan *scan, sl_char c) {
    if (c.code != SL_CHAR_STRIPPED)
        return sl_array_push(&scan->tokens, ((sl_token){~c.code, 0, c.start, c.end}));
    if (scan->tokens.count) scan->tokens.items[scan->tokens.count - 1].end = c.end;
    return true;
}

/* Leaves in `text` the unfinished word that starts at `first`, cut to what the vocabulary needs. */
static void hold_word(sl_scan *scan, sl_chars *text, size_t first) {
    size_t longest = scan->scanner->vocabulary->longest_word;
    if (text->count - first > longest) {
        text->items[first + longest].end = text->items[text->count - 1].end;
        text->count = first + longest + 1;
    }
    if (first) sl_chars_drop_front(text, first);
    scan->held = text->count;
}

bool sl_split_bert(sl_scan *scan, sl_chars *text, bool last) {
    size_t first = 0;
    for (size_t i = scan->held; i < text->count; i++) {
        sl_char c = text->items[i];
        if (c.code >= 'a' && c.code <= 'z') continue;
        bool ends = c.code < 0 || sl_char_is_space(c.code);
        if (!ends && !sl_char_is_punctuation(c.code)) continue;
        if (!encode_word(scan, text->items + first, i - first)) return false;
        if (c.code < 0 && !encode_added(scan, c)) return false;
        if (!ends && !encode_word(scan, &c, 1)) return false;
        first = i + 1;
    }
    if (!last) hold_word(scan, text, first);
    return !last || first == text->count ||
           encode_word(scan, text->items + first, text->count - first);
}
