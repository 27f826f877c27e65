/* WordLevel: each word is one entry, or unknown. */
#include "nodes/text/vocabulary.h"

static bool wordlevel_encode(const sl_vocabulary *self, const sl_char word[], size_t count,
                             sl_tokens *out, sl_text_scratch *scratch) {
    int32_t id = sl_vocabulary_id(self, word, count);
    return (id >= 0 || sl_vocabulary_has_unknown(self, scratch)) &&
           sl_array_push(out, ((sl_token){id >= 0 ? id : self->unknown_id, 0, 0, (uint32_t)count}));
}

sl_code sl_wordlevel_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st) {
    SL_TRY(sl_vocabulary_create(json, sizeof(sl_vocabulary), NULL, out_vocabulary, st));
    (*out_vocabulary)->encode = wordlevel_encode;
    return SL_OK;
}
