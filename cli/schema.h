/* The parts of the JSON Schema (draft 7) of pipeline files.
 *
 * Each function gives a new reference and takes over those that it is given. Without memory it
 * gives NULL, as it does when it is given NULL, so only the last result needs a check.
 *
 * The loader reads every scalar as text, and a variable may stand for any value. So each schema
 * also admits strings, under a `pattern`, which JSON Schema applies to strings alone. */
#pragma once

#include <jansson.h>

#include "engine/op.h"

#define SL_SCHEMA_VARIABLE "\\$\\{"

/* A table of fields ends with a zeroed entry. */
typedef struct {
    const char *key;
    json_t *schema;
    const char *summary; /* may be NULL */
    bool required;
} sl_schema_field;

#define SL_SCHEMA_RECORD(...) sl_schema_record((const sl_schema_field[]){__VA_ARGS__, {0}})

/* schema_values.c */
json_t *sl_schema_set(json_t *object, const char *key, json_t *value);
json_t *sl_schema_append(json_t *array, json_t *item);
json_t *sl_schema_either(json_t *first, json_t *second);
json_t *sl_schema_ref(const char *definition);
/* The definitions text, bool, real, integer, integers, literal, names, map and dtype. */
json_t *sl_schema_values(void);
json_t *sl_schema_range(int64_t least, int64_t most);
json_t *sl_schema_duration(void);
json_t *sl_schema_enum(json_t *values);
json_t *sl_schema_choice(const char *const choices[]); /* ends with NULL */
json_t *sl_schema_dtype(unsigned types);
json_t *sl_schema_list(json_t *item);
json_t *sl_schema_one_or_list(json_t *item);
json_t *sl_schema_map(json_t *value); /* of any keys */
/* A map that has only these keys, and those that are added later. */
json_t *sl_schema_record(const sl_schema_field fields[]);
json_t *sl_schema_add_field(json_t *record, sl_schema_field field);
/* Adds a condition, which a map that merges a variable's keys is spared. */
json_t *sl_schema_demand(json_t *schema, json_t *condition);
/* Adds a schema for the maps in which `key` is `name`. */
json_t *sl_schema_add_case(json_t *schema, const char *key, const char *name, json_t *then);

/* schema_tables.c: what the tables of operators, sources and sinks say. */
json_t *sl_schema_operator_name(void);
json_t *sl_schema_node(void); /* of any operator; it refers to the definition `constant` */
json_t *sl_schema_source(void);
json_t *sl_schema_sink(void);
