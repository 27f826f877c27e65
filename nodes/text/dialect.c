/* From Oniguruma's regular expressions to PCRE2's. Most are spelt alike; the rest would match other
 * text without any error. */
#include <ctype.h>
#include <string.h>

#include "nodes/text/pattern.h"

#define SPACE "\\p{Z}\\t-\\r\\x{85}"
#define WORD "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}"
#define AFTER_WORD(yes, no)                                                                        \
    "(?:(?<=[" WORD "])(?" yes "[" WORD "])|(?<![" WORD "])(?" no "[" WORD "]))"

static const struct {
    char letter;
    const char *outside, *inside; /* a class; NULL keeps the escape */
} escapes[] = {
    {'s', "[" SPACE "]", SPACE},       {'S', "[^" SPACE "]"},
    {'w', "[" WORD "]", WORD},         {'W', "[^" WORD "]"},
    {'b', AFTER_WORD("!", "=")},       {'B', AFTER_WORD("=", "!")},
    {'h', "[0-9A-Fa-f]", "0-9A-Fa-f"}, {'v', "\\x0B", "\\x0B"},
};

typedef struct {
    const char *at;
    int depth; /* of classes */
    sl_chars *out;
    sl_status *st;
} translation;

static sl_code put(translation *t, const char *text, size_t size) {
    bool done = sl_chars_decode(t->out, (sl_string){text, size}, &(size_t){0}, SIZE_MAX);
    return done ? SL_OK : sl_no_memory(t->st);
}

static sl_code copy(translation *t, size_t size) {
    t->at += size;
    return put(t, t->at - size, size);
}

static sl_code swap(translation *t, size_t size, const char *text) {
    t->at += size;
    return put(t, text, strlen(text));
}

static sl_code refuse(const translation *t, size_t size) {
    return sl_fail(t->st, SL_UNSUPPORTED, "'%.*s' is not supported there", (int)size, t->at);
}

static size_t braced_size(const char *text) {
    const char *end = *text == '{' ? strchr(text, '}') : NULL;
    return end ? (size_t)(end + 1 - text) : 0;
}

/* By a script's name alone, PCRE2 also means the signs that the script shares with others. */
static sl_code read_property(translation *t) {
    size_t size = braced_size(t->at + 2), opening = t->at[2] && t->at[3] == '^' ? 2 : 1;
    if (!size) return refuse(t, 2);
    SL_TRY(copy(t, 2 + opening));
    if (size - opening > strlen("Lu}")) SL_TRY(swap(t, 0, "sc:"));
    return copy(t, size - opening);
}

static sl_code read_escape(translation *t) {
    unsigned char letter = (unsigned char)t->at[1];
    if (!letter || letter >= 0x80) return copy(t, 1);
    if (letter == 'p' || letter == 'P') return read_property(t);
    if (letter == 'x') return copy(t, 2 + braced_size(t->at + 2));
    if (letter == 'u' && strspn(t->at + 2, "0123456789ABCDEFabcdef") >= 4) {
        SL_TRY(swap(t, 2, "\\x{"));
        SL_TRY(copy(t, 4));
        return swap(t, 0, "}");
    }
    for (size_t i = 0; i < SL_COUNT_OF(escapes); i++) {
        if (escapes[i].letter != (char)letter) continue;
        const char *text = t->depth ? escapes[i].inside : escapes[i].outside;
        return text ? swap(t, 2, text) : copy(t, 2);
    }
    return isalpha(letter) && !strchr("AzZdDtnrfae", letter) ? refuse(t, 2) : copy(t, 2);
}

/* A class inside another only adds its characters. */
static sl_code read_in_class(translation *t) {
    if (strncmp(t->at, "&&", 2) == 0 || strncmp(t->at, "[^", 2) == 0 ||
        strncmp(t->at, "[:", 2) == 0)
        return refuse(t, 2);
    t->depth += (*t->at == '[') - (*t->at == ']');
    return t->depth ? swap(t, 1, "") : copy(t, 1);
}

static sl_code read_count(translation *t) {
    size_t digits = strspn(t->at + 1, "0123456789,"), size = digits + 2;
    if (!digits || t->at[size - 1] != '}') return copy(t, 1);
    /* To Oniguruma these are two repeats, one of the other. */
    if (t->at[size] == '+' || (t->at[size] == '?' && !memchr(t->at, ',', size)))
        return refuse(t, size + 1);
    return swap(t, 1, t->at[1] == ',' ? "{0" : "{");
}

static sl_code read_next(translation *t) {
    size_t plain = 0;
    while ((unsigned char)t->at[plain] >= 0x80) plain++;
    if (plain) return copy(t, plain);
    if (*t->at == '\\') return read_escape(t);
    if (t->depth)
        return strchr("[]", *t->at) || strncmp(t->at, "&&", 2) == 0 ? read_in_class(t) : copy(t, 1);
    if (*t->at == '{') return read_count(t);
    if (*t->at == '[') {
        t->depth = 1;
        size_t opening = t->at[1] == '^' ? 2 : 1;
        return copy(t, opening + (t->at[opening] == ']'));
    }
    /* Of the flags, only i means the same. */
    size_t flags = strncmp(t->at, "(?", 2) == 0 ? strspn(t->at + 2, "imsxDSPW-") : 0;
    return flags && strspn(t->at + 2, "i-") < flags ? refuse(t, 2 + flags) : copy(t, 1);
}

sl_code sl_pattern_translate(const char *pattern, sl_chars *out, sl_status *st) {
    translation t = {pattern, 0, out, st};
    while (*t.at) SL_TRY(read_next(&t));
    return SL_OK;
}
