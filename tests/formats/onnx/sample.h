/* A small model on disk: y = Gemm(x, w, b), with x of [batch, 2], a raw w and a listed b. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/onnx/onnx.pb-c.h"
#include "tests/support.h"

typedef struct {
    char path[32];
    uint8_t bytes[512];
    size_t size;
} sample;

static const float sample_weights[] = {1, 2, 3, 4, 5, 6}, sample_bias[] = {10, 20, 30};

#define MESSAGE(type, name, ...)                                                                   \
    (&(Onnx__##type){PROTOBUF_C_MESSAGE_INIT(&onnx__##name##__descriptor), __VA_ARGS__})
#define FLOATS(...)                                                                                \
    MESSAGE(TensorProto, tensor_proto, .has_data_type = 1, .data_type = 1, __VA_ARGS__)

static size_t sample_pack(uint8_t *to) {
    Onnx__TensorProto *constants[] = {
        FLOATS(.name = "w", .n_dims = 2, .dims = (int64_t[]){2, 3}, .has_raw_data = 1,
               .raw_data = {sizeof sample_weights, (uint8_t *)sample_weights}),
        FLOATS(.name = "b", .n_dims = 1, .dims = (int64_t[]){3}, .n_float_data = 3,
               .float_data = (float *)sample_bias)};
    Onnx__TensorShapeProto__Dimension *dims[] = {
        MESSAGE(TensorShapeProto__Dimension, tensor_shape_proto__dimension,
                .value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM,
                .dim_param = "batch"),
        MESSAGE(TensorShapeProto__Dimension, tensor_shape_proto__dimension,
                .value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE,
                .dim_value = 2)};
    Onnx__TensorShapeProto *shape =
        MESSAGE(TensorShapeProto, tensor_shape_proto, .n_dim = 2, .dim = dims);
    Onnx__TypeProto *type =
        MESSAGE(TypeProto, type_proto, .value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE,
                .tensor_type = MESSAGE(TypeProto__Tensor, type_proto__tensor, .has_elem_type = 1,
                                       .elem_type = 1, .shape = shape));
    Onnx__ValueInfoProto *x = MESSAGE(ValueInfoProto, value_info_proto, .name = "x", .type = type);
    Onnx__ValueInfoProto *y = MESSAGE(ValueInfoProto, value_info_proto, .name = "y");
    Onnx__NodeProto *node =
        MESSAGE(NodeProto, node_proto, .name = "/dense", .op_type = "Gemm", .n_input = 3,
                .input = (char *[]){"x", "w", "b"}, .n_output = 1, .output = (char *[]){"y"});
    Onnx__GraphProto *graph =
        MESSAGE(GraphProto, graph_proto, .n_node = 1, .node = &node, .n_initializer = 2,
                .initializer = constants, .n_input = 1, .input = &x, .n_output = 1, .output = &y);
    Onnx__OperatorSetIdProto *opset =
        MESSAGE(OperatorSetIdProto, operator_set_id_proto, .has_version = 1, .version = 17);
    return onnx__model_proto__pack(MESSAGE(ModelProto, model_proto, .graph = graph,
                                           .n_opset_import = 1, .opset_import = &opset),
                                   to);
}

/* Overwrites the file in place, as cp does, with the first `size` bytes. */
static void sample_write(const sample *s, size_t size) {
    FILE *file = fopen(s->path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(s->bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static int sample_setup(void **state) {
    static sample s;
    s = (sample){.path = "/tmp/sluice-onnx-XXXXXX"};
    assert_int_equal(close(mkstemp(s.path)), 0);
    s.size = sample_pack(s.bytes);
    sample_write(&s, s.size);
    *state = &s;
    return 0;
}

static int sample_teardown(void **state) { return unlink(((sample *)*state)->path); }

#define SAMPLE_TEST(test) cmocka_unit_test_setup_teardown(test, sample_setup, sample_teardown)
