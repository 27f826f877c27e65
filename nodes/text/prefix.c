/* What Prepend, Metaspace and ByteLevel put before a text, and Metaspace in the place of spaces. */
#include "engine/alloc.h"
#include "nodes/text/steps.h"

typedef struct {
    sl_text_step base;
    sl_chars text;
    int32_t marker;
    bool only_first;
} prefixer;

static bool is_due(const prefixer *p, sl_char first) {
    return !(p->marker && first.code == p->marker) && !(p->only_first && first.start);
}

static bool prefix_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                       sl_text_scratch *scratch) {
    (void)last;
    const prefixer *p = (const prefixer *)self;
    for (size_t i = 0; i < in->text.count; i++) {
        sl_char c = in->text.items[i];
        if (!sl_array_reserve(out, out->count + p->text.count + 1)) return false;
        if (p->marker && c.code == ' ') c.code = p->marker;
        if (in->before == SL_STRETCH_EDGE && c.code >= 0 && is_due(p, c)) {
            SL_EACH (added, p->text)
                out->items[out->count++] = (sl_char){added->code, c.start, c.end};
            if (!sl_text_check_growth(scratch, out)) return false;
        }
        out->items[out->count++] = c;
        in->before = c.code < 0 ? SL_STRETCH_EDGE : SL_STRETCH_GAP;
    }
    in->text.count = 0;
    return true;
}

static void prefix_deinit(sl_text_step *self) { sl_free(((prefixer *)self)->text.items); }

sl_code sl_add_prefix(sl_text_chain *chain, sl_prefix prefix, sl_status *st) {
    prefixer *p =
        sl_text_chain_add(chain, (sl_text_step){prefix_run, prefix_deinit}, sizeof *p, st);
    if (!p) return st->code;
    p->marker = prefix.marker;
    p->only_first = prefix.only_first;
    return sl_chars_set(&p->text, prefix.text) ? SL_OK : sl_no_memory(st);
}
