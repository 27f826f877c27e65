/* An opened model, as the importer's files share it. */
#pragma once

#include "io/onnx/body.h"
#include "io/onnx/import.h"

enum {
    SL_ONNX_OLDEST_OPSET = 1,
    SL_ONNX_CURRENT_OPSET = 29,
    /* Opsets mostly add types, attributes and operators, which are refused by name, so the next few
     * load with a warning. */
    SL_ONNX_LAST_OPSET = SL_ONNX_CURRENT_OPSET + 3,
    SL_ONNX_MAX_ATTRIBUTES = 256, /* of one node */
    SL_ONNX_MAX_CALL_DEPTH = 32,
    /* Nodes, operands, results and attributes, with functions inlined. Long names count extra. */
    SL_ONNX_MAX_SIZE = 1 << 21,
};

/* A model-local function. All but `proto` is filled only for one that is called. */
typedef struct {
    const Onnx__FunctionProto *proto;
    sl_onnx_body body;
    int64_t opset;
    Onnx__AttributeProto **defaults;
    size_t default_count;
    int64_t size; /* as SL_ONNX_MAX_SIZE counts; 0 until it has been surveyed */
    int depth;    /* of the calls that one call to it nests, itself included */
} sl_onnx_function;

struct sl_onnx {
    sl_onnx_file file;
    sl_place place;
    int64_t opset;
    sl_onnx_body body;
    sl_map functions;
    SL_ARRAY(sl_onnx_function *) called;
    sl_onnx_ports ports;
    const Onnx__TensorShapeProto **input_shapes; /* for each of ports.inputs; NULL for any rank */
    sl_map outputs;                              /* by name, to an entry of ports.outputs */
};

/* Both add a problem that names the model's path. The second returns the status's code. */
void sl_onnx_problem(const sl_onnx *model, const char *lead, const char *text,
                     sl_problems *problems);
sl_code sl_onnx_report(const sl_onnx *model, const sl_status *st, sl_problems *problems);

/* Sets *opset to the version of the default domain, if the list has one, and checks *opset. */
sl_code sl_onnx_opset(Onnx__OperatorSetIdProto *const imports[], size_t count, int64_t *opset,
                      sl_status *st);
/* The name of an input's free dimension, or NULL if it has none. */
const char *sl_onnx_dimension_name(const sl_onnx *model, int input, int axis);
/* The function that the node calls, or NULL. */
sl_onnx_function *sl_onnx_callee(const sl_onnx *model, const Onnx__NodeProto *node);

/* Walks all nodes, through functions and subgraphs, before any is built. It prepares the functions
 * that are called, checks the limits above, and reports all unsupported operators in one problem.
 * If they all stand in branches, which may never be taken, it leaves them to the inlining. */
sl_code sl_onnx_survey(sl_onnx *model, sl_problems *problems);
