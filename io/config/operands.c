#include <string.h>

#include "io/config/node.h"

/* What a node's entry gives for each operand, before it is read. */
typedef struct {
    const sl_port *ports;
    size_t port_count;
    bool many; /* the last port takes any number */
    const sl_yaml **given;
    size_t count;
} binding;

static bool bind(sl_loader *loader, binding *b, size_t count) {
    b->count = SL_MAX(count, b->port_count);
    b->given = sl_loader_alloc(loader, b->count, sizeof(void *));
    return b->given != NULL;
}

static bool bind_list(sl_loader *loader, binding *b, const sl_yaml *items, size_t count) {
    if (count > b->port_count && !b->many)
        return sl_loader_fail(loader, items[b->port_count].place,
                              "%zu inputs are given, but it takes at most %zu", count,
                              b->port_count);
    if (!bind(loader, b, count)) return false;
    for (size_t i = 0; i < count; i++) b->given[i] = &items[i];
    return true;
}

static bool bind_map(sl_loader *loader, binding *b, const sl_yaml *map, bool *sound) {
    const char **names = sl_loader_alloc(loader, b->port_count, sizeof *names);
    sl_yaml **values = sl_loader_alloc(loader, b->port_count, sizeof(void *));
    if (!names || !values) return false;
    for (size_t i = 0; i < b->port_count; i++) names[i] = b->ports[i].name;
    *sound &= sl_read_keys(loader, map, "port", names, b->port_count, values);

    const sl_yaml *rest = b->many ? values[b->port_count - 1] : NULL;
    size_t rest_count = rest && rest->kind == SL_YAML_LIST ? rest->count : 0;
    if (!bind(loader, b, rest_count ? b->port_count - 1 + rest_count : 0)) return false;
    for (size_t i = 0; i < b->port_count; i++) b->given[i] = values[i];
    for (size_t i = 0; i < rest_count; i++) b->given[b->port_count - 1 + i] = &rest->items[i];
    return true;
}

static bool bind_operands(sl_loader *loader, binding *b, const sl_yaml *operands, bool *sound) {
    if (!operands) return bind(loader, b, 0);
    switch (operands->kind) {
    case SL_YAML_BROKEN: return false;
    case SL_YAML_MAP: return bind_map(loader, b, operands, sound);
    case SL_YAML_LIST: return bind_list(loader, b, operands->items, operands->count);
    default: return bind_list(loader, b, operands, 1);
    }
}

/* The type that the port shares with others, else the one that the text suggests if the port takes
 * it, else the port's usual one. */
static sl_dtype shorthand_dtype(const binding *b, size_t index, const sl_yaml *value,
                                sl_value *const values[]) {
    const sl_port *port = &b->ports[index];
    for (size_t i = 0; i < b->port_count && (port->flags & SL_PORT_T); i++)
        if (values[i] && (b->ports[i].flags & SL_PORT_T)) return values[i]->tensor.dtype;
    sl_dtype spelt = sl_literal_dtype(value);
    if (spelt != SL_STRING && sl_dtype_in(spelt, port->types)) return spelt;
    if (sl_dtype_in(SL_I64, port->types)) return SL_I64;
    return port->types ? (sl_dtype)__builtin_ctz(port->types) : spelt;
}

static sl_value *read_shorthand(sl_loader *loader, const sl_node_draft *draft, const binding *b,
                                size_t index, sl_value *const values[]) {
    const sl_yaml *value = draft->shorthands[index];
    const char *port = b->ports[index].name;
    if (value->kind == SL_YAML_BROKEN) return NULL;
    if (b->given[index]) {
        sl_loader_report(loader, sl_yaml_key_place(value), "'%s' is also among the inputs", port);
        return NULL;
    }
    const char *name = sl_region_format(&loader->region, "%s/%s", draft->name, port);
    if (name) return sl_read_literal(loader, name, value, shorthand_dtype(b, index, value, values));
    sl_loader_no_memory(loader);
    return NULL;
}

static void report_missing(sl_loader *loader, const sl_node_draft *draft, const sl_port *port) {
    bool is_key = port->flags & SL_PORT_PARAMETER;
    sl_loader_report(loader, draft->place, "%s'%s' is missing", is_key ? "" : "the input ",
                     port->name);
}

sl_value **sl_read_operands(sl_loader *loader, const sl_node_draft *draft, const sl_port *ports,
                            int *out_count) {
    binding b = {ports, (size_t)sl_port_count(ports)};
    b.many = b.port_count > 0 && (ports[b.port_count - 1].flags & SL_PORT_MANY);
    bool sound = true;
    if (!bind_operands(loader, &b, draft->operands, &sound)) return NULL;
    sl_value **values = sl_loader_alloc(loader, b.count, sizeof(void *));
    if (!values) return NULL;

    for (size_t i = 0; i < b.count; i++) {
        const sl_port *port = &ports[SL_MIN(i, b.port_count - 1)];
        bool optional = port->flags & SL_PORT_OPTIONAL;
        if (b.given[i] && b.given[i]->kind == SL_YAML_NULL) b.given[i] = NULL;
        if (b.given[i] && optional && sl_loader_is_absent(loader, b.given[i])) b.given[i] = NULL;
        if (ports == draft->op->inputs && i < b.port_count && draft->shorthands[i])
            values[i] = read_shorthand(loader, draft, &b, i, values);
        else if (b.given[i])
            values[i] = sl_read_reference(loader, b.given[i], optional);
        else if (optional)
            continue;
        else
            report_missing(loader, draft, port);
        sound &= values[i] != NULL;
    }
    *out_count = (int)b.count;
    return sound ? values : NULL;
}

void sl_check_references(sl_loader *loader, const sl_yaml *operands) {
    if (!operands) return;
    if (operands->kind == SL_YAML_SCALAR) sl_read_reference(loader, operands, true);
    SL_EACH_ITEM(item, operands) sl_check_references(loader, item);
}
