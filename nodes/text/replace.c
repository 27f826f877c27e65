/* Replace: other text for each match of a pattern. */
#include "engine/alloc.h"
#include "nodes/text/steps.h"

typedef struct {
    sl_pattern_step base;
    sl_chars content;
} replacer;

static bool take(const sl_text_step *self, const sl_inlet *in, sl_stretch kind,
                 const sl_char chars[], size_t count, sl_chars *out) {
    if (kind == SL_STRETCH_GAP) return sl_chars_append(out, chars, count);
    /* As in `tokenizers`, the new text stands for the last character up to the match's end. */
    bool first = !count && in->before == SL_STRETCH_EDGE;
    sl_char place = first ? (sl_char){0, chars->start, chars->start} : (chars + count)[-1];
    SL_EACH (c, ((const replacer *)self)->content) {
        place.code = c->code;
        if (!sl_array_push(out, place)) return false;
    }
    return true;
}

static void replacer_deinit(sl_text_step *self) {
    sl_pattern_step_deinit(self);
    sl_free(((replacer *)self)->content.items);
}

sl_code sl_add_replace(sl_text_chain *chain, sl_pattern_text pattern, const char *content,
                       sl_status *st) {
    replacer *r = sl_pattern_step_add(chain, pattern, take, sizeof *r, st);
    if (!r) return st->code;
    r->base.base.deinit = replacer_deinit;
    return sl_chars_set(&r->content, content) ? SL_OK : sl_no_memory(st);
}
