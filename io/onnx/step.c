#include "io/onnx/step.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/utf8.h"
#include "formats/onnx/outline.h"

#define TYPE(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name
typedef Onnx__AttributeProto__AttributeType attribute_type;

static bool failed(const sl_onnx_step *step) { return step->st.code != SL_OK; }

static void *allocated(sl_onnx_step *step, void *block) {
    if (!block) sl_onnx_refuse(step, SL_NO_MEMORY, "out of memory");
    return block;
}

bool sl_onnx_expect(sl_onnx_step *step, int least, int most) {
    for (int i = 0; i < least; i++)
        if (!sl_onnx_operand(step, i))
            sl_onnx_refuse(step, SL_INVALID_INPUT, "input %d is missing", i);
    if (step->in_count > most)
        sl_onnx_refuse(step, SL_INVALID_INPUT, "has %d inputs; expected at most %d", step->in_count,
                       most);
    return !failed(step);
}

const Onnx__AttributeProto *sl_onnx_take(sl_onnx_step *step, const char *name) {
    for (int i = 0; !failed(step) && i < step->attribute_count; i++) {
        sl_onnx_attribute *attribute = &step->attributes[i];
        if (attribute->used || strcmp(attribute->name, name) != 0) continue;
        attribute->used = true;
        return attribute->value;
    }
    return NULL;
}

static const char *type_name(attribute_type type) {
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(
        &onnx__attribute_proto__attribute_type__descriptor, (int)type);
    return value ? value->name : "unknown";
}

static const Onnx__AttributeProto *take_typed(sl_onnx_step *step, const char *name,
                                              attribute_type type) {
    const Onnx__AttributeProto *given = sl_onnx_take(step, name);
    if (!given || given->type == type) return given;
    sl_onnx_refuse(step, SL_INVALID_INPUT, "attribute '%s' is of type %s; expected %s", name,
                   type_name(given->type), type_name(type));
    return NULL;
}

int64_t sl_onnx_take_integer(sl_onnx_step *step, const char *name, int64_t preset) {
    const Onnx__AttributeProto *given = take_typed(step, name, TYPE(INT));
    return given ? given->i : preset;
}

double sl_onnx_take_real(sl_onnx_step *step, const char *name, double preset) {
    const Onnx__AttributeProto *given = take_typed(step, name, TYPE(FLOAT));
    return given ? given->f : preset;
}

/* Describes the attribute's value as a tensor that borrows it. */
static bool as_tensor(Onnx__AttributeProto *a, int64_t *out_length, Onnx__TensorProto *t) {
    bool list = a->type == TYPE(FLOATS) || a->type == TYPE(INTS) || a->type == TYPE(STRINGS);
    if (a->type == TYPE(FLOAT) || a->type == TYPE(FLOATS)) {
        t->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
        t->float_data = list ? a->floats : &a->f;
        t->n_float_data = list ? a->n_floats : 1;
    } else if (a->type == TYPE(INT) || a->type == TYPE(INTS)) {
        t->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__INT64;
        t->int64_data = list ? a->ints : &a->i;
        t->n_int64_data = list ? a->n_ints : 1;
    } else if (a->type == TYPE(STRING) || a->type == TYPE(STRINGS)) {
        t->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__STRING;
        t->string_data = list ? a->strings : &a->s;
        t->n_string_data = list ? a->n_strings : 1;
    } else {
        if (a->t) *t = *a->t;
        return a->t && a->type == TYPE(TENSOR);
    }
    *out_length = (int64_t)(t->n_float_data + t->n_int64_data + t->n_string_data);
    t->dims = out_length;
    t->n_dims = list;
    return true;
}

sl_value *sl_onnx_constant(sl_onnx_step *step, const Onnx__AttributeProto *attribute) {
    if (failed(step)) return NULL;
    sl_onnx_builder *b = step->builder;
    sl_value *value = sl_map_get(&b->constants, attribute, sizeof *attribute);
    if (value) return value;
    Onnx__AttributeProto copy = *attribute;
    Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
    int64_t length;
    sl_tensor tensor;
    if (!as_tensor(&copy, &length, &proto))
        sl_onnx_refuse(step, SL_UNSUPPORTED, "is of type %s, which is not supported here",
                       type_name(attribute->type));
    if (failed(step) || sl_onnx_tensor_read(b->file, &proto, &tensor, &step->st) != SL_OK) {
        sl_context(&step->st, "attribute '%s'", sl_onnx_text(attribute->name));
        return NULL;
    }
    value = sl_graph_constant(b->graph, step->name, &tensor);
    sl_tensor_release(&tensor);
    bool kept = value && sl_map_put(&b->constants, attribute, sizeof *attribute, value);
    return allocated(step, kept ? value : NULL);
}

sl_value *sl_onnx_scalar(sl_onnx_step *step, sl_dtype dtype, double value) {
    if (failed(step)) return NULL;
    double room;
    sl_tensor tensor = sl_tensor_shaped(dtype, 0, (sl_dim[]){0});
    sl_store_real(dtype, &room, 0, value);
    sl_tensor_attach(&tensor, &room);
    return allocated(step, sl_graph_constant(step->builder->graph, step->name, &tensor));
}

sl_value *sl_onnx_integers(sl_onnx_step *step, const int64_t values[], int count) {
    if (failed(step)) return NULL;
    return allocated(step, sl_graph_integers(step->builder->graph, step->name, values, count));
}

/* ONNX lets nodes share a name, but plans and messages must tell them apart. */
static const char *unique_name(sl_onnx_step *step, const char *part) {
    sl_onnx_builder *b = step->builder;
    const char *base = part ? sl_region_format(&b->region, "%s/%s", step->name, part) : step->name;
    const char *name = base;
    while (name && sl_map_get(&b->names, name, strlen(name)))
        name = sl_region_format(&b->region, "%s#%zu", base, ++b->renamed + 1);
    return name && sl_map_put(&b->names, name, strlen(name), b) ? name : NULL;
}

static void set_attribute(sl_onnx_step *step, sl_node *node, const char *name, sl_attr value) {
    if (value.integers) {
        value.integers =
            allocated(step, sl_region_copy(&step->builder->graph->region, value.integers,
                                           (size_t)value.count * sizeof(int64_t)));
    }
    value.given = true;
    *sl_node_attr(node, name) = value;
}

static sl_node *create(sl_onnx_step *step, const char *part, const sl_op *op,
                       sl_value *const inputs[], int count, const sl_setting settings[]) {
    const char *name = failed(step) ? NULL : unique_name(step, part);
    sl_node *node = name ? sl_node_create(step->builder->graph, op, name, inputs, count) : NULL;
    if (!allocated(step, node)) return NULL;
    node->group = step->builder->site->group;
    node->place = step->builder->site->place;
    for (; settings && settings->name; settings++)
        set_attribute(step, node, settings->name, settings->value);
    return node;
}

static bool insert(sl_onnx_step *step, sl_node *node, int output_count) {
    sl_status st;
    if (failed(step)) return false;
    if (sl_graph_insert(step->builder->graph, node, NULL, output_count, &st) != SL_OK)
        step->st = st;
    return !failed(step);
}

sl_value *sl_onnx_emit(sl_onnx_step *step, const char *part, const sl_op *op,
                       sl_value *const inputs[], int count, const sl_setting settings[]) {
    sl_node *node = create(step, part, op, inputs, count, settings);
    return node && insert(step, node, 0) ? node->out[0] : NULL;
}

static const char *text_of(sl_onnx_step *step, const Onnx__AttributeProto *given) {
    int size = (int)given->s.len;
    if (size && (memchr(given->s.data, 0, given->s.len) || size > SL_ONNX_MAX_NAME_BYTES ||
                 !sl_utf8_valid(given->s.data, given->s.len))) {
        sl_onnx_refuse(step, SL_INVALID_INPUT, "expected UTF-8 text of at most %d bytes",
                       SL_ONNX_MAX_NAME_BYTES);
        return NULL;
    }
    return allocated(step, sl_region_format(&step->builder->graph->region, "%.*s", size,
                                            size ? (const char *)given->s.data : ""));
}

static int64_t choice_of(sl_onnx_step *step, const char *const choices[], const char *text) {
    for (int64_t i = 0; text && choices[i]; i++)
        if (strcmp(choices[i], text) == 0) return i;
    if (text) sl_onnx_refuse(step, SL_UNSUPPORTED, "'%s' is not supported", text);
    return 0;
}

static void map_attribute(sl_onnx_step *step, sl_node *node, const sl_attribute *declared) {
    static const attribute_type types[] = {
        [SL_ATTR_INTEGER] = TYPE(INT),   [SL_ATTR_BOOL] = TYPE(INT),
        [SL_ATTR_REAL] = TYPE(FLOAT),    [SL_ATTR_CHOICE] = TYPE(STRING),
        [SL_ATTR_DTYPE] = TYPE(INT),     [SL_ATTR_TEXT] = TYPE(STRING),
        [SL_ATTR_INTEGERS] = TYPE(INTS), [SL_ATTR_TENSOR] = TYPE(TENSOR),
    };
    if (declared->kind == SL_ATTR_PATH) return; /* a model must not choose files to open */
    const char *name = declared->onnx ? declared->onnx : declared->name;
    const Onnx__AttributeProto *given = take_typed(step, name, types[declared->kind]);
    if (!given) return;
    sl_attr value = {0};
    sl_dtype dtype = SL_NONE;
    const sl_value *constant;
    switch (declared->kind) {
    case SL_ATTR_INTEGER: value.integer = given->i; break;
    case SL_ATTR_BOOL: value.integer = given->i != 0; break;
    case SL_ATTR_REAL: value.real = given->f; break;
    case SL_ATTR_CHOICE:
        value.integer = choice_of(step, declared->choices, text_of(step, given));
        break;
    case SL_ATTR_DTYPE:
        if (sl_onnx_dtype(given->i, &dtype, &step->st) == SL_OK) value.integer = dtype;
        break;
    case SL_ATTR_INTEGERS:
        value = (sl_attr){.integers = given->ints, .count = (int)given->n_ints};
        break;
    case SL_ATTR_TENSOR:
        if (!(constant = sl_onnx_constant(step, given))) return;
        value.tensor = &constant->tensor;
        break;
    default: value.text = text_of(step, given); break;
    }
    if (failed(step))
        sl_context(&step->st, "attribute '%s'", name);
    else
        set_attribute(step, node, declared->name, value);
}

/* Older opsets give as attributes what newer ones give as operands. Returns the operands' count. */
static int map_parameters(sl_onnx_step *step, const sl_port ports[], sl_value *operands[]) {
    int count = step->in_count;
    for (int i = 0; ports[i].name; i++) {
        if (!(ports[i].flags & SL_PORT_PARAMETER)) continue;
        const char *name = ports[i].onnx ? ports[i].onnx : ports[i].name;
        const Onnx__AttributeProto *given = sl_onnx_take(step, name);
        if (!given) continue;
        if (operands[i])
            sl_onnx_refuse(step, SL_INVALID_INPUT, "'%s' is both an attribute and an input", name);
        operands[i] = sl_onnx_constant(step, given);
        count = SL_MAX(count, i + 1);
    }
    return count;
}

void sl_onnx_emit_as(sl_onnx_step *step, const sl_op *op, const sl_setting settings[]) {
    int room = SL_MAX(step->in_count, sl_port_count(op->inputs));
    sl_value **operands = allocated(step, sl_calloc((size_t)room + 1, sizeof(void *)));
    if (!operands) return;
    for (int i = 0; i < step->in_count; i++) operands[i] = step->in[i];
    int count = map_parameters(step, op->inputs, operands);
    sl_node *node = create(step, NULL, op, operands, count, settings);
    sl_free(operands);
    if (!node) return;
    for (int i = 0; i < sl_attribute_count(op->attributes); i++)
        map_attribute(step, node, &op->attributes[i]);
    if (!insert(step, node, step->out_count)) return;
    for (int i = 0; i < SL_MIN(step->out_count, node->out_count); i++) step->out[i] = node->out[i];
}
