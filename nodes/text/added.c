/* The "added_tokens" of tokenizer.json: strings such as [SEP] that are one token wherever they
 * stand in a text. Each becomes one character, with the code ~id. */
#include "engine/alloc.h"
#include "nodes/text/steps.h"
#include "nodes/text/trie.h"

typedef struct {
    int32_t id;
    bool single_word;    /* not inside a word */
    bool lstrip, rstrip; /* takes the white space on that side with it */
} added_token;

typedef struct {
    sl_text_step base;
    SL_ARRAY(added_token) tokens;
    sl_trie trie;    /* its values index `tokens` */
    size_t longest;  /* in characters */
    bool lstrips;    /* some token does */
    bool first[256]; /* by the low byte of a token's first character */
} added_set;

/* The inlet's `before` is SL_STRETCH_MATCH while white space belongs to the last token. */
typedef struct {
    sl_inlet *in;
    sl_chars *out;
    size_t spaces; /* at the end of `out`, which no token took */
} search;

static inline void pass_on(search *s, sl_char c) {
    if (!sl_char_is_space(c.code)) {
        s->in->before = SL_STRETCH_GAP;
        s->spaces = 0;
    } else if (s->in->before == SL_STRETCH_MATCH) {
        c.code = SL_CHAR_STRIPPED;
    } else {
        s->spaces++;
    }
    s->out->items[s->out->count++] = c;
}

static void pass_token(search *s, const added_token *token, uint32_t start, uint32_t end) {
    if (token->lstrip && s->spaces) {
        s->out->count -= s->spaces;
        start = s->out->items[s->out->count].start;
    }
    s->out->items[s->out->count++] = (sl_char){~token->id, start, end};
    s->in->before = token->rstrip ? SL_STRETCH_MATCH : SL_STRETCH_GAP;
    s->spaces = 0;
}

static bool is_in_word(const sl_inlet *in, size_t at, size_t end) {
    return sl_char_is_word(at ? in->text.items[at - 1].code : in->previous) ||
           (end < in->text.count && sl_char_is_word(in->text.items[end].code));
}

static bool added_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                      sl_text_scratch *scratch) {
    (void)scratch;
    const added_set *set = (const added_set *)self;
    const sl_char *text = in->text.items;
    size_t at = 0, count = in->text.count;
    if (!sl_array_reserve(out, out->count + count)) return false;
    search s = {in, out};
    for (size_t ready = last ? count : count - SL_MIN(count, set->longest); at < ready;) {
        int32_t index = 0;
        size_t length = 0;
        if (set->first[(uint8_t)text[at].code])
            length = sl_trie_longest(&set->trie, SL_TRIE_ROOT, text + at, count - at, &index);
        size_t end = at + SL_MAX(length, 1);
        const added_token *token = length ? &set->tokens.items[index] : NULL;
        if (token && !(token->single_word && is_in_word(in, at, end)))
            pass_token(&s, token, text[at].start, text[end - 1].end);
        else
            for (; at < end; at++) pass_on(&s, text[at]);
        at = end;
    }
    if (set->lstrips && !last) { /* a token in the next piece may take them */
        at -= s.spaces;
        out->count -= s.spaces;
    }
    if (at) in->previous = text[at - 1].code;
    sl_chars_drop_front(&in->text, at);
    return true;
}

static void added_deinit(sl_text_step *self) {
    sl_free(((added_set *)self)->tokens.items);
    sl_trie_deinit(&((added_set *)self)->trie);
}

typedef struct {
    const json_t *list;
    bool normalized;
    sl_text_chain normalizer; /* borrows its steps */
    sl_text_flow flow;
} speller;

static bool belongs(const speller *s, const json_t *entry) {
    return s->normalized ==
           sl_json_flag(entry, "normalized", !sl_json_flag(entry, "special", false));
}

/* The characters to look for, until the next call; NULL on failure. */
static const sl_chars *spell(speller *s, const json_t *entry) {
    sl_text_flow_start(&s->flow, &s->normalizer);
    bool done = sl_chars_set(&s->flow.inlets[0].text, sl_json_text(entry, "content", "")) &&
                sl_text_flow_run(&s->flow, &s->normalizer, true);
    return done ? &s->flow.inlets[s->normalizer.count].text : NULL;
}

static sl_code add(added_set *set, const json_t *entry, const sl_chars *spelling, sl_status *st) {
    if (!spelling->count) return SL_OK;
    added_token token = {
        .id = sl_json_index(json_object_get(entry, "id")),
        .single_word = sl_json_flag(entry, "single_word", false),
        .lstrip = sl_json_flag(entry, "lstrip", false),
        .rstrip = sl_json_flag(entry, "rstrip", false),
    };
    sl_trie_put(&set->trie, spelling, (int32_t)set->tokens.count);
    set->longest = SL_MAX(set->longest, spelling->count);
    set->lstrips |= token.lstrip;
    set->first[(uint8_t)spelling->items[0].code] = true;
    return sl_array_push(&set->tokens, token) ? SL_OK : sl_no_memory(st);
}

static sl_code count_chars(speller *s, size_t *out_chars, sl_status *st) {
    *out_chars = 0;
    for (size_t i = 0; i < json_array_size(s->list); i++) {
        const json_t *entry = json_array_get(s->list, i);
        int32_t id = sl_json_index(json_object_get(entry, "id"));
        if (id < 0 || ~id <= SL_CHAR_BREAK || !sl_json_text(entry, "content", NULL))
            return sl_fail(st, SL_INVALID_INPUT, "each added token needs an 'id' and a 'content'");
        if (!belongs(s, entry)) continue;
        const sl_chars *spelling = spell(s, entry);
        if (!spelling) return sl_text_flow_failure(&s->flow, st);
        *out_chars += spelling->count;
    }
    return SL_OK;
}

static sl_code add_all(sl_text_chain *chain, speller *s, sl_status *st) {
    size_t chars;
    SL_TRY(count_chars(s, &chars, st));
    if (!chars) return SL_OK;
    added_set *set =
        sl_text_chain_add(chain, (sl_text_step){added_run, added_deinit}, sizeof *set, st);
    if (!set) return st->code;
    if (!sl_trie_init(&set->trie, chars)) return sl_no_memory(st);
    for (size_t i = 0; i < json_array_size(s->list); i++) {
        const json_t *entry = json_array_get(s->list, i);
        if (!belongs(s, entry)) continue;
        const sl_chars *spelling = spell(s, entry);
        if (!spelling) return sl_text_flow_failure(&s->flow, st);
        SL_TRY(add(set, entry, spelling, st));
    }
    return SL_OK;
}

sl_code sl_add_added_tokens(sl_text_chain *chain, const json_t *list, bool normalized, int first,
                            sl_status *st) {
    if (list && !json_is_null(list) && !json_is_array(list))
        return sl_fail(st, SL_INVALID_INPUT, "'added_tokens' must be a list");
    speller s = {list, normalized};
    for (int i = first; normalized && i < chain->count; i++)
        s.normalizer.steps[s.normalizer.count++] = chain->steps[i];
    sl_code code = add_all(chain, &s, st);
    sl_text_flow_deinit(&s.flow);
    return code;
}
