/* The activations that have settings. */
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"

enum { ALPHA, BETA };

/* The binary function of x and alpha. */
static sl_step bend_step(int function, const sl_attr attr[]) {
    return (sl_step){{SL_STEP_BINARY, function, SL_SCALAR_B, {(float)attr[ALPHA].real}}};
}

static bool bend_f32(const sl_block *block) {
    const sl_step step = bend_step(block->function, block->attr);
    sl_step_apply(&step, block->kernels, block->out, block->in[0], block->count);
    return true;
}

static bool bend_f64(const sl_block *block) {
    SL_MAP_ONE(block, double, double, sl_binary_real(block->function, a, block->attr[ALPHA].real));
    return true;
}

static const sl_attribute leaky_relu_attributes[] = {
    {"alpha", SL_ATTR_REAL, "The slope below 0.", {.real = 0.01}},
    {0},
};
static const sl_attribute elu_attributes[] = {
    {"alpha", SL_ATTR_REAL, "How far below 0 the result may fall.", {.real = 1}},
    {0},
};

SL_ELEMENTWISE_OP(leaky_relu, "LeakyRelu", sl_float_input, sl_same_output, leaky_relu_attributes,
                  "x, but alpha * x where x is negative.", SL_BINARY_PRELU, bend_f32, bend_f64,
                  .step = bend_step);
SL_ELEMENTWISE_OP(elu, "Elu", sl_float_input, sl_same_output, elu_attributes,
                  "x, but alpha * (exp(x) - 1) where x is negative.", SL_BINARY_ELU, bend_f32,
                  bend_f64, .step = bend_step, .costly = true);

static sl_step ramp_step(int function, const sl_attr attr[]) {
    (void)function;
    return (sl_step){.kind = SL_STEP_RAMP,
                     .numbers = {-0.0f, (float)attr[ALPHA].real, (float)attr[BETA].real}};
}

static bool ramp_f32(const sl_block *block) {
    const sl_step step = ramp_step(block->function, block->attr);
    sl_step_apply(&step, block->kernels, block->out, block->in[0], block->count);
    return true;
}

static double ramp(double x, const sl_attr attr[]) {
    x = x * attr[ALPHA].real + attr[BETA].real;
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

static bool ramp_f64(const sl_block *block) {
    SL_MAP_ONE(block, double, double, ramp(a, block->attr));
    return true;
}

static const sl_attribute hard_sigmoid_attributes[] = {
    {"alpha", SL_ATTR_REAL, "The slope.", {.real = 0.2}},
    {"beta", SL_ATTR_REAL, "The result at 0.", {.real = 0.5}},
    {0},
};

SL_ELEMENTWISE_OP(hard_sigmoid, "HardSigmoid", sl_float_input, sl_same_output,
                  hard_sigmoid_attributes, "alpha * x + beta, held between 0 and 1.", 0, ramp_f32,
                  ramp_f64, .step = ramp_step);
