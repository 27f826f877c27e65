#include "devices/openvino/draft.h"

#include <string.h>

#include "engine/alloc.h"
#include "formats/onnx/onnx.pb-c.h"

enum { IR_VERSION = 9, OPSET = 20, MOST_ATTRIBUTES = 3, LEAST_BY_ADDRESS = 4096 };

/* ONNX Runtime's name for external data that lies in memory, with the address as its offset. */
#define IN_MEMORY "*/_ORT_MEM_ADDR_/*"

static const int onnx_types[SL_DTYPE_END] = {
    [SL_F32] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
    [SL_F16] = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT16,
    [SL_I8] = ONNX__TENSOR_PROTO__DATA_TYPE__INT8,
    [SL_I16] = ONNX__TENSOR_PROTO__DATA_TYPE__INT16,
    [SL_I32] = ONNX__TENSOR_PROTO__DATA_TYPE__INT32,
    [SL_I64] = ONNX__TENSOR_PROTO__DATA_TYPE__INT64,
    [SL_U8] = ONNX__TENSOR_PROTO__DATA_TYPE__UINT8,
    [SL_BOOL] = ONNX__TENSOR_PROTO__DATA_TYPE__BOOL,
};

/* What makes a wire: one of the three, or for a node's later outputs none. */
typedef struct sl_draft_entry {
    char *name;
    Onnx__ValueInfoProto *input;
    Onnx__TensorProto *constant;
    Onnx__NodeProto *node;
    const sl_wire *reads;
    int read_count, tag;
    bool varies; /* it depends on an input */
    bool needed;
} entry;

void sl_draft_deinit(sl_draft *g) {
    sl_free(g->entries.items);
    sl_free(g->outputs.items);
    sl_region_deinit(&g->region);
}

static void *kept(sl_draft *g, void *memory) {
    g->failed |= !memory;
    return g->failed ? NULL : memory;
}

void *sl_draft_alloc(sl_draft *g, size_t count, size_t size) {
    return kept(g, sl_region_alloc(&g->region, SL_MAX(count, 1), size));
}

static void *copy(sl_draft *g, const void *data, size_t bytes) {
    void *room = sl_draft_alloc(g, bytes, 1);
    return room && bytes ? memcpy(room, data, bytes) : room;
}

/* A message as its initialiser leaves it, or NULL. */
#define MESSAGE(g, type, init) ((type *)copy(g, &(type)init, sizeof(type)))

static entry *entry_of(const sl_draft *g, sl_wire wire) { return g->entries.items[wire - 1]; }

static sl_wire add(sl_draft *g, entry fields) {
    fields.name = kept(g, sl_region_format(&g->region, "v%zu", g->entries.count + 1));
    fields.varies = fields.input != NULL;
    for (int i = 0; !g->failed && fields.reads && i < fields.read_count; i++)
        fields.varies |= entry_of(g, fields.reads[i])->varies;
    entry *added = copy(g, &fields, sizeof fields);
    g->failed |= !added || !sl_array_push(&g->entries, added);
    return g->failed ? 0 : (sl_wire)g->entries.count;
}

static Onnx__TensorShapeProto *shape_message(sl_draft *g, int rank, const int64_t shape[]) {
    Onnx__TensorShapeProto *message =
        MESSAGE(g, Onnx__TensorShapeProto, ONNX__TENSOR_SHAPE_PROTO__INIT);
    Onnx__TensorShapeProto__Dimension **dims = sl_draft_alloc(g, (size_t)rank, sizeof(void *));
    if (!message || !dims) return NULL;
    for (int a = 0; a < rank; a++) {
        dims[a] = MESSAGE(g, Onnx__TensorShapeProto__Dimension,
                          ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT);
        if (!dims[a] || shape[a] < 0) continue;
        dims[a]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        dims[a]->dim_value = shape[a];
    }
    message->dim = dims;
    message->n_dim = (size_t)rank;
    return message;
}

sl_wire sl_draft_input(sl_draft *g, sl_dtype dtype, int rank, const int64_t shape[], int tag) {
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    tensor.has_elem_type = true;
    tensor.elem_type = onnx_types[dtype];
    tensor.shape = shape_message(g, rank, shape);
    Onnx__TypeProto type = ONNX__TYPE_PROTO__INIT;
    type.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type.tensor_type = copy(g, &tensor, sizeof tensor);
    Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
    info.type = copy(g, &type, sizeof type);
    return add(g, (entry){.input = copy(g, &info, sizeof info), .tag = tag});
}

void sl_draft_output(sl_draft *g, sl_wire wire) {
    const sl_wire own = SL_NODE(g, "Identity", wire); /* one wire may be several outputs */
    g->failed |= !sl_array_push(&g->outputs, own);
}

static Onnx__StringStringEntryProto *pair(sl_draft *g, const char *key, char *value) {
    Onnx__StringStringEntryProto message = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    message.key = (char *)key;
    message.value = kept(g, value);
    return copy(g, &message, sizeof message);
}

static void name_by_address(sl_draft *g, Onnx__TensorProto *message, void *data, size_t bytes) {
    Onnx__StringStringEntryProto *fields[] = {
        pair(g, "location", IN_MEMORY),
        pair(g, "offset", sl_region_format(&g->region, "%zu", (size_t)data)),
        pair(g, "length", sl_region_format(&g->region, "%zu", bytes)),
    };
    message->external_data = copy(g, fields, sizeof fields);
    message->n_external_data = SL_COUNT_OF(fields);
    message->has_data_location = true;
    message->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

sl_wire sl_draft_constant(sl_draft *g, const sl_tensor *tensor, bool lasting) {
    const size_t bytes = (size_t)sl_tensor_bytes(tensor);
    Onnx__TensorProto message = ONNX__TENSOR_PROTO__INIT;
    message.has_data_type = true;
    message.data_type = onnx_types[tensor->dtype];
    message.n_dims = (size_t)tensor->rank;
    message.dims = copy(g, tensor->shape, message.n_dims * sizeof(int64_t));
    message.has_raw_data = !(lasting && g->by_address && bytes >= LEAST_BY_ADDRESS);
    if (message.has_raw_data)
        message.raw_data = (ProtobufCBinaryData){bytes, tensor->data};
    else
        name_by_address(g, &message, tensor->data, bytes);
    g->constant_bytes += (int64_t)bytes;
    return add(g, (entry){.constant = copy(g, &message, sizeof message)});
}

static sl_wire copied_constant(sl_draft *g, sl_tensor tensor, const void *data) {
    tensor.data = copy(g, data, (size_t)sl_tensor_bytes(&tensor));
    return sl_draft_constant(g, &tensor, false);
}

sl_wire sl_draft_real(sl_draft *g, double value) {
    return copied_constant(g, (sl_tensor){.dtype = SL_F32}, &(float){(float)value});
}

sl_wire sl_draft_integer(sl_draft *g, int64_t value) {
    return copied_constant(g, (sl_tensor){.dtype = SL_I32}, &(uint32_t){(uint32_t)value});
}

sl_wire sl_draft_list(sl_draft *g, const int64_t values[], int count) {
    return copied_constant(g, (sl_tensor){.dtype = SL_I64, .rank = 1, .shape = {count}}, values);
}

bool sl_draft_is_number(const sl_draft *g, sl_wire wire) {
    const Onnx__TensorProto *constant = g->failed ? NULL : entry_of(g, wire)->constant;
    return constant && sl_dim_product(NULL, constant->dims, (int)constant->n_dims) == 1;
}

sl_wire sl_draft_node(sl_draft *g, const char *op, const sl_wire in[], int in_count,
                      int out_count) {
    Onnx__NodeProto *node = MESSAGE(g, Onnx__NodeProto, ONNX__NODE_PROTO__INIT);
    char **names = sl_draft_alloc(g, (size_t)in_count + (size_t)out_count, sizeof(char *));
    Onnx__AttributeProto **attributes = sl_draft_alloc(g, MOST_ATTRIBUTES, sizeof(void *));
    const sl_wire *reads = copy(g, in, (size_t)in_count * sizeof *in);
    const sl_wire first = add(g, (entry){.node = node, .reads = reads, .read_count = in_count});
    for (int i = 1; i < out_count; i++)
        add(g, (entry){.reads = copy(g, &first, sizeof first), .read_count = 1});
    if (g->failed || !node || !names) return 0;
    for (int i = 0; i < in_count; i++) names[i] = entry_of(g, in[i])->name;
    for (int i = 0; i < out_count; i++) names[in_count + i] = entry_of(g, first + i)->name;
    node->op_type = (char *)op;
    node->input = names;
    node->n_input = (size_t)in_count;
    node->output = names + in_count;
    node->n_output = (size_t)out_count;
    node->attribute = attributes;
    return first;
}

static sl_wire with(sl_draft *g, sl_wire wire, const char *name, Onnx__AttributeProto *attribute) {
    attribute->name = (char *)name;
    attribute->has_type = true;
    Onnx__AttributeProto *lasting = copy(g, attribute, sizeof *attribute);
    if (!lasting) return 0;
    Onnx__NodeProto *node = entry_of(g, wire)->node;
    node->attribute[node->n_attribute++] = lasting;
    return wire;
}

sl_wire sl_draft_with(sl_draft *g, sl_wire wire, const char *name, int64_t value) {
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    attribute.has_i = true;
    attribute.i = value;
    return with(g, wire, name, &attribute);
}

sl_wire sl_draft_with_list(sl_draft *g, sl_wire wire, const char *name, const int64_t values[],
                           int count) {
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
    attribute.n_ints = (size_t)count;
    attribute.ints = copy(g, values, (size_t)count * sizeof *values);
    return with(g, wire, name, &attribute);
}

sl_wire sl_draft_with_text(sl_draft *g, sl_wire wire, const char *name, const char *text) {
    Onnx__AttributeProto attribute = ONNX__ATTRIBUTE_PROTO__INIT;
    attribute.type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
    attribute.has_s = true;
    attribute.s = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    return with(g, wire, name, &attribute);
}

sl_wire sl_draft_cast(sl_draft *g, sl_wire x, sl_dtype to) {
    return sl_draft_with(g, SL_NODE(g, "Cast", x), "to", onnx_types[to]);
}

/* OpenVINO does not fold these, and with several streams what it makes of constants alone may be
 * read before it has been computed. */
sl_wire sl_draft_bitwise(sl_draft *g, const char *op, sl_wire a, sl_wire b) {
    if (g->failed || entry_of(g, a)->varies || entry_of(g, b)->varies) return SL_NODE(g, op, a, b);
    if (!g->zero) g->zero = sl_draft_input(g, SL_I32, 0, NULL, SL_DRAFT_ZERO);
    return SL_NODE(g, op, SL_NODE(g, "BitwiseXor", a, g->zero), b);
}

static void mark_needed(sl_draft *g) {
    SL_EACH (output, g->outputs) entry_of(g, *output)->needed = true;
    for (sl_wire wire = (sl_wire)g->entries.count; wire > 0; wire--) {
        const entry *e = entry_of(g, wire);
        for (int i = 0; e->needed && i < e->read_count; i++)
            entry_of(g, e->reads[i])->needed = true;
    }
}

static void list_entry(sl_draft *g, Onnx__GraphProto *graph, entry *e, sl_tags *inputs) {
    if (e->node) graph->node[graph->n_node++] = e->node;
    if (e->constant) (graph->initializer[graph->n_initializer++] = e->constant)->name = e->name;
    if (e->input) (graph->input[graph->n_input++] = e->input)->name = e->name;
    g->failed |= e->input && !sl_array_push(inputs, e->tag);
}

static bool fill_graph(sl_draft *g, Onnx__GraphProto *graph, sl_tags *inputs) {
    graph->name = "stage";
    graph->node = sl_draft_alloc(g, g->entries.count, sizeof(void *));
    graph->initializer = sl_draft_alloc(g, g->entries.count, sizeof(void *));
    graph->input = sl_draft_alloc(g, g->entries.count, sizeof(void *));
    graph->output = sl_draft_alloc(g, g->outputs.count, sizeof(void *));
    if (!graph->node || !graph->initializer || !graph->input || !graph->output) return false;
    mark_needed(g);
    SL_EACH (e, g->entries) {
        if ((*e)->needed) list_entry(g, graph, *e, inputs);
    }
    SL_EACH (output, g->outputs) {
        Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
        info.name = entry_of(g, *output)->name;
        graph->output[graph->n_output++] = copy(g, &info, sizeof info);
    }
    return !g->failed;
}

sl_code sl_draft_pack(sl_draft *g, sl_string *out_bytes, sl_tags *out_inputs, sl_status *st) {
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    if (!fill_graph(g, &graph, out_inputs)) return sl_no_memory(st);
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.n_opset_import = 1;
    model.opset_import = (Onnx__OperatorSetIdProto *[]){&opset};
    model.graph = &graph;
    const size_t size = onnx__model_proto__get_packed_size(&model);
    if (size > INT32_MAX)
        return sl_fail(st, SL_TOO_LARGE,
                       "its weights take %s, and this OpenVINO reads at most 2GiB from memory",
                       sl_size_text((int64_t)size).text);
    uint8_t *bytes = sl_alloc(size);
    if (!bytes) return sl_no_memory(st);
    *out_bytes = (sl_string){(char *)bytes, onnx__model_proto__pack(&model, bytes)};
    return SL_OK;
}
