/* Figures out of a report that may lack them, and as short text. NaN is one that is missing. */
#pragma once

#include <jansson.h>

#include "engine/units.h"

/* What lies under a path of keys, or NULL. */
json_t *sl_json_at(const json_t *json, const char *const keys[]);
#define SL_AT(json, ...) sl_json_at(json, (const char *const[]){__VA_ARGS__, NULL})

double sl_number(const json_t *json);
#define SL_NUMBER(json, ...) sl_number(SL_AT(json, __VA_ARGS__))
/* A column's sample, counted back from the latest. */
double sl_sample(const json_t *column, size_t age);

/* Each is a dash for a missing figure. */
sl_text sl_count_text(double count); /* 0.33, 12.5, 12,345 or 1.23 M */
sl_text sl_time_text(double us);
sl_text sl_percent_text(double share);
sl_text sl_bytes_text(double bytes);
