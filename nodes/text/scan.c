#include "nodes/text/scan.h"

#include "engine/alloc.h"
#include "nodes/text/steps.h"

enum { PIECE_CHARS = 256 };

void sl_scan_start(sl_scan *scan, const sl_scanner *scanner, sl_string text) {
    scan->scanner = scanner;
    scan->text = text;
    scan->at = scan->tokens.count = 0;
    scan->finished = false;
    sl_text_flow_start(&scan->flow, &scanner->chain);
}

static bool continues_char(const sl_scan *scan, uint32_t at) {
    return (scan->text.data[at] & 0xC0) == 0x80;
}

/* Takes a character of the source off the token's place for each blank at its ends. */
static void trim(const sl_scan *scan, sl_token *token, const sl_char chars[], size_t count) {
    size_t blanks[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (; blanks[side] < count; blanks[side]++) {
            int32_t code = chars[side ? count - 1 - blanks[side] : blanks[side]].code;
            if (code != SL_BYTE_LEVEL_SPACE && !sl_char_is_space(code)) break;
        }
    }
    bool first = token == scan->tokens.items || token->start == 0;
    if (first && blanks[0] == 1 && scan->scanner->trimming == SL_TRIM_BUT_FIRST) blanks[0] = 0;
    while (blanks[0] && token->start < token->end)
        blanks[0] -= ++token->start == token->end || !continues_char(scan, token->start);
    while (blanks[1] && token->start < token->end) blanks[1] -= !continues_char(scan, --token->end);
}

static bool encode_word(sl_scan *scan, const sl_char word[], size_t count) {
    const sl_vocabulary *vocabulary = scan->scanner->vocabulary;
    size_t first = scan->tokens.count;
    if (!sl_vocabulary_encode(vocabulary, word, count, &scan->tokens, &scan->flow.scratch))
        return false;
    for (size_t i = first; i < scan->tokens.count; i++) {
        sl_token *token = &scan->tokens.items[i];
        const sl_char *chars = word + token->start;
        size_t length = token->end - token->start;
        token->start = chars[0].start;
        token->end = chars[length - 1].end;
        if (scan->scanner->trimming) trim(scan, token, chars, length);
    }
    return true;
}

static bool encode_added(sl_scan *scan, sl_char c) {
    sl_tokens *tokens = &scan->tokens;
    if (c.code == SL_CHAR_STRIPPED) {
        if (tokens->count && !scan->scanner->trimming) tokens->items[tokens->count - 1].end = c.end;
        return true;
    }
    if (!sl_array_push(tokens, ((sl_token){~c.code, 0, c.start, c.end}))) return false;
    if (!scan->scanner->trimming) return true;
    sl_chars *spelling = &scan->flow.scratch.chars[0];
    spelling->count = 0;
    if (!sl_chars_decode(spelling, (sl_string){scan->text.data, c.end}, &(size_t){c.start},
                         SIZE_MAX))
        return false;
    trim(scan, &tokens->items[tokens->count - 1], spelling->items, spelling->count);
    return true;
}

/* Leaves the unfinished word that starts at `first`, cut to what the vocabulary needs. */
static void hold_word(sl_inlet *in, size_t first, size_t longest) {
    sl_chars *text = &in->text;
    if (longest && text->count - first > longest) {
        text->items[first + longest].end = text->items[text->count - 1].end;
        text->count = first + longest + 1;
    }
    sl_chars_drop_front(text, first);
    in->seen = text->count;
}

static bool encode_words(sl_scan *scan, sl_inlet *in) {
    const sl_char *text = in->text.items;
    size_t first = 0, count = in->text.count;
    for (size_t i = in->seen; i < count; i++) {
        if (text[i].code >= 0) continue;
        if (i > first && !encode_word(scan, text + first, i - first)) return false;
        if (text[i].code != SL_CHAR_BREAK && !encode_added(scan, text[i])) return false;
        first = i + 1;
    }
    if (scan->finished) return first == count || encode_word(scan, text + first, count - first);
    hold_word(in, first, scan->scanner->vocabulary->longest_word);
    return true;
}

/* A step may read again all that it held back, so a piece as long as that keeps the time linear. */
static bool plan_piece(sl_scan *scan, size_t *out_chars) {
    size_t longest = 0;
    for (int i = 0; i <= scan->scanner->chain.count; i++) {
        sl_chars *waiting = &scan->flow.inlets[i].text;
        if (waiting->count < SL_SCAN_MOST_WAITING)
            longest = SL_MAX(longest, waiting->count);
        else if (!sl_array_push(waiting, (sl_char){SL_CHAR_BREAK}))
            return false;
    }
    scan->most_waiting = SL_MAX(scan->most_waiting, longest);
    *out_chars = SL_MAX(PIECE_CHARS, SL_MIN(longest, SL_SCAN_MOST_WAITING - longest));
    return true;
}

bool sl_scan_advance(sl_scan *scan) {
    const sl_text_chain *chain = &scan->scanner->chain;
    sl_inlet *inlets = scan->flow.inlets;
    size_t chars;
    if (!plan_piece(scan, &chars) || !sl_chars_decode(&inlets->text, scan->text, &scan->at, chars))
        return false;
    scan->finished = scan->at == scan->text.size;
    return sl_text_flow_run(&scan->flow, chain, scan->finished) &&
           encode_words(scan, &inlets[chain->count]);
}

void sl_scan_deinit(sl_scan *scan) {
    sl_free(scan->tokens.items);
    sl_text_flow_deinit(&scan->flow);
}
