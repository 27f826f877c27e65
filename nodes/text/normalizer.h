/* The "normalizer" of tokenizer.json. */
#pragma once

#include <jansson.h>

#include "nodes/text/chars.h"

enum { SL_NORMALIZER_MAX_STEPS = 32 };

typedef struct {
    const struct sl_normal_step *steps[SL_NORMALIZER_MAX_STEPS];
    int step_count;
    int16_t ascii[128]; /* what all the steps make of each ASCII character; -1 for nothing */
} sl_normalizer;

/* With `lowercase`, text is put in lower case before the file's own steps. */
sl_code sl_normalizer_init(sl_normalizer *normalizer, const json_t *json, bool lowercase,
                           sl_status *st);

/* How many of these characters can be normalised before the rest of the text is known. */
size_t sl_normalizer_ready(const sl_chars *text);
/* Appends the normal form of `text` to `out`; added tokens pass unchanged. `work` is scratch that
 * the caller keeps and frees. False if memory ran out. */
bool sl_normalize(const sl_normalizer *normalizer, const sl_char text[], size_t count,
                  sl_chars work[2], sl_chars *out);
