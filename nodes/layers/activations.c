#include "nodes/layers/activations.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    SIGMOID,
    TANH,
    RELU,
    AFFINE,
    LEAKY,
    THRESHOLDED,
    SCALED_TANH,
    HARD,
    ELU,
    SOFTSIGN,
    SOFTPLUS
};

static const struct {
    const char *onnx, *name;
    int parameters; /* alpha, then beta */
    double presets[2];
} functions[] = {
    [SIGMOID] = {"Sigmoid", "sigmoid"},
    [TANH] = {"Tanh", "tanh"},
    [RELU] = {"Relu", "relu"},
    [AFFINE] = {"Affine", "affine", 2, {1, 0}},
    [LEAKY] = {"LeakyRelu", "leaky_relu", 1, {0.01}},
    [THRESHOLDED] = {"ThresholdedRelu", "thresholded_relu", 1, {1}},
    [SCALED_TANH] = {"ScaledTanh", "scaled_tanh", 2, {1, 1}},
    [HARD] = {"HardSigmoid", "hard_sigmoid", 2, {0.2, 0.5}},
    [ELU] = {"Elu", "elu", 1, {1}},
    [SOFTSIGN] = {"Softsign", "softsign"},
    [SOFTPLUS] = {"Softplus", "softplus"},
};

static const sl_unary vectorised[] = {
    [SIGMOID] = SL_UNARY_SIGMOID, [TANH] = SL_UNARY_TANH, [RELU] = SL_UNARY_RELU};

/* Exporters differ in letter case, which ONNX Runtime ignores. */
static bool is_spelt(sl_string name, const char *text) {
    return name.size == strlen(text) && strncasecmp(name.data, text, name.size) == 0;
}

sl_code sl_gate_function_read(sl_string name, const sl_tensor *const lists[2], int64_t used[2],
                              sl_gate_function *out, sl_status *st) {
    for (size_t kind = 0; kind < SL_COUNT_OF(functions); kind++) {
        if (!is_spelt(name, functions[kind].onnx) && !is_spelt(name, functions[kind].name))
            continue;
        double values[2] = {0};
        for (int i = 0; i < functions[kind].parameters; i++)
            values[i] = lists[i] && used[i] < sl_tensor_count(lists[i])
                            ? sl_tensor_real(lists[i], used[i]++)
                            : functions[kind].presets[i];
        *out = (sl_gate_function){(double)kind, values[0], values[1]};
        return SL_OK;
    }
    return sl_fail(st, SL_UNSUPPORTED, "the activation '%.*s' is not supported",
                   (int)SL_MIN(name.size, sizeof st->text), name.data);
}

/* NaN passes. */
static double clipped(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double real_result(const sl_gate_function *f, double x) {
    switch ((int)f->kind) {
    case AFFINE: return f->alpha * x + f->beta;
    case LEAKY: return x < 0 ? f->alpha * x : x;
    case THRESHOLDED: return x < f->alpha ? 0 : x;
    case SCALED_TANH: return f->alpha * tanh(f->beta * x);
    case HARD: return clipped(f->alpha * x + f->beta, 0, 1);
    case ELU: return x < 0 ? f->alpha * expm1(x) : x;
    case SOFTSIGN: return x / (1 + fabs(x));
    case SOFTPLUS: return fmax(x, 0) + log1p(exp(-fabs(x)));
    default: return sl_unary_real(vectorised[(int)f->kind], x);
    }
}

void sl_gate_function_apply(const sl_gate_function *function, double clip,
                            const sl_elementwise_kernels *kernels, sl_dtype dtype, void *y,
                            const void *x, int64_t count) {
    if (dtype != SL_F32 || function->kind > RELU) {
        for (int64_t i = 0; i < count; i++)
            sl_store_real(dtype, y, i,
                          real_result(function, clipped(sl_load_real(dtype, x, i), -clip, clip)));
        return;
    }
    if (clip < INFINITY) {
        kernels->binary[SL_BINARY_MIN](y, x, &(float){(float)clip}, count, SL_SCALAR_B);
        kernels->binary[SL_BINARY_MAX](y, y, &(float){(float)-clip}, count, SL_SCALAR_B);
        x = y;
    }
    kernels->unary[vectorised[(int)function->kind]](y, x, count);
}
