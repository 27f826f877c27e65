/* The Precompiled normalizer. Its map is a 32-bit count of bytes, that many bytes of a double-array
 * trie over UTF-8, and the replacements, each of which ends with a NUL. */
#include <string.h>
#include <utf8proc.h>

#include "engine/alloc.h"
#include "nodes/text/steps.h"

/* `tokenizers` looks up a shorter grapheme whole, and a longer one by its characters. */
enum { LONG_GRAPHEME_BYTES = 6 };

typedef struct {
    sl_text_step base;
    uint8_t *map; /* with a NUL after it */
    const uint8_t *units;
    const char *replacements;
    size_t unit_count, replacement_bytes;
    const char *ascii[128]; /* each one's replacement, or NULL */
} charsmap;

static uint32_t little_endian(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

/* Past the end is a unit that no byte leads to, and whose value names no replacement. */
static uint32_t unit_at(const charsmap *m, uint32_t index) {
    return index < m->unit_count ? little_endian(m->units + 4 * (size_t)index) : UINT32_MAX;
}

static uint32_t unit_offset(uint32_t unit) { return unit >> 10 << (unit & 0x200 ? 8 : 0); }

/* The replacement for the shortest key that these bytes start with, or NULL. */
static const char *look_up(const charsmap *m, const uint8_t bytes[], size_t size) {
    uint32_t at = unit_offset(unit_at(m, 0));
    for (size_t i = 0; i < size && bytes[i]; i++) {
        uint32_t unit = unit_at(m, at ^= bytes[i]);
        if ((unit & 0x800000FF) != bytes[i]) return NULL;
        at ^= unit_offset(unit);
        if (!(unit & 0x100)) continue;
        uint32_t value = unit_at(m, at) & INT32_MAX;
        return value < m->replacement_bytes ? m->replacements + value : NULL;
    }
    return NULL;
}

static const char *replacement_of(const charsmap *m, const sl_char chars[], size_t count) {
    uint8_t bytes[LONG_GRAPHEME_BYTES + 4];
    size_t size = 0;
    for (size_t i = 0; i < count && size < LONG_GRAPHEME_BYTES; i++) {
        bytes[size] = (uint8_t)chars[i].code;
        size +=
            chars[i].code < 0x80 ? 1 : (size_t)utf8proc_encode_char(chars[i].code, bytes + size);
    }
    return size < LONG_GRAPHEME_BYTES ? look_up(m, bytes, size) : NULL;
}

/* New characters take the places of the old ones in turn, and any more that of the last. */
static bool replace(const char *text, const sl_char old[], size_t count, sl_chars *out) {
    size_t first = out->count;
    if (!sl_chars_decode(out, (sl_string){text, strlen(text)}, &(size_t){0}, SIZE_MAX))
        return false;
    for (size_t i = first; i < out->count; i++) {
        const sl_char *place = &old[SL_MIN(i - first, count - 1)];
        out->items[i] = (sl_char){out->items[i].code, place->start, place->end};
    }
    return true;
}

static bool map_grapheme(const charsmap *m, const sl_char chars[], size_t count, sl_chars *out,
                         sl_text_scratch *scratch) {
    const char *whole = count > 1 ? replacement_of(m, chars, count) : NULL;
    if (whole) return replace(whole, chars, count, out) && sl_text_check_growth(scratch, out);
    for (const sl_char *c = chars; c < chars + count; c++) {
        const char *text = c->code < 0     ? NULL
                           : c->code < 128 ? m->ascii[c->code]
                                           : replacement_of(m, c, 1);
        if (!(text ? replace(text, c, 1, out) : sl_array_push(out, *c))) return false;
        if (text && !sl_text_check_growth(scratch, out)) return false;
    }
    return true;
}

static size_t grapheme_end(const sl_chars *text, size_t at) {
    int32_t state = 0;
    while (++at < text->count) {
        int32_t before = text->items[at - 1].code, code = text->items[at].code;
        if (before < 0 || code < 0 || (before < 0x80 && code < 0x80 && before != '\r') ||
            utf8proc_grapheme_break_stateful(before, code, &state))
            break;
    }
    return at;
}

/* The first character that is left of a text also stands for those that the map removed before it,
 * so that Metaspace sees it as first. Until then, the inlet's `before` is a match. */
static void mark_start(sl_inlet *in, const sl_char *source, sl_char *made) {
    if (source->start == 0) in->before = SL_STRETCH_MATCH;
    if (!made) return;
    if (in->before == SL_STRETCH_MATCH && made->code >= 0) made->start = 0;
    in->before = SL_STRETCH_GAP;
}

static bool charsmap_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                         sl_text_scratch *scratch) {
    size_t at = 0;
    while (at < in->text.count) {
        size_t end = grapheme_end(&in->text, at), first = out->count;
        if (end == in->text.count && !last) break;
        const sl_char *source = &in->text.items[at];
        if (!map_grapheme((const charsmap *)self, source, end - at, out, scratch)) return false;
        if (in->before != SL_STRETCH_GAP)
            mark_start(in, source, out->count > first ? &out->items[first] : NULL);
        at = end;
    }
    sl_chars_drop_front(&in->text, at);
    return true;
}

static void charsmap_deinit(sl_text_step *self) { sl_free(((charsmap *)self)->map); }

/* The number of bytes, or 0 if the text is not base64. */
static size_t from_base64(const char *text, uint8_t out[]) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = 0;
    for (uint32_t bits = 0, held = 0; *text && *text != '='; text++) {
        const char *digit = strchr(digits, *text);
        if (!digit) return 0;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if ((held += 6) >= 8) out[size++] = (uint8_t)(bits >> (held -= 8));
    }
    return size;
}

sl_code sl_add_charsmap(sl_text_chain *chain, const char *base64, sl_status *st) {
    charsmap *m =
        sl_text_chain_add(chain, (sl_text_step){charsmap_run, charsmap_deinit}, sizeof *m, st);
    if (!m) return st->code;
    if (!(m->map = sl_calloc(strlen(base64) + 1, 1))) return sl_no_memory(st);
    size_t size = from_base64(base64, m->map);
    if (size < 4 || little_endian(m->map) > size - 4)
        return sl_fail(st, SL_INVALID_INPUT, "the precompiled_charsmap is damaged");
    m->units = m->map + 4;
    m->unit_count = little_endian(m->map) / 4;
    m->replacements = (const char *)m->units + 4 * m->unit_count;
    m->replacement_bytes = size - 4 - 4 * m->unit_count;
    for (uint8_t byte = 0; byte < 128; byte++) m->ascii[byte] = look_up(m, &byte, 1);
    return SL_OK;
}
