/* Building JSON. Each function gives a new reference, or NULL without memory, and takes over the
 * references that it is given, which may be NULL. */
#pragma once

#include "io/stats/stats.h"

json_t *sl_with(json_t *object, const char *key, json_t *value);
json_t *sl_appended(json_t *array, json_t *value);
json_t *sl_mended(const char *text); /* as by sl_page_utf8; null for NULL */
json_t *sl_rounded(double number);   /* to three decimals; null for NaN */

/* An object with each pipeline's description under its name. */
json_t *sl_by_pipeline(const sl_stats *stats, const void *context,
                       json_t *(*describe)(const void *context, size_t pipeline));
