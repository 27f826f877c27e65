#include "nodes/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 32
#include <pcre2.h>

#include "engine/alloc.h"
#include "formats/json.h"

/* PCRE2 reports the longest lookbehind, to which one inside another may add. */
enum { SPARE_LOOKBACK = 16 };

sl_code sl_pattern_text_of(const json_t *step, sl_pattern_text *out_text, sl_status *st) {
    const json_t *pattern = json_object_get(step, "pattern");
    const char *literal = sl_json_text(pattern, "String", NULL);
    *out_text = (sl_pattern_text){sl_json_text(pattern, "Regex", literal), literal != NULL};
    if (out_text->text) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "a 'pattern' must hold a 'String' or a 'Regex'");
}

static void *allocate(size_t bytes, void *unused) {
    (void)unused;
    return sl_alloc(bytes);
}

static void release(void *block, void *unused) {
    (void)unused;
    sl_free(block);
}

static uint32_t *codes_of(const sl_char chars[], size_t count, sl_text_scratch *scratch) {
    uint32_t *codes = sl_text_scratch_take(scratch, count * sizeof *codes);
    for (size_t i = 0; codes && i < count; i++) codes[i] = (uint32_t)chars[i].code;
    return codes;
}

/* The characters between two edges, as far as they are known. */
typedef struct {
    const sl_pattern_step *step;
    sl_inlet *in;
    sl_chars *out;
    const sl_char *chars;
    size_t at, count; /* those before `at` have been passed on */
    bool whole;
} segment;

static bool pass(segment *s, sl_stretch kind, size_t end) {
    if (kind == SL_STRETCH_GAP && end <= s->at) return true;
    if (!s->step->take(&s->step->base, s->in, kind, s->chars + s->at, end - s->at, s->out))
        return false;
    s->in->before = kind;
    s->at = end;
    return true;
}

static int match(const segment *s, const uint32_t codes[], size_t from, pcre2_match_data *data) {
    uint32_t options = PCRE2_NO_UTF_CHECK | (s->whole ? 0 : PCRE2_PARTIAL_HARD);
    int result = pcre2_match(s->step->code, codes, s->count, from, options, data, NULL);
    if (result != PCRE2_ERROR_JIT_STACKLIMIT) return result;
    return pcre2_match(s->step->code, codes, s->count, from, options | PCRE2_NO_JIT, data, NULL);
}

/* Stops where a match may start that the next piece would complete. */
static bool search(segment *s, sl_text_scratch *scratch) {
    const uint32_t *codes = codes_of(s->chars, s->count, scratch);
    if (!codes) return false;
    const size_t *found = pcre2_get_ovector_pointer(scratch->match);
    for (size_t from = s->at; from <= s->count;) {
        int result = match(s, codes, from, scratch->match);
        if (result == PCRE2_ERROR_NOMATCH) break;
        if (result == PCRE2_ERROR_PARTIAL) return pass(s, SL_STRETCH_GAP, found[0]);
        if (result < 0) {
            if (result != PCRE2_ERROR_NOMEMORY)
                scratch->refusal = "the tokenizer's regular expression takes too long on this text";
            return false;
        }
        /* An empty match does not count where the last one ended. */
        if (found[1] == s->at && s->in->before == SL_STRETCH_MATCH) {
            from++;
            continue;
        }
        if (!pass(s, SL_STRETCH_GAP, found[0]) || !pass(s, SL_STRETCH_MATCH, found[1]) ||
            !sl_text_check_growth(scratch, s->out))
            return false;
        from = s->at;
    }
    return pass(s, SL_STRETCH_GAP, s->count);
}

static bool ready_match(sl_text_scratch *scratch) {
    if (scratch->match) return true;
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    scratch->match = memory ? pcre2_match_data_create(1, memory) : NULL;
    pcre2_general_context_free(memory);
    return scratch->match != NULL;
}

void sl_pattern_match_destroy(void *match) { pcre2_match_data_free(match); }

static bool pattern_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                        sl_text_scratch *scratch) {
    if (!ready_match(scratch)) return false;
    const sl_char *text = in->text.items;
    for (size_t first = 0, end = 0;; first = ++end) {
        while (end < in->text.count && text[end].code >= 0) end++;
        bool at_edge = end < in->text.count;
        segment s = {(const sl_pattern_step *)self,
                     in,
                     out,
                     text + first,
                     in->seen,
                     end - first,
                     at_edge || last};
        if (s.count && !search(&s, scratch)) return false;
        in->seen = at_edge ? 0 : SL_MIN(s.at, s.step->lookback);
        if (!at_edge) {
            sl_chars_drop_front(&in->text, first + s.at - in->seen);
            return true;
        }
        in->before = SL_STRETCH_EDGE;
        if (!sl_array_push(out, text[end])) return false;
    }
}

static sl_code refuse(int error, sl_status *st) {
    if (error == PCRE2_ERROR_HEAP_FAILED) return sl_no_memory(st);
    PCRE2_UCHAR wide[200] = {0};
    char message[SL_COUNT_OF(wide)];
    pcre2_get_error_message(error, wide, SL_COUNT_OF(wide));
    for (size_t i = 0; i < SL_COUNT_OF(wide); i++) message[i] = (char)wide[i];
    return sl_fail(st, SL_UNSUPPORTED, "%s", message);
}

static sl_code compile(sl_pattern_step *step, sl_pattern_text pattern, sl_text_scratch *scratch,
                       sl_status *st) {
    sl_chars *spelling = &scratch->chars[0];
    if (!pattern.literal)
        SL_TRY(sl_pattern_translate(pattern.text, spelling, st));
    else if (!sl_chars_set(spelling, pattern.text))
        return sl_no_memory(st);
    const uint32_t *codes = codes_of(spelling->items, spelling->count, scratch);
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int error = PCRE2_ERROR_HEAP_FAILED;
    if (codes && context) {
        uint32_t options = pattern.literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE;
        pcre2_set_newline(context, PCRE2_NEWLINE_LF);
        step->code = pcre2_compile(codes, spelling->count, options | PCRE2_UTF, &error,
                                   &(size_t){0}, context);
    }
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    return step->code ? SL_OK : refuse(error, st);
}

void *sl_pattern_step_add(sl_text_chain *chain, sl_pattern_text pattern, sl_stretch_taker *take,
                          size_t size, sl_status *st) {
    sl_pattern_step *step =
        sl_text_chain_add(chain, (sl_text_step){pattern_run, sl_pattern_step_deinit}, size, st);
    if (!step) return NULL;
    sl_text_scratch scratch = {0};
    sl_code code = compile(step, pattern, &scratch, st);
    sl_text_scratch_deinit(&scratch);
    if (code != SL_OK) {
        sl_context(st, "the pattern '%.120s'", pattern.text);
        return NULL;
    }
    /* Where this fails, PCRE2 interprets the pattern instead. */
    pcre2_jit_compile(step->code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    uint32_t lookbehind = 0;
    pcre2_pattern_info(step->code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
    step->lookback = lookbehind + SPARE_LOOKBACK;
    step->take = take;
    return step;
}

void sl_pattern_step_deinit(sl_text_step *self) {
    pcre2_code_free(((sl_pattern_step *)self)->code);
}
