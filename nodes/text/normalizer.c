#include "nodes/text/normalizer.h"

#include <utf8proc.h>

#include "nodes/text/steps.h"

enum {
    MAX_EXPANSION = 18, /* U+FDFA under NFKD */
    /* Marks are ordered and composed within this distance only, which keeps the time linear.
     * Unicode's stream-safe format allows 30 in a row. */
    MAX_MARKS = 32,
};

/* No step turns an ASCII character into several, or out of ASCII. */
typedef struct sl_normal_step {
    int (*replace)(int32_t code, int32_t out[MAX_EXPANSION]); /* returns how many it wrote */
    void (*rearrange)(sl_chars *text);                        /* optional; runs afterwards */
} step;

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

static const step cleaning = {clean}, spacing = {space_ideograph}, no_accents = {drop_accent};
static const step no_marks = {drop_mark}, lower_case = {lower};
static const step nfd = {canonical, order_marks}, nfkd = {compatible, order_marks};
static const step nfc = {canonical, compose}, nfkc = {compatible, compose};

static bool apply(const step *s, const sl_char text[], size_t count, sl_chars *out) {
    out->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!sl_array_reserve(out, out->count + MAX_EXPANSION)) return false;
        int32_t codes[MAX_EXPANSION];
        codes[0] = text[i].code;
        int made = text[i].code < 0 ? 1 : s->replace(text[i].code, codes);
        for (int k = 0; k < made; k++)
            out->items[out->count++] = (sl_char){codes[k], text[i].start, text[i].end};
    }
    if (s->rearrange) s->rearrange(out);
    return true;
}

static bool apply_all(const sl_normalizer *normalizer, const sl_char text[], size_t count,
                      sl_chars work[2], sl_chars *out) {
    for (int i = 0; i < normalizer->step_count; i++) {
        if (!apply(normalizer->steps[i], text, count, &work[i % 2])) return false;
        text = work[i % 2].items;
        count = work[i % 2].count;
    }
    if (!sl_array_reserve(out, out->count + count)) return false;
    for (size_t i = 0; i < count; i++) out->items[out->count++] = text[i];
    return true;
}

bool sl_normalize(const sl_normalizer *normalizer, const sl_char text[], size_t count,
                  sl_chars work[2], sl_chars *out) {
    if (!sl_array_reserve(out, out->count + count)) return false;
    size_t made = out->count;
    for (size_t i = 0; i < count; i++) {
        sl_char c = text[i];
        if (c.code >= 0x80) return apply_all(normalizer, text, count, work, out);
        if (c.code >= 0 && (c.code = normalizer->ascii[c.code]) < 0) continue;
        out->items[made++] = c;
    }
    out->count = made;
    return true;
}

size_t sl_normalizer_ready(const sl_chars *text) {
    for (size_t held = 1; held <= text->count; held++)
        if (held > MAX_MARKS || sl_char_starts_afresh(text->items[text->count - held].code))
            return text->count - held;
    return 0;
}

static sl_code add(sl_normalizer *normalizer, const step *s, sl_status *st) {
    if (normalizer->step_count == SL_NORMALIZER_MAX_STEPS)
        return sl_fail(st, SL_TOO_LARGE, "the normalizer has more than %d steps",
                       SL_NORMALIZER_MAX_STEPS);
    normalizer->steps[normalizer->step_count++] = s;
    return SL_OK;
}

static sl_code read_bert(sl_normalizer *normalizer, const json_t *json, sl_status *st) {
    bool lowercase = sl_json_flag(json, "lowercase", true);
    if (sl_json_flag(json, "clean_text", true)) SL_TRY(add(normalizer, &cleaning, st));
    if (sl_json_flag(json, "handle_chinese_chars", true)) SL_TRY(add(normalizer, &spacing, st));
    if (sl_json_flag(json, "strip_accents", lowercase)) {
        SL_TRY(add(normalizer, &nfd, st));
        SL_TRY(add(normalizer, &no_accents, st));
    }
    return lowercase ? add(normalizer, &lower_case, st) : SL_OK;
}

static sl_code read_any(sl_normalizer *normalizer, const json_t *json, sl_status *st);

static sl_code read_sequence(sl_normalizer *normalizer, const json_t *json, sl_status *st) {
    const json_t *list = json_object_get(json, "normalizers");
    if (!json_is_array(list))
        return sl_fail(st, SL_INVALID_INPUT, "a Sequence needs a list of 'normalizers'");
    for (size_t i = 0; i < json_array_size(list); i++)
        SL_TRY(read_any(normalizer, json_array_get(list, i), st));
    return SL_OK;
}

static const struct {
    const char *type;
    const step *step; /* if the type is one step without settings */
    sl_code (*read)(sl_normalizer *normalizer, const json_t *json, sl_status *st);
} kinds[] = {
    {"BertNormalizer", .read = read_bert},
    {"Lowercase", &lower_case},
    {"NFC", &nfc},
    {"NFD", &nfd},
    {"NFKC", &nfkc},
    {"NFKD", &nfkd},
    {"Sequence", .read = read_sequence},
    {"StripAccents", &no_marks},
};

static sl_code read_any(sl_normalizer *normalizer, const json_t *json, sl_status *st) {
    const __typeof__(kinds[0]) *kind =
        sl_step_find(kinds, "normalizer", sl_json_text(json, "type", NULL), st);
    if (!kind) return SL_UNSUPPORTED;
    return kind->step ? add(normalizer, kind->step, st) : kind->read(normalizer, json, st);
}

static int16_t normalize_ascii(const sl_normalizer *normalizer, int32_t code) {
    for (int i = 0; i < normalizer->step_count; i++) {
        int32_t codes[MAX_EXPANSION];
        if (!normalizer->steps[i]->replace(code, codes)) return -1;
        code = codes[0];
    }
    return (int16_t)code;
}

sl_code sl_normalizer_init(sl_normalizer *normalizer, const json_t *json, bool lowercase,
                           sl_status *st) {
    normalizer->step_count = 0;
    if (lowercase) SL_TRY(add(normalizer, &lower_case, st));
    if (json && !json_is_null(json)) SL_TRY(read_any(normalizer, json, st));
    for (int32_t code = 0; code < 128; code++)
        normalizer->ascii[code] = normalize_ascii(normalizer, code);
    return SL_OK;
}
