/* Puts a break between words. The behavior says which word a delimiter belongs to, if any. */
#include "nodes/text/steps.h"

enum {
    SPACE = SL_STRETCH_MATCH + 1,
    KINDS
}; /* beside the stretches: white space that is dropped */

typedef struct {
    sl_pattern_step base; /* without a pattern, only its own base is used */
    sl_split split;
    bool breaks[KINDS][KINDS]; /* between a stretch and the next */
    bool keeps[KINDS];
    uint8_t ascii[128]; /* each character's kind */
} splitter;

static bool is_delimiter(const sl_split *split, int kind) {
    return (kind == SL_STRETCH_MATCH) != split->invert;
}

static bool breaks_between(const sl_split *split, int before, int kind) {
    if (before == SL_STRETCH_EDGE || before == SPACE || kind == SL_STRETCH_EDGE) return false;
    if (kind == SPACE) return true;
    if (before == SL_STRETCH_GAP && kind == SL_STRETCH_GAP) return false;
    bool was = is_delimiter(split, before), is = is_delimiter(split, kind);
    switch (split->behavior) {
    case SL_SPLIT_WITH_PREVIOUS: return was || !is;
    case SL_SPLIT_WITH_NEXT: return is || !was;
    case SL_SPLIT_CONTIGUOUS: return was != is;
    default: return true;
    }
}

static int kind_of(const sl_split *split, int32_t code) {
    if (code < 0) return SL_STRETCH_EDGE;
    if (split->drops_spaces && sl_char_is_space(code)) return SPACE;
    bool matches = split->is_delimiter ? split->is_delimiter(code) : code == split->delimiter;
    return matches ? SL_STRETCH_MATCH : SL_STRETCH_GAP;
}

static bool split_by_class(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                           sl_text_scratch *scratch) {
    (void)last, (void)scratch;
    const splitter *s = (const splitter *)self;
    if (!sl_array_reserve(out, out->count + 2 * in->text.count)) return false;
    sl_char *next = out->items + out->count;
    int before = (int)in->before;
    SL_EACH (c, in->text) {
        int kind = (uint32_t)c->code < 128 ? s->ascii[c->code] : kind_of(&s->split, c->code);
        /* Written in any case and kept if need be, since no branch would be predicted. */
        next->code = SL_CHAR_BREAK;
        next += s->breaks[before][kind];
        *next = *c;
        next += s->keeps[kind];
        before = kind;
    }
    in->before = before == SPACE ? SL_STRETCH_EDGE : (sl_stretch)before;
    out->count = (size_t)(next - out->items);
    in->text.count = 0;
    return true;
}

static bool take(const sl_text_step *self, const sl_inlet *in, sl_stretch kind,
                 const sl_char chars[], size_t count, sl_chars *out) {
    const splitter *s = (const splitter *)self;
    if (s->breaks[in->before][kind] && !sl_array_push(out, (sl_char){SL_CHAR_BREAK})) return false;
    return !s->keeps[kind] || sl_chars_append(out, chars, count);
}

sl_code sl_add_split(sl_text_chain *chain, sl_split split, sl_status *st) {
    splitter *s = split.pattern.text
                      ? sl_pattern_step_add(chain, split.pattern, take, sizeof *s, st)
                      : sl_text_chain_add(chain, (sl_text_step){split_by_class}, sizeof *s, st);
    if (!s) return st->code;
    s->split = split;
    s->split.pattern.text = NULL; /* it was borrowed */
    for (int kind = 0; kind < KINDS; kind++) {
        bool removed = split.behavior == SL_SPLIT_REMOVED && is_delimiter(&split, kind);
        s->keeps[kind] = kind == SL_STRETCH_EDGE || (kind != SPACE && !removed);
        for (int before = 0; before < KINDS; before++)
            s->breaks[before][kind] = breaks_between(&split, before, kind);
    }
    for (int32_t code = 0; code < 128; code++) s->ascii[code] = (uint8_t)kind_of(&split, code);
    return SL_OK;
}
