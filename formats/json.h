/* JSON files that describe a model. */
#pragma once

#include <jansson.h>

#include "engine/status.h"

/* Reads a file that holds one JSON object or list, with or without a byte-order mark. All numbers
 * are read as reals, since Python writes integers of any size. The caller ends *out_json with
 * json_decref. A missing file is SL_NOT_FOUND. The error names the file. */
sl_code sl_json_read(const char *path, json_t **out_json, sl_status *st);

/* Member `key` if it is text, else `otherwise`. Like the next, it accepts NULL for the object. */
const char *sl_json_text(const json_t *object, const char *key, const char *otherwise);
/* Member `key` if it is true or false, else `otherwise`. */
bool sl_json_flag(const json_t *object, const char *key, bool otherwise);
/* The value if it is a whole number from 0 to INT32_MAX, else -1. */
int32_t sl_json_index(const json_t *value);
