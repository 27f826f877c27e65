/* The kinds of value that the loader reads, as schemas. */
#include "cli/schema.h"

#define INTEGER "^\\s*[-+]?[0-9]+$"
#define REAL                                                                                       \
    "^\\s*[-+]?(([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?|0[xX].+|"                           \
    "\\.?[iI][nN][fF]([iI][nN][iI][tT][yY])?|\\.?[nN][aA][nN])$"
#define BOOL "^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE]|[yY][eE][sS]|[nN][oO]|[oO]([nN]|[fF][fF]))$"

json_t *sl_schema_set(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *sl_schema_append(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *sl_schema_either(json_t *first, json_t *second) {
    return json_pack("{s:[oo]}", "anyOf", first, second);
}

/* Inside allOf, since draft 7 ignores whatever stands beside a $ref. */
json_t *sl_schema_ref(const char *definition) {
    return json_pack("{s:[{s:s+}]}", "allOf", "$ref", "#/definitions/", definition);
}

static json_t *typed(const char *type, const char *spellings) {
    return json_pack("{s:[ss], s:s++}", "type", type, "string", "pattern", spellings,
                     *spellings ? "|" : "", SL_SCHEMA_VARIABLE);
}

json_t *sl_schema_range(int64_t least, int64_t most) {
    json_t *range = sl_schema_set(typed("integer", INTEGER), "minimum", json_integer(least));
    return sl_schema_set(range, "maximum", json_integer(most));
}

json_t *sl_schema_enum(json_t *values) {
    return sl_schema_either(
        json_pack("{s:o}", "enum", values),
        json_pack("{s:s, s:s}", "type", "string", "pattern", SL_SCHEMA_VARIABLE));
}

json_t *sl_schema_choice(const char *const choices[]) {
    json_t *values = json_array();
    for (; *choices; choices++) values = sl_schema_append(values, json_string(*choices));
    return sl_schema_enum(values);
}

json_t *sl_schema_dtype(unsigned types) {
    const char *names[SL_DTYPE_END] = {0}, **next = names;
    for (sl_dtype dtype = SL_NONE + 1; dtype < SL_DTYPE_END; dtype++)
        if (sl_dtype_in(dtype, types)) *next++ = sl_dtype_name(dtype);
    return sl_schema_choice(names);
}

json_t *sl_schema_list(json_t *item) { return sl_schema_set(typed("array", ""), "items", item); }

json_t *sl_schema_one_or_list(json_t *item) {
    return sl_schema_either(json_incref(item), sl_schema_list(item));
}

/* `<<` is left as a key where it merges a variable, whose keys only the loader can know. */
json_t *sl_schema_map(json_t *value) {
    return json_pack("{s:[sss], s:s, s:{s:b}, s:o}", "type", "object", "null", "string", "pattern",
                     SL_SCHEMA_VARIABLE, "patternProperties", "^<<$", true, "additionalProperties",
                     value);
}

static json_t *add_rule(json_t *schema, json_t *rule) {
    if (!json_object_get(schema, "allOf")) schema = sl_schema_set(schema, "allOf", json_array());
    json_t *rules = json_incref(json_object_get(schema, "allOf"));
    return sl_schema_set(schema, "allOf", sl_schema_append(rules, rule));
}

json_t *sl_schema_demand(json_t *schema, json_t *condition) {
    schema = sl_schema_set(schema, "type", json_pack("[ss]", "object", "string"));
    return add_rule(schema,
                    json_pack("{s:{s:[s]}, s:o}", "if", "required", "<<", "else", condition));
}

json_t *sl_schema_add_case(json_t *schema, const char *key, const char *name, json_t *then) {
    json_t *is_case = json_pack("{s:s, s:[s], s:{s:{s:s}}}", "type", "object", "required", key,
                                "properties", key, "const", name);
    return add_rule(schema, json_pack("{s:o, s:o}", "if", is_case, "then", then));
}

json_t *sl_schema_add_field(json_t *record, sl_schema_field field) {
    json_t *schema = field.schema, *properties = json_incref(json_object_get(record, "properties"));
    if (field.summary) schema = sl_schema_set(schema, "description", json_string(field.summary));
    record = sl_schema_set(record, "properties", sl_schema_set(properties, field.key, schema));
    if (!field.required) return record;
    return sl_schema_demand(record, json_pack("{s:[s]}", "required", field.key));
}

json_t *sl_schema_record(const sl_schema_field fields[]) {
    json_t *record = sl_schema_set(sl_schema_map(json_false()), "properties", json_object());
    for (; fields->key; fields++) record = sl_schema_add_field(record, *fields);
    return record;
}

json_t *sl_schema_values(void) {
    const sl_schema_field values[] = {
        {"text", json_pack("{s:[sss]}", "type", "string", "number", "boolean")},
        {"bool", typed("boolean", BOOL)},
        {"real", typed("number", REAL)},
        {"integer", typed("integer", INTEGER)},
        {"integers",
         sl_schema_either(sl_schema_ref("integer"), sl_schema_list(sl_schema_ref("integers")))},
        {"literal",
         sl_schema_either(sl_schema_ref("text"), sl_schema_list(sl_schema_ref("literal")))},
        {"names", sl_schema_one_or_list(sl_schema_ref("text"))},
        {"map", sl_schema_map(json_true())},
        {"dtype", sl_schema_dtype(SL_ANY_TYPE)},
    };
    json_t *definitions = json_object();
    for (size_t i = 0; i < SL_COUNT_OF(values); i++)
        definitions = sl_schema_set(definitions, values[i].key, values[i].schema);
    return definitions;
}
