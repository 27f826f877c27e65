/* The schemas of nodes, sources and sinks, from the tables by which the loader reads them. */
#include <math.h>

#include "cli/ops.h"
#include "cli/schema.h"
#include "engine/units.h"
#include "io/endpoints/kind.h"

static json_t *attribute_type(const sl_attribute *attribute) {
    switch (attribute->kind) {
    case SL_ATTR_INTEGER: return sl_schema_ref("integer");
    case SL_ATTR_BOOL: return sl_schema_ref("bool");
    case SL_ATTR_REAL: return sl_schema_ref("real");
    case SL_ATTR_CHOICE: return sl_schema_choice(attribute->choices);
    case SL_ATTR_DTYPE: return sl_schema_ref("dtype");
    case SL_ATTR_TEXT:
    case SL_ATTR_PATH: return sl_schema_ref("text");
    case SL_ATTR_INTEGERS: return sl_schema_one_or_list(sl_schema_ref("integer"));
    case SL_ATTR_MAP: return sl_schema_ref("map");
    case SL_ATTR_TENSOR:
        return sl_schema_either(sl_schema_ref("literal"), sl_schema_ref("constant"));
    }
    return NULL;
}

static json_t *attribute_schema(const sl_attribute *attribute) {
    json_t *type = attribute_type(attribute);
    const sl_attr *preset = &attribute->preset;
    if (attribute->required) return type;
    switch (attribute->kind) {
    case SL_ATTR_INTEGER: return sl_schema_set(type, "default", json_integer(preset->integer));
    case SL_ATTR_BOOL: return sl_schema_set(type, "default", json_boolean(preset->integer));
    case SL_ATTR_REAL:
        return isfinite(preset->real) ? sl_schema_set(type, "default", json_real(preset->real))
                                      : type;
    case SL_ATTR_CHOICE:
        return sl_schema_set(type, "default", json_string(attribute->choices[preset->integer]));
    default: return type;
    }
}

static json_t *reference(void) {
    return json_pack("{s:[ssss]}", "type", "string", "number", "boolean", "null");
}

/* One value, a list in the ports' order, or a map by their names. Without ports, as for a model,
 * any names may be right. */
static json_t *operands(const sl_port *ports) {
    const int count = sl_port_count(ports);
    const bool many = count == 0 || (ports[count - 1].flags & SL_PORT_MANY);
    json_t *schema = count ? SL_SCHEMA_RECORD({0}) : sl_schema_map(reference());
    for (int i = 0; i < count; i++) {
        json_t *given = many && i == count - 1 ? sl_schema_one_or_list(reference()) : reference();
        schema = sl_schema_add_field(schema, (sl_schema_field){ports[i].name, given});
    }
    json_object_del(schema, "type");
    json_object_del(schema, "pattern");
    schema = sl_schema_set(schema, "items", reference());
    return many ? schema : sl_schema_set(schema, "maxItems", json_integer(count));
}

static json_t *shorthand(const sl_port *port) {
    const bool whole = port->types && !(port->types & ~(unsigned)SL_INTEGERS);
    return sl_schema_ref(whole ? "integers" : "literal");
}

static json_t *node_of(const sl_op *op) {
    sl_text ports = {"What it reads"};
    for (const sl_port *port = op->inputs; port->name; port++)
        sl_text_append(&ports, "%s %s", port == op->inputs ? ":" : ",", port->name);
    json_t *node = SL_SCHEMA_RECORD(
        {"op", json_object(), op->summary}, {"input", operands(op->inputs), ports.text},
        {"inputs", operands(op->inputs), ports.text}, {"group", json_object()});
    for (const sl_attribute *a = op->attributes; a && a->name; a++)
        node = sl_schema_add_field(
            node, (sl_schema_field){a->name, attribute_schema(a), a->summary, a->required});
    for (const sl_port *port = op->inputs; port->name; port++)
        if (port->flags & SL_PORT_PARAMETER)
            node = sl_schema_add_field(
                node, (sl_schema_field){port->name, shorthand(port), "A constant for this input."});
    return node;
}

json_t *sl_schema_operator_name(void) {
    json_t *names = json_array();
    const sl_op *op;
    for (size_t i = 0; (op = sl_cli_op_at(i)); i++)
        names = sl_schema_append(names, json_string(op->name));
    return sl_schema_enum(names);
}

json_t *sl_schema_node(void) {
    json_t *node =
        SL_SCHEMA_RECORD({"op", sl_schema_either(sl_schema_ref("operator"), sl_schema_ref("text")),
                          "The operator.", true},
                         {"group", sl_schema_ref("text"), "The group that it runs in."});
    node = sl_schema_set(node, "additionalProperties", json_true());
    node = sl_schema_demand(node, json_pack("{s:{s:[ss]}}", "not", "required", "input", "inputs"));
    const sl_op *op;
    for (size_t i = 0; (op = sl_cli_op_at(i)); i++)
        node = sl_schema_add_case(node, "op", op->name, node_of(op));
    return node;
}

static json_t *option_type(const sl_option *option) {
    switch (option->type) {
    case SL_OPTION_PATH:
    case SL_OPTION_TEXT:
    case SL_OPTION_INPUT: return sl_schema_ref("text");
    case SL_OPTION_INPUT_PATHS:
        return sl_schema_either(sl_schema_ref("text"), sl_schema_map(sl_schema_ref("text")));
    case SL_OPTION_COLUMNS:
        return sl_schema_either(sl_schema_ref("names"), sl_schema_map(sl_schema_ref("names")));
    case SL_OPTION_COUNT: return sl_schema_range(0, INT32_MAX);
    case SL_OPTION_DURATION: return sl_schema_duration();
    case SL_OPTION_FLAG: return sl_schema_ref("bool");
    case SL_OPTION_CHOICE: return sl_schema_choice(option->choices);
    case SL_OPTION_OUTPUTS:
    case SL_OPTION_SOURCES: return sl_schema_ref("names");
    }
    return NULL;
}

static json_t *endpoint(const sl_endpoint_kind *const kinds[]) {
    json_t *names = json_array();
    for (size_t i = 0; kinds[i]; i++) names = sl_schema_append(names, json_string(kinds[i]->name));
    json_t *any = SL_SCHEMA_RECORD({"kind", sl_schema_enum(names), .required = true});
    any = sl_schema_set(any, "additionalProperties", json_true());
    for (; *kinds; kinds++) {
        json_t *own = SL_SCHEMA_RECORD({"kind", json_object()});
        for (const sl_option *o = (*kinds)->options; o->key; o++)
            own = sl_schema_add_field(own,
                                      (sl_schema_field){o->key, option_type(o), NULL, o->required});
        any = sl_schema_add_case(any, "kind", (*kinds)->name, own);
    }
    return any;
}

json_t *sl_schema_source(void) { return endpoint(sl_source_kinds); }
json_t *sl_schema_sink(void) { return endpoint(sl_sink_kinds); }
