/* An element-wise operator, or a chain of them, after a convolution. It becomes the convolution's
 * tail, which runs on each tile of results while that is in the cache. */
#include "fusion/rules/conv.h"
#include "nodes/math/chain.h"
#include "nodes/math/ops.h"

static bool is_chain(const sl_match *m) { return m->root->op == &sl_op_elementwise; }

static bool can_take(const sl_value *value) {
    const sl_node *conv = value->producer;
    return conv && sl_op_convolves(conv->op) && !sl_conv_attr(conv, SL_CONV_TAIL).count;
}

/* Leaves in m->real[0] which operand of a chain the convolution is. */
static bool pattern(sl_match *m) {
    sl_step step;
    const sl_value *x = is_chain(m) ? m->first : sl_step_of(m->root, &step);
    if (is_chain(m) && m->second && can_take(m->second) && (!can_take(x) || x->readers.count > 1)) {
        x = m->second;
        m->real[0] = 1;
    }
    return x && can_take(x) && sl_take_conv(m, x);
}

static const char *guard(sl_match *m) {
    if (!is_chain(m)) return NULL;
    const sl_node *chain = m->root;
    const int most = sl_conv_attr(m->node[0], SL_CONV_CHANNELS_LAST).integer ? 2 : 1;
    if (chain->in_count > most) return "the chain reads too many other tensors";
    for (int k = 0; k < chain->in_count; k++) {
        if (!sl_value_is_plain(chain->in[k]) || !sl_match_keeps_shape(m, chain->in[k]))
            return "an operand may be broadcast";
        for (int a = 0; a < SL_MAX_RANK; a++)
            if (sl_chain_perms(chain->attr)[k].axes[a] != a) return "an operand is read transposed";
    }
    int length;
    const sl_instruction *program = sl_chain_program(chain->attr, &length);
    for (int i = 0; i < length; i++)
        if (program[i].slot >= SL_CONV_TAIL_SLOTS) return "the chain keeps too many values at once";
    return NULL;
}

/* Copies the chain's program, with the convolution as its operand 0. Returns its length. */
static int take_chain(sl_match *m, sl_instruction out_program[]) {
    const int own = (int)m->real[0];
    int length;
    const sl_instruction *program = sl_chain_program(m->root->attr, &length);
    for (int i = 0; i < length; i++) {
        sl_instruction now = program[i];
        if (now.a < SL_CHAIN_OPERANDS) now.a ^= own;
        if (now.b < SL_CHAIN_OPERANDS && now.b != SL_CHAIN_NONE) now.b ^= own;
        out_program[i] = now;
    }
    m->value[SL_CONV_OTHER] = own ? m->first : m->second;
    return length;
}

static sl_code rewrite(sl_match *m) {
    sl_instruction program[SL_CHAIN_LENGTH] = {{.b = SL_CHAIN_NONE}};
    const int length = is_chain(m) ? take_chain(m, program) : 1;
    if (!is_chain(m)) sl_step_of(m->root, &program[0].step);
    sl_node *node = sl_create_conv(m);
    if (node && !sl_node_set_integers(m->graph, node, "tail", (int64_t *)program,
                                      length * (int)(sizeof *program / sizeof(int64_t))))
        return sl_no_memory(m->st);
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_conv_elementwise = {
    .name = "conv+elementwise",
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
