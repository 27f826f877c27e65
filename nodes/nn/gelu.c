#include "nodes/math/elementwise.h"
#include "nodes/nn/ops.h"

static bool in_chosen_form(const sl_block *block, sl_block_kernel *unary) {
    sl_block chosen = *block;
    chosen.function = block->attr[SL_GELU_APPROXIMATE].integer ? SL_UNARY_GELU_TANH : SL_UNARY_GELU;
    return unary(&chosen);
}

static bool gelu_f32(const sl_block *block) { return in_chosen_form(block, sl_unary_f32); }
static bool gelu_f64(const sl_block *block) { return in_chosen_form(block, sl_unary_f64); }

static const sl_attribute attributes[] = {
    {"approximate", SL_ATTR_CHOICE, "The exact form, by the error function, or the one by tanh.",
     .choices = (const char *const[]){"none", "tanh", NULL}},
    {0},
};

SL_ELEMENTWISE_OP(gelu, "Gelu", sl_float_input, sl_same_output, attributes,
                  "x times the normal distribution's probability of a value below x.", 0, gelu_f32,
                  gelu_f64, .costly = true);
