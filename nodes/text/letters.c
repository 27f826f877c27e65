/* The normalizers that rewrite one character at a time. Those that follow each other are one step,
 * with a table for ASCII. */
#include <utf8proc.h>

#include "nodes/text/steps.h"

enum {
    MAX_RULES = 32,
    MAX_EXPANSION = 18, /* U+FDFA under NFKD */
    /* Marks are ordered and composed within this distance only, which keeps the time linear.
     * Unicode's stream-safe format allows 30 in a row. */
    MAX_MARKS = 32,
};

/* No rule turns an ASCII character into several, or out of ASCII. */
typedef struct {
    int (*replace)(int32_t code, int32_t out[MAX_EXPANSION]); /* returns how many it wrote */
    void (*rearrange)(sl_chars *text);                        /* optional; runs afterwards */
} rule;

typedef struct {
    sl_text_step base;
    const rule *rules[MAX_RULES];
    int count;
    int16_t ascii[128]; /* what all the rules make of each ASCII character; -1 for nothing */
} letters;

static int clean(int32_t code, int32_t out[]) {
    bool separates = code == '\t' || code == '\n' || code == '\r';
    if (!separates && (code == 0xFFFD || sl_char_is_control(code))) return 0;
    out[0] = sl_char_is_space(code) ? ' ' : code;
    return 1;
}

static int space_ideograph(int32_t code, int32_t out[]) {
    out[0] = out[1] = code;
    if (!sl_char_is_ideograph(code)) return 1;
    out[0] = out[2] = ' ';
    return 3;
}

static int drop_accent(int32_t code, int32_t out[]) {
    out[0] = code;
    return !sl_char_is_accent(code);
}

static int drop_mark(int32_t code, int32_t out[]) {
    out[0] = code;
    return !sl_char_is_mark(code);
}

static int lower(int32_t code, int32_t out[]) {
    /* The dotted capital I is the one letter whose lower case is two characters. */
    out[0] = utf8proc_tolower(code);
    out[1] = 0x307;
    return code == 0x130 ? 2 : 1;
}

static int clean_for_nmt(int32_t code, int32_t out[]) {
    bool blank = code == '\t' || code == '\n' || code == '\f' || code == '\r' || code == 0x1680 ||
                 (code >= 0x200B && code <= 0x200F) || code == 0x2028 || code == 0x2029 ||
                 code == 0x2581 || code == 0xFEFF || code == 0xFFFD;
    out[0] = blank ? ' ' : code;
    return blank || !((code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F);
}

static int decompose(int32_t code, int32_t out[], utf8proc_option_t options) {
    return (int)utf8proc_decompose_char(code, out, MAX_EXPANSION, options, NULL);
}

static int canonical(int32_t code, int32_t out[]) {
    return decompose(code, out, UTF8PROC_DECOMPOSE);
}

static int compatible(int32_t code, int32_t out[]) {
    return decompose(code, out, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
}

static int combining_class(int32_t code) {
    return code < 0x300 ? 0 : utf8proc_get_property(code)->combining_class;
}

/* Swaps c[at] with the mark before it. As in `tokenizers`, places in the source stay in order: a
 * mark that a decomposition added takes the place of whatever now precedes it. */
static void swap_marks(sl_char c[], size_t at) {
    int32_t first = c[at - 1].code, second = c[at].code;
    bool first_added = at > 1 && c[at - 1].start == c[at - 2].start;
    bool second_added = c[at].start == c[at - 1].start;
    if (first_added)
        c[at - 1] = c[at];
    else if (second_added && at > 1)
        c[at - 1] = c[at - 2];
    c[at - 1].code = second;
    c[at].code = first;
}

static void order_marks(sl_chars *text) {
    sl_char *c = text->items;
    for (size_t i = 1; i < text->count; i++) {
        int class = combining_class(c[i].code);
        size_t stop = class ? i - SL_MIN(i, MAX_MARKS) : i;
        for (size_t at = i; at > stop && combining_class(c[at - 1].code) > class; at--)
            swap_marks(c, at);
    }
}

static bool compose_pair(int32_t *base, int32_t next) {
    /* utf8proc would swallow U+11A7, which stands just before the Hangul final consonants. */
    if (*base < 0 || next < 0x300 || next == 0x11A7) return false;
    int32_t pair[] = {*base, next};
    if (utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) != 1) return false;
    *base = pair[0];
    return true;
}

static void compose(sl_chars *text) {
    order_marks(text);
    sl_char *base = NULL;
    size_t kept = 0;
    int blocking = -1; /* the class of the last mark left between the base and here */
    SL_EACH (c, *text) {
        int class = combining_class(c->code);
        if (base && class > blocking && compose_pair(&base->code, c->code)) continue;
        if (!class) base = &text->items[kept];
        blocking = class ? class : -1;
        text->items[kept++] = *c;
    }
    text->count = kept;
}

static const rule rules[] = {
    [SL_LETTERS_CLEAN] = {clean},
    [SL_LETTERS_SPACE_IDEOGRAPHS] = {space_ideograph},
    [SL_LETTERS_DROP_ACCENTS] = {drop_accent},
    [SL_LETTERS_DROP_MARKS] = {drop_mark},
    [SL_LETTERS_LOWER] = {lower},
    [SL_LETTERS_NMT] = {clean_for_nmt},
    [SL_LETTERS_NFD] = {canonical, order_marks},
    [SL_LETTERS_NFKD] = {compatible, order_marks},
    [SL_LETTERS_NFC] = {canonical, compose},
    [SL_LETTERS_NFKC] = {compatible, compose},
};

static bool apply(const rule *r, const sl_char text[], size_t count, sl_chars *out) {
    out->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!sl_array_reserve(out, out->count + MAX_EXPANSION)) return false;
        int32_t codes[MAX_EXPANSION];
        codes[0] = text[i].code;
        int made = text[i].code < 0 ? 1 : r->replace(text[i].code, codes);
        for (int k = 0; k < made; k++)
            out->items[out->count++] = (sl_char){codes[k], text[i].start, text[i].end};
    }
    if (r->rearrange) r->rearrange(out);
    return true;
}

static bool apply_all(const letters *l, const sl_char text[], size_t count, sl_chars work[2],
                      sl_chars *out) {
    for (int i = 0; i < l->count; i++) {
        if (!apply(l->rules[i], text, count, &work[i % 2])) return false;
        text = work[i % 2].items;
        count = work[i % 2].count;
    }
    return sl_chars_append(out, text, count);
}

static bool normalize(const letters *l, const sl_char text[], size_t count, sl_chars work[2],
                      sl_chars *out) {
    if (!sl_array_reserve(out, out->count + count)) return false;
    size_t made = out->count;
    for (size_t i = 0; i < count; i++) {
        sl_char c = text[i];
        if (c.code >= 0x80) return apply_all(l, text, count, work, out);
        if (c.code >= 0 && (c.code = l->ascii[c.code]) < 0) continue;
        out->items[made++] = c;
    }
    out->count = made;
    return true;
}

/* How many of these characters can be normalised before the rest of the text is known. */
static size_t count_ready(const sl_chars *text) {
    for (size_t held = 1; held <= text->count; held++)
        if (held > MAX_MARKS || sl_char_starts_afresh(text->items[text->count - held].code))
            return text->count - held;
    return 0;
}

static bool letters_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                        sl_text_scratch *scratch) {
    size_t count = last ? in->text.count : count_ready(&in->text);
    if (!normalize((const letters *)self, in->text.items, count, scratch->chars, out)) return false;
    sl_chars_drop_front(&in->text, count);
    return true;
}

static int16_t normalize_ascii(const letters *l, int32_t code) {
    for (int i = 0; i < l->count; i++) {
        int32_t codes[MAX_EXPANSION];
        if (!l->rules[i]->replace(code, codes)) return -1;
        code = codes[0];
    }
    return (int16_t)code;
}

sl_code sl_add_letter_rule(sl_text_chain *chain, sl_letter_rule which, sl_status *st) {
    sl_text_step *latest = chain->count ? chain->steps[chain->count - 1] : NULL;
    letters *l = latest && latest->run == letters_run
                     ? (letters *)latest
                     : sl_text_chain_add(chain, (sl_text_step){letters_run}, sizeof *l, st);
    if (!l) return st->code;
    if (l->count == MAX_RULES)
        return sl_fail(st, SL_TOO_LARGE, "the normalizer has more than %d steps", MAX_RULES);
    l->rules[l->count++] = &rules[which];
    for (int32_t code = 0; code < 128; code++) l->ascii[code] = normalize_ascii(l, code);
    return SL_OK;
}
