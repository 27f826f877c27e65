/* One line of JSON Lines, through jansson, with the text of each field as it was written. */
#pragma once

#include <jansson.h>

#include "engine/array.h"
#include "engine/dtype.h"

typedef struct {
    json_t *key;   /* NULL for the one field of a line that is no object */
    json_t *value; /* if one of its integers is past int64, they are all reals */
    sl_string text;
} sl_json_field;

typedef SL_ARRAY(sl_json_field) sl_json_line;

/* Replaces the fields by those of `text`, which they borrow. After a failure they are the ones
 * before the fault. */
sl_code sl_json_line_parse(sl_json_line *line, sl_string text, sl_status *st);
void sl_json_line_deinit(sl_json_line *line);
