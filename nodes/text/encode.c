/* From one text or a pair to the tokens that a model reads: truncation and the template. */
#include <string.h>

#include "engine/alloc.h"
#include "nodes/text/tokenizer.h"

/* Stops past `room`, since one token more shows that the text is too long. */
static bool scan_beyond(sl_scan *scan, size_t room) {
    while (!scan->finished && scan->tokens.count <= room)
        if (!sl_scan_advance(scan)) return false;
    return true;
}

static void keep_last(sl_tokens *tokens, size_t had, size_t count) {
    if (count < had) memmove(tokens->items, tokens->items + had - count, count * sizeof(sl_token));
    tokens->count = count;
}

/* Reads the whole text, and keeps more than `room` of its last tokens if it has that many. */
static bool scan_to_end(sl_scan *scan, size_t room, size_t *out_dropped) {
    while (!scan->finished) {
        if (!sl_scan_advance(scan)) return false;
        size_t count = scan->tokens.count;
        if (count / 2 <= room) continue;
        *out_dropped += count - (room + 1);
        keep_last(&scan->tokens, count, room + 1);
    }
    return true;
}

/* Finds which text has more tokens, the second if neither, by reading to the end of the shorter.
 * Tokens past `room` are only counted. */
static bool find_longer(sl_scan scans[2], size_t dropped[2], size_t room, int *out_longer) {
    for (;;) {
        int behind = dropped[0] + scans[0].tokens.count > dropped[1] + scans[1].tokens.count;
        sl_scan *scan = &scans[behind];
        *out_longer = !behind;
        if (scan->finished) return true;
        if (scan->tokens.count > room + 1) {
            dropped[behind] += scan->tokens.count - (room + 1);
            scan->tokens.count = room + 1;
        }
        if (!sl_scan_advance(scan)) return false;
    }
}

/* Cuts a pair that has more than `room` tokens down to that many. */
static bool cut_pair(sl_scan scans[2], size_t dropped[2], size_t room) {
    size_t half = room / 2;
    int longer = scans[0].tokens.count <= scans[1].tokens.count;
    size_t shorter_count = scans[!longer].tokens.count;
    /* Where both are cut, the longer gets an odd token. */
    if (shorter_count > half && room % 2 && !find_longer(scans, dropped, room, &longer))
        return false;
    scans[!longer].tokens.count = SL_MIN(shorter_count, half);
    scans[longer].tokens.count = room - SL_MIN(shorter_count, half);
    return true;
}

static void fill_slot(sl_encoder *encoder, sl_slot slot) {
    sl_tokens *out = &encoder->tokens;
    if (slot.id >= 0) {
        out->items[out->count++] = (sl_token){slot.id, slot.type};
        return;
    }
    const sl_scan *scan = &encoder->scans[slot.id == SL_SECOND_TEXT];
    SL_EACH (token, scan->tokens) {
        token->type = slot.type;
        out->items[out->count++] = *token;
    }
}

sl_code sl_encode(sl_encoder *encoder, const sl_tokenizer *tokenizer, sl_string text,
                  const sl_string *pair, size_t max_tokens, bool keep_ends, sl_status *st) {
    sl_scan *scans = encoder->scans;
    size_t room = max_tokens - sl_tokenizer_specials(tokenizer, pair), found = 0;
    size_t dropped[2] = {0}, had[2] = {0};
    for (int i = 0; i < (pair ? 2 : 1); i++) {
        sl_string source = i ? *pair : text;
        if (source.size >= UINT32_MAX)
            return sl_fail(st, SL_TOO_LARGE, "a text has %zu bytes; the limit is 4 GiB",
                           source.size);
        sl_scan_start(&scans[i], &tokenizer->scanner, source);
        if (!(keep_ends ? scan_to_end(&scans[i], room, &dropped[i]) : scan_beyond(&scans[i], room)))
            return sl_text_flow_failure(&scans[i].flow, st);
        found += had[i] = scans[i].tokens.count;
    }
    if (found > room) {
        encoder->truncated++;
        if (!pair)
            scans[0].tokens.count = room;
        else if (!cut_pair(scans, dropped, room))
            return sl_text_flow_failure(&scans[!scans[0].flow.scratch.refusal].flow, st);
        for (int i = 0; keep_ends && i < (pair ? 2 : 1); i++)
            keep_last(&scans[i].tokens, had[i], scans[i].tokens.count);
    }

    const sl_slots *slots = pair ? &tokenizer->template.pair : &tokenizer->template.single;
    if (!sl_array_reserve(&encoder->tokens, encoder->tokens.count + slots->count + found))
        return sl_no_memory(st);
    SL_EACH (slot, *slots) fill_slot(encoder, *slot);
    return SL_OK;
}

void sl_encoder_deinit(sl_encoder *encoder) {
    sl_free(encoder->tokens.items);
    sl_scan_deinit(&encoder->scans[0]);
    sl_scan_deinit(&encoder->scans[1]);
    *encoder = (sl_encoder){0};
}
