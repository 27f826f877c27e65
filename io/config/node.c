#include "io/config/node.h"

#include <string.h>

#include "nodes/registry.h"

enum { OP, INPUT, INPUTS, GROUP, COMMON_COUNT };
static const char *const common_keys[COMMON_COUNT] = {"op", "input", "inputs", "group"};

bool sl_is_common_key(const char *key) {
    for (size_t i = 0; i < COMMON_COUNT; i++)
        if (strcmp(common_keys[i], key) == 0) return true;
    return false;
}

const sl_inliner *sl_find_inliner(const char *name) {
    for (const sl_inliner *inliner = sl_inliners; inliner->build; inliner++)
        if (strcmp(inliner->op.name, name) == 0) return inliner;
    return NULL;
}

static void report_unknown_op(sl_loader *loader, const sl_yaml *value) {
    const sl_op *op = sl_op_for_onnx(value->text);
    if (op) {
        sl_loader_report(loader, value->place, "unknown operator '%s'; did you mean '%s'?",
                         value->text, op->name);
        return;
    }
    sl_speller speller = {.word = value->text};
    for (size_t i = 0; sl_loader_spelling(loader) && (op = sl_op_at(i)); i++)
        if (!(op->flags & SL_OP_INTERNAL)) sl_speller_offer(&speller, op->name);
    for (const sl_inliner *inliner = sl_inliners; inliner->build; inliner++)
        sl_speller_offer(&speller, inliner->op.name);
    SL_EACH (known, loader->plugin_ops) sl_speller_offer(&speller, known->op->name);
    sl_loader_report(loader, value->place, "unknown operator '%s'%s", value->text, speller.hint);
}

static const sl_op *read_op(sl_loader *loader, const sl_yaml *entry) {
    const sl_yaml *value = sl_yaml_find(entry, common_keys[OP]);
    if (!sl_read_required(loader, entry, value, common_keys[OP]) || !sl_read_text(loader, value))
        return NULL;
    const sl_inliner *inliner = sl_find_inliner(value->text);
    const sl_op *op = inliner ? &inliner->op : sl_op_named(value->text);
    if (!op) op = sl_loader_plugin_op(loader, value->text);
    if (!op && !loader->ops_lost) report_unknown_op(loader, value);
    return op;
}

/* Without an operator, what the node reads and its group can still be checked. */
static void check_common_keys(sl_loader *loader, const sl_yaml *entry) {
    sl_check_references(loader, sl_yaml_find(entry, common_keys[INPUT]));
    sl_check_references(loader, sl_yaml_find(entry, common_keys[INPUTS]));
    const sl_yaml *group = sl_yaml_find(entry, common_keys[GROUP]);
    if (group) sl_read_group(loader, group);
}

static void read_common_keys(sl_loader *loader, sl_node_draft *draft, sl_yaml *const values[]) {
    draft->operands = values[INPUTS] ? values[INPUTS] : values[INPUT];
    if (values[INPUT] && values[INPUTS] && values[INPUT]->key && values[INPUTS]->key)
        draft->sound = sl_loader_fail(loader, sl_yaml_key_place(values[INPUT]),
                                      "give either 'input' or 'inputs'");
    if (values[GROUP]) draft->group = sl_read_group(loader, values[GROUP]);
    if (loader->inlined && loader->inlined->group) draft->group = loader->inlined->group;
}

/* A node's keys are the common ones, its operator's attributes, and then its parameters. */
static bool sort_keys(sl_loader *loader, sl_node_draft *draft) {
    const sl_op *op = draft->op;
    size_t attributes = (size_t)sl_attribute_count(op->attributes);
    size_t ports = (size_t)sl_port_count(op->inputs), most = COMMON_COUNT + attributes + ports;
    const char **keys = sl_loader_alloc(loader, most, sizeof *keys);
    sl_yaml **values = sl_loader_alloc(loader, most + ports, sizeof(void *));
    if (!keys || !values) return false;

    size_t count = 0;
    for (size_t i = 0; i < COMMON_COUNT; i++) keys[count++] = common_keys[i];
    for (size_t i = 0; i < attributes; i++) keys[count++] = op->attributes[i].name;
    for (size_t i = 0; i < ports; i++)
        if (op->inputs[i].flags & SL_PORT_PARAMETER) keys[count++] = op->inputs[i].name;
    draft->sound = sl_read_keys(loader, draft->definition->entry, "key", keys, count, values);

    read_common_keys(loader, draft, values);
    draft->attributes = values + COMMON_COUNT;
    draft->shorthands = values + most;
    for (size_t i = 0, next = attributes; i < ports; i++)
        if (op->inputs[i].flags & SL_PORT_PARAMETER)
            draft->shorthands[i] = draft->attributes[next++];
    return true;
}

static bool read_integers(sl_loader *loader, const sl_yaml *value, sl_attr *attr) {
    bool is_list = value->kind == SL_YAML_LIST;
    const sl_yaml *items = is_list ? value->items : value;
    size_t count = is_list ? value->count : 1;
    int64_t *integers = sl_region_alloc(&loader->graph->region, count + 1, sizeof *integers);
    if (!integers) return sl_loader_no_memory(loader);
    attr->integers = integers;
    attr->count = (int)count;
    for (size_t i = 0; i < count; i++)
        if (!sl_read_integer(loader, &items[i], INT64_MIN, INT64_MAX, &integers[i])) return false;
    return true;
}

static bool read_tensor(sl_loader *loader, const char *name, sl_yaml *value, sl_attr *attr) {
    const sl_value *constant = value->kind == SL_YAML_MAP
                                   ? sl_read_constant(loader, name, value)
                                   : sl_read_literal(loader, name, value, sl_literal_dtype(value));
    if (constant) attr->tensor = &constant->tensor;
    return constant != NULL;
}

static bool read_attribute(sl_loader *loader, const sl_attribute *attribute, sl_yaml *value,
                           sl_attr *attr) {
    bool flag = false, read = false;
    int choice = 0;
    sl_dtype dtype = SL_NONE;
    switch (attribute->kind) {
    case SL_ATTR_INTEGER:
        return sl_read_integer(loader, value, INT64_MIN, INT64_MAX, &attr->integer);
    case SL_ATTR_REAL: return sl_read_real(loader, value, &attr->real);
    case SL_ATTR_INTEGERS: return read_integers(loader, value, attr);
    case SL_ATTR_TENSOR: return read_tensor(loader, attribute->name, value, attr);
    case SL_ATTR_MAP: return sl_read_map(loader, value);
    case SL_ATTR_PATH: return (attr->text = sl_read_path(loader, value)) != NULL;
    case SL_ATTR_TEXT:
        if (!sl_read_text(loader, value)) return false;
        attr->text = sl_region_format(&loader->graph->region, "%s", value->text);
        return attr->text || sl_loader_no_memory(loader);
    case SL_ATTR_BOOL:
        read = sl_read_bool(loader, value, &flag);
        attr->integer = flag;
        break;
    case SL_ATTR_CHOICE:
        read = sl_read_choice(loader, value, attribute->choices, &choice);
        attr->integer = choice;
        break;
    case SL_ATTR_DTYPE:
        read = sl_read_dtype(loader, value, &dtype);
        attr->integer = dtype;
        break;
    }
    return read;
}

static bool read_attributes(sl_loader *loader, sl_node_draft *draft) {
    int count = sl_attribute_count(draft->op->attributes);
    draft->attr = sl_loader_alloc(loader, (size_t)count, sizeof *draft->attr);
    for (int i = 0; draft->attr && i < count; i++) {
        const sl_attribute *attribute = &draft->op->attributes[i];
        sl_yaml *value = draft->attributes[i];
        if (!value && !attribute->required) continue;
        sl_read_required(loader, draft->definition->entry, value, attribute->name);
        draft->attr[i].given = value && read_attribute(loader, attribute, value, &draft->attr[i]);
        draft->sound &= draft->attr[i].given;
    }
    return draft->attr != NULL;
}

static sl_node *insert(sl_loader *loader, const sl_node_draft *draft, sl_value *const operands[],
                       int count) {
    sl_node *node = sl_node_create(loader->graph, draft->op, draft->name, operands, count);
    if (!node) {
        sl_loader_no_memory(loader);
        return NULL;
    }
    node->group = draft->group;
    node->place = draft->place;
    for (int i = 0; i < sl_attribute_count(draft->op->attributes); i++)
        if (draft->attr[i].given) node->attr[i] = draft->attr[i];
    sl_status st;
    if (sl_graph_insert(loader->graph, node, NULL, 0, &st) == SL_OK) return node;
    sl_loader_report(loader, draft->place, "%s", st.text);
    return NULL;
}

static void build_operator(sl_loader *loader, sl_node_draft *draft) {
    int operand_count;
    sl_value **operands = sl_read_operands(loader, draft, draft->op->inputs, &operand_count);
    sl_node *node =
        operands && draft->sound ? insert(loader, draft, operands, operand_count) : NULL;

    const sl_port *ports = draft->op->outputs;
    int port_count = sl_port_count(ports), count = node ? node->out_count : port_count;
    bool numbered = ports[port_count - 1].flags & SL_PORT_MANY;
    bool labelled = sl_draft_has_labels(draft);
    if ((numbered && !node) ||
        !sl_loader_allot(loader, draft->definition, (size_t)count + labelled))
        return;
    for (int i = 0; i < count; i++) {
        if (node) draft->definition->outputs[i].value = node->out[i];
        if (!numbered) sl_loader_name_port(loader, draft->definition, (size_t)i, ports[i].name);
    }
    if (!labelled) return;
    if (node) draft->definition->outputs[count].value = sl_build_labels(loader, draft, node);
    sl_loader_name_port(loader, draft->definition, (size_t)count, "labels");
}

void sl_build_node(sl_loader *loader, sl_definition *node) {
    const sl_yaml *entry = node->entry;
    sl_loader_about(loader, node->kind, entry->key);
    if (!sl_read_map(loader, entry)) return;
    sl_node_draft draft = {node, sl_loader_qualify(loader, entry->key), sl_yaml_key_place(entry),
                           read_op(loader, entry)};
    if (!draft.op) {
        check_common_keys(loader, entry);
    } else if (sort_keys(loader, &draft) && read_attributes(loader, &draft)) {
        const sl_inliner *inliner = sl_find_inliner(draft.op->name);
        (inliner ? inliner->build : build_operator)(loader, &draft);
    }
}
