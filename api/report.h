/* What `explain` says of a plan: one JSON document, and two ways to print it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "scheduler/scheduler.h"

/* The caller ends *out_report with json_decref. */
sl_code sl_report_create(const sl_plan *plan, const sl_scheduler_settings *settings,
                         json_t **out_report, sl_status *st);
void sl_report_write_text(const json_t *report, FILE *out);
void sl_report_write_dot(const json_t *report, FILE *out);

/* For the report's own files. Each builder gives NULL when memory runs out, and takes NULL. */
json_t *sl_report_append(json_t *list, json_t *item); /* takes both, and gives the list */
json_t *sl_report_name(const char *name);
/* Adds `fusions`, and `view` to each node; false if memory ran out. */
bool sl_report_add_fusions(json_t *report, const sl_plan *plan);

static inline const char *sl_report_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}
static inline long long sl_report_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}
