/* Compiles matched element-wise nodes and transposes into the program of one node. */
#include "fusion/rules/chain.h"

#include <string.h>

#include "nodes/math/chain.h"
#include "nodes/math/elementwise.h"
#include "nodes/math/ops.h"
#include "nodes/tensor/ops.h"

static const sl_permutation unmoved = {{0, 1, 2, 3, 4, 5, 6, 7}};
static const char too_long[] = "one pass holds at most 32 steps on 12 operands";
_Static_assert(SL_CHAIN_LENGTH == 32 && SL_CHAIN_OPERANDS == 12, "too_long names the limits");

typedef struct {
    const sl_match *m;
    int results[SL_MOST_MATCHED]; /* of the matched nodes, or SL_CHAIN_NONE until compiled */
    sl_value *operands[SL_CHAIN_OPERANDS];
    sl_permutation perms[SL_CHAIN_OPERANDS];
    sl_instruction program[SL_CHAIN_LENGTH];
    int count, length;
    const char *problem; /* once set, the numbers of values mean nothing */
} compiler;

bool sl_is_elementwise(const sl_node *node) {
    return node->op == &sl_op_elementwise || node->op->reshape == sl_elementwise_reshape;
}

static int place_in_match(const sl_match *m, const sl_node *node) {
    for (int i = 0; i < m->count; i++)
        if (m->nodes[i] == node) return i;
    return -1;
}

static int refuse(compiler *c, const char *problem) {
    if (!c->problem) c->problem = problem;
    return 0;
}

static int add_operand(compiler *c, sl_value *value, const sl_permutation *perm) {
    for (int k = 0; k < c->count; k++)
        if (c->operands[k] == value && !memcmp(&c->perms[k], perm, sizeof *perm)) return k;
    if (c->count == SL_CHAIN_OPERANDS) return refuse(c, too_long);
    c->operands[c->count] = value;
    c->perms[c->count] = *perm;
    return c->count++;
}

static int emit(compiler *c, sl_step step, int a, int b) {
    if (c->length == SL_CHAIN_LENGTH) return refuse(c, too_long);
    c->program[c->length] = (sl_instruction){step, a, b};
    return SL_CHAIN_OPERANDS + c->length++;
}

static int compile_node(compiler *c, const sl_node *node);

static int compile_read(compiler *c, sl_value *value, sl_permutation perm) {
    const sl_node *node = value->producer;
    int place = place_in_match(c->m, node);
    if (place < 0) return add_operand(c, value, &perm);
    if (node->op == &sl_op_transpose) {
        const sl_attr *given = &node->attr[0];
        const int rank = value->tensor.rank;
        for (int a = 0; a < rank; a++)
            perm.axes[a] = given->given ? (given->integers[perm.axes[a]] + rank) % rank
                                        : rank - 1 - perm.axes[a];
        return compile_read(c, node->in[0], perm);
    }
    if (memcmp(&perm, &unmoved, sizeof perm) != 0)
        return refuse(c, "a value in between is read transposed");
    if (c->results[place] == SL_CHAIN_NONE) c->results[place] = compile_node(c, node);
    return c->results[place];
}

static int compile_program(compiler *c, const sl_node *node) {
    int renamed[SL_CHAIN_VALUES] = {0}, length, result = 0;
    const sl_instruction *old = sl_chain_program(node->attr, &length);
    for (int k = 0; k < node->in_count; k++)
        renamed[k] = compile_read(c, node->in[k], sl_chain_perms(node->attr)[k]);
    for (int i = 0; i < length; i++) {
        int b = old[i].b == SL_CHAIN_NONE ? SL_CHAIN_NONE : renamed[old[i].b];
        result = renamed[SL_CHAIN_OPERANDS + i] = emit(c, old[i].step, renamed[old[i].a], b);
    }
    return result;
}

/* From the left, as the node itself does it. */
static int compile_fold(compiler *c, const sl_node *node) {
    const sl_elementwise *what = node->op->detail;
    int result = compile_read(c, node->in[0], unmoved);
    if (node->in_count == 1) return emit(c, (sl_step){0}, result, SL_CHAIN_NONE);
    for (int i = 1; i < node->in_count && !c->problem; i++) {
        if (!node->in[i]) continue;
        int bound = i == 1 ? SL_BINARY_MAX : SL_BINARY_MIN;
        sl_step step = {.kind = SL_STEP_BINARY,
                        .function = node->op == &sl_op_clip ? bound : what->function};
        result = emit(c, step, result, compile_read(c, node->in[i], unmoved));
    }
    if (node->op != &sl_op_mean) return result;
    sl_step divide = {{SL_STEP_BINARY, SL_BINARY_DIV, SL_SCALAR_B, {(float)node->in_count}}};
    return emit(c, divide, result, SL_CHAIN_NONE);
}

static bool is_float32(const sl_node *node) {
    for (int i = 0; i < node->in_count; i++)
        if (node->in[i] && node->in[i]->tensor.dtype != SL_F32) return false;
    return node->out[0]->tensor.dtype == SL_F32;
}

static int compile_node(compiler *c, const sl_node *node) {
    if (!is_float32(node)) return refuse(c, "only float32 is computed in one pass");
    if (node->op == &sl_op_elementwise) return compile_program(c, node);
    sl_step step;
    sl_value *x = sl_step_of(node, &step);
    if (x) return emit(c, step, compile_read(c, x, unmoved), SL_CHAIN_NONE);
    const sl_elementwise *what = node->op->detail;
    if (what->takes_scalar || node->op == &sl_op_clip) return compile_fold(c, node);
    return refuse(c, "one of the operators has no vector kernel");
}

/* Returns what went wrong, or NULL. */
static const char *compile(compiler *c, const sl_match *m) {
    *c = (compiler){.m = m};
    for (int i = 0; i < m->count; i++) c->results[i] = SL_CHAIN_NONE;
    compile_node(c, m->root);
    return c->problem;
}

/* A slot is free again once its value has been read for the last time, so that few are in use. */
static void assign_slots(compiler *c) {
    int read_until[SL_CHAIN_VALUES] = {0}, busy_until[SL_CHAIN_LENGTH] = {0};
    for (int i = 0; i < c->length; i++) {
        read_until[c->program[i].a] = i;
        if (c->program[i].b != SL_CHAIN_NONE) read_until[c->program[i].b] = i;
    }
    for (int i = 0; i < c->length; i++) {
        int slot = 0;
        while (busy_until[slot] > i) slot++;
        busy_until[slot] = read_until[SL_CHAIN_OPERANDS + i];
        c->program[i].slot = slot;
    }
}

const char *sl_chain_guard(sl_match *m, sl_chain_objection *objection) {
    compiler c;
    const char *reason = compile(&c, m);
    for (int i = 1; i < m->count && !reason; i++) reason = objection(m, m->nodes[i]);
    return reason;
}

static bool try_taking(sl_match *m, const sl_node *node, sl_chain_objection *objection) {
    const sl_value *value = node->out[0];
    if (!sl_nodes_are_together(node, m->root) || value->exported || objection(m, node))
        return false;
    SL_EACH (reader, value->readers) {
        if (place_in_match(m, *reader) < 0) return false;
    }
    if (!sl_match_take(m, value, node->op)) return false;
    compiler c;
    if (!compile(&c, m)) return true;
    m->count--;
    return false;
}

bool sl_chain_take(sl_match *m, bool (*candidate)(const sl_node *), sl_chain_objection *objection) {
    if (!sl_is_elementwise(m->root)) return false;
    const sl_node *refused = NULL;
    /* A value that is read twice is met again from its last reader to be taken. */
    for (int i = 0; i < m->count; i++) {
        const sl_node *reader = m->nodes[i];
        for (int k = 0; k < reader->in_count; k++) {
            const sl_node *node = reader->in[k] ? reader->in[k]->producer : NULL;
            if (!node || !candidate(node) || place_in_match(m, node) >= 0) continue;
            if (!try_taking(m, node, objection)) refused = node;
        }
    }
    return m->count > 1 || (refused && sl_match_take(m, refused->out[0], refused->op));
}

sl_code sl_chain_rewrite(sl_match *m) {
    compiler c;
    compile(&c, m);
    assign_slots(&c);
    sl_node *node = sl_match_create(m, &sl_op_elementwise, NULL, c.operands, c.count);
    int program = c.length * (int)(sizeof(sl_instruction) / sizeof(int64_t));
    if (!node || !sl_node_set_integers(m->graph, node, "program", (int64_t *)c.program, program) ||
        !sl_node_set_integers(m->graph, node, "perms", (int64_t *)c.perms, c.count * SL_MAX_RANK))
        return sl_no_memory(m->st);
    return sl_match_replace(m, node);
}
