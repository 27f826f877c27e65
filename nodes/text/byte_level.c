/* Spells a text's UTF-8 in 256 printable characters. A byte that prints in Latin-1 is itself, and
 * the others are numbered from U+0100 on. */
#include <utf8proc.h>

#include "nodes/text/steps.h"

typedef struct {
    sl_text_step base;
    uint16_t codes[256];
} speller;

static bool bytes_run(const sl_text_step *self, sl_inlet *in, bool last, sl_chars *out,
                      sl_text_scratch *scratch) {
    (void)last, (void)scratch;
    const uint16_t *codes = ((const speller *)self)->codes;
    SL_EACH (c, in->text) {
        uint8_t bytes[4] = {(uint8_t)c->code};
        if (!sl_array_reserve(out, out->count + sizeof bytes)) return false;
        utf8proc_ssize_t size = c->code < 0x80 ? 1 : utf8proc_encode_char(c->code, bytes);
        for (utf8proc_ssize_t i = 0; i < size; i++)
            out->items[out->count++] =
                (sl_char){c->code < 0 ? c->code : codes[bytes[i]], c->start, c->end};
    }
    in->text.count = 0;
    return true;
}

sl_code sl_add_byte_level(sl_text_chain *chain, sl_status *st) {
    speller *s = sl_text_chain_add(chain, (sl_text_step){bytes_run}, sizeof *s, st);
    if (!s) return st->code;
    for (int byte = 0, other = 0x100; byte < 256; byte++) {
        bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        s->codes[byte] = (uint16_t)(prints ? byte : other++);
    }
    return SL_OK;
}
