/* The "post_processor" of tokenizer.json: the special tokens around a text or a pair. */
#pragma once

#include <jansson.h>

#include "engine/array.h"
#include "engine/status.h"

enum { SL_FIRST_TEXT = -1, SL_SECOND_TEXT = -2 };

typedef struct {
    int32_t id; /* a token, or the place of a text; each text has exactly one */
    int32_t type;
    char spelling[32]; /* of a token, as far as it fits */
} sl_slot;

typedef SL_ARRAY(sl_slot) sl_slots;

/* Whether a token's place leaves out the white space at its ends. */
typedef enum { SL_TRIM_NOTHING, SL_TRIM, SL_TRIM_BUT_FIRST /* space of the text */ } sl_trimming;

typedef struct {
    sl_slots single, pair;
    sl_trimming trimming;
} sl_template;

/* Call sl_template_deinit after a failure too. */
sl_code sl_template_init(sl_template *template, const json_t *json, sl_status *st);
void sl_template_deinit(sl_template *template);
