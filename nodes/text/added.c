#include "nodes/text/added.h"

#include "engine/alloc.h"
#include "formats/json.h"

typedef struct {
    const sl_normalizer *normalizer;
    sl_chars given, normal, work[2];
} speller;

/* The characters to look for; NULL if memory ran out. */
static const sl_chars *spell(speller *s, const json_t *entry) {
    if (!sl_chars_set(&s->given, sl_json_text(entry, "content", ""))) return NULL;
    if (!s->normalizer) return &s->given;
    s->normal.count = 0;
    bool done = sl_normalize(s->normalizer, s->given.items, s->given.count, s->work, &s->normal);
    return done ? &s->normal : NULL;
}

static bool belongs(const speller *s, const json_t *entry) {
    bool normalized = sl_json_flag(entry, "normalized", !sl_json_flag(entry, "special", false));
    return normalized == (s->normalizer != NULL);
}

static sl_code add(sl_added_set *set, const json_t *entry, const sl_chars *spelling,
                   sl_status *st) {
    sl_added_token token = {
        .id = sl_json_index(json_object_get(entry, "id")),
        .single_word = sl_json_flag(entry, "single_word", false),
        .lstrip = sl_json_flag(entry, "lstrip", false),
        .rstrip = sl_json_flag(entry, "rstrip", false),
    };
    if (token.id < 0 || ~token.id == SL_CHAR_STRIPPED || !sl_json_text(entry, "content", NULL))
        return sl_fail(st, SL_INVALID_INPUT, "each added token needs an 'id' and a 'content'");
    if (!spelling->count) return SL_OK;
    sl_trie_put(&set->trie, spelling, (int32_t)set->tokens.count);
    set->longest = SL_MAX(set->longest, spelling->count);
    set->first[(uint8_t)spelling->items[0].code] = true;
    return sl_array_push(&set->tokens, token) ? SL_OK : sl_no_memory(st);
}

static sl_code add_all(sl_added_set *set, const json_t *list, speller *s, sl_status *st) {
    size_t chars = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const sl_chars *spelling = spell(s, json_array_get(list, i));
        if (!spelling) return sl_no_memory(st);
        chars += spelling->count;
    }
    if (!sl_trie_init(&set->trie, chars)) return sl_no_memory(st);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        if (!belongs(s, entry)) continue;
        const sl_chars *spelling = spell(s, entry);
        if (!spelling) return sl_no_memory(st);
        SL_TRY(add(set, entry, spelling, st));
    }
    return SL_OK;
}

sl_code sl_added_set_init(sl_added_set *set, const json_t *list, const sl_normalizer *normalizer,
                          sl_status *st) {
    *set = (sl_added_set){0};
    if (list && !json_is_null(list) && !json_is_array(list))
        return sl_fail(st, SL_INVALID_INPUT, "'added_tokens' must be a list");
    speller s = {normalizer};
    sl_code code = add_all(set, list, &s, st);
    sl_free(s.given.items);
    sl_free(s.normal.items);
    sl_free(s.work[0].items);
    sl_free(s.work[1].items);
    return code;
}

void sl_added_set_deinit(sl_added_set *set) {
    sl_free(set->tokens.items);
    sl_trie_deinit(&set->trie);
}

static inline void pass_on(sl_added_search *search, sl_char c, sl_chars *out) {
    search->previous = c.code;
    if (!sl_char_is_space(c.code)) {
        search->stripping = search->after_space = false;
    } else if (search->stripping) {
        c.code = SL_CHAR_STRIPPED;
    } else if (!search->after_space) {
        search->after_space = true;
        search->space_start = c.start;
    }
    out->items[out->count++] = c;
}

static void pass_token(sl_added_search *search, const sl_added_token *token, const sl_char *first,
                       const sl_char *last, sl_chars *out) {
    uint32_t start = token->lstrip && search->after_space ? search->space_start : first->start;
    out->items[out->count++] = (sl_char){~token->id, start, last->end};
    *search = (sl_added_search){.previous = last->code, .stripping = token->rstrip};
}

bool sl_added_find(const sl_added_set *set, sl_added_search *search, sl_chars *in, bool last,
                   sl_chars *out) {
    if (!sl_array_reserve(out, out->count + in->count)) return false;
    const sl_char *text = in->items;
    size_t at = 0, ready = last ? in->count : in->count - SL_MIN(in->count, set->longest);
    while (at < ready) {
        int32_t index = 0;
        size_t length = 0;
        if (set->first[(uint8_t)text[at].code])
            length = sl_trie_longest(&set->trie, SL_TRIE_ROOT, text + at, in->count - at, &index);
        size_t end = at + SL_MAX(length, 1);
        const sl_added_token *token = length ? &set->tokens.items[index] : NULL;
        if (token && token->single_word &&
            (sl_char_is_word(search->previous) ||
             (end < in->count && sl_char_is_word(text[end].code))))
            token = NULL;
        if (token)
            pass_token(search, token, &text[at], &text[end - 1], out);
        else
            for (; at < end; at++) pass_on(search, text[at], out);
        at = end;
    }
    sl_chars_drop_front(in, at);
    return true;
}
