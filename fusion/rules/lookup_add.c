/* A sum in which some terms are rows of tables. Longer sums grow by one `add` at a time. */
#include <string.h>

#include "fusion/match.h"
#include "nodes/math/ops.h"
#include "nodes/nn/lookup_sum.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { MOST_TERMS = SL_LOOKUP_SUM_MOST_TERMS };

/* The value's producer if it picks whole rows of a table, or sums such rows; else NULL. */
static const sl_node *source_of(const sl_value *value) {
    const sl_node *node = value->producer;
    if (!node || node->op == &sl_op_lookup_table) return node;
    if (node->op == &sl_op_lookup_sum) return node->in[SL_LOOKUP_SUM_GAIN] ? NULL : node;
    if (node->op != &sl_op_gather) return NULL;
    int64_t axis = node->attr[0].integer;
    return axis == 0 || axis == -node->in[0]->tensor.rank ? node : NULL;
}

static const char *objection(const sl_match *m, const sl_node *node) {
    const sl_tensor *own = &node->out[0]->tensor, *sum = &m->root->out[0]->tensor;
    if (sum->dtype != SL_F32) return "the table is not float32";
    if (sum->rank == SL_UNKNOWN_RANK) return "the shapes are not known before a request";
    if (node->op == &sl_op_lookup_sum) {
        int count;
        sl_lookup_sum_terms(node->attr, &count);
        if (count == MOST_TERMS) return "the sum has as many terms as one pass holds";
    } else if (node->in[0]->tensor.rank != 2) {
        return "the table does not have two axes";
    } else if (node->in[0]->producer && node->in[0]->producer->op->view) {
        return "the table is a view, which might have to be copied whole";
    }
    bool as_wide = own->shape[own->rank - 1] == sum->shape[sum->rank - 1];
    return as_wide ? NULL : "the sum may be wider than the table";
}

static bool may_join(const sl_match *m, const sl_node *node) {
    const sl_value *value = node ? node->out[0] : NULL;
    return value && sl_nodes_are_together(node, m->root) && !value->exported &&
           value->readers.count == (m->first == m->second ? 2u : 1u) && !objection(m, node);
}

/* Addition commutes, so a sum on either side can go on with the other side as its next term. */
static bool pattern(sl_match *m) {
    const sl_node *first = source_of(m->first), *second = source_of(m->second);
    if (!first) return false;
    bool joins = may_join(m, second), is_sum = joins && second->op == &sl_op_lookup_sum;
    if (is_sum && first->op != &sl_op_lookup_sum) return false;
    m->node[0] = sl_match_take(m, m->first, first->op);
    if (joins && !is_sum) m->node[1] = sl_match_take(m, m->second, second->op);
    return !is_sum || first != second;
}

static const char *guard(sl_match *m) { return objection(m, m->node[0]); }

typedef struct {
    sl_value *operands[SL_LOOKUP_SUM_FIRST + 2 * MOST_TERMS];
    sl_term terms[MOST_TERMS];
    int operand_count, term_count;
    const char *names; /* NULL once memory ran out */
} summation;

static void carry_over(summation *sum, const sl_node *node) {
    const sl_term *terms = sl_lookup_sum_terms(node->attr, &sum->term_count);
    memcpy(sum->terms, terms, (size_t)sum->term_count * sizeof *terms);
    sum->operand_count = node->in_count;
    for (int i = 0; i < node->in_count; i++) sum->operands[i] = node->in[i];
    sum->names = node->attr[SL_LOOKUP_SUM_NAMES].text;
}

static void add_lookup(sl_graph *graph, summation *sum, const sl_node *node) {
    if (!sum->names) return;
    sl_term term = {SL_TERM_GATHER, 0, (int64_t)strlen(sum->names), (int64_t)strlen(node->name)};
    if (node->op == &sl_op_lookup_table) {
        term.kind = node->attr[0].given ? SL_TERM_PADDED_IDS : SL_TERM_IDS;
        term.padding = node->attr[0].integer;
    }
    sum->terms[sum->term_count++] = term;
    sum->operands[sum->operand_count++] = node->in[0];
    sum->operands[sum->operand_count++] = node->in[1];
    sum->names = sl_region_format(&graph->region, "%s%s", sum->names, node->name);
}

static sl_code rewrite(sl_match *m) {
    summation sum = {.operand_count = SL_LOOKUP_SUM_FIRST, .names = ""};
    if (m->node[0]->op == &sl_op_lookup_sum)
        carry_over(&sum, m->node[0]);
    else
        add_lookup(m->graph, &sum, m->node[0]);
    if (m->node[1]) {
        add_lookup(m->graph, &sum, m->node[1]);
    } else {
        sum.terms[sum.term_count++] = (sl_term){SL_TERM_DENSE};
        sum.operands[sum.operand_count++] = m->second;
    }
    sl_node *node = sl_match_create(m, &sl_op_lookup_sum, NULL, sum.operands, sum.operand_count);
    if (!node || !sum.names ||
        !sl_node_set_integers(m->graph, node, "terms", (int64_t *)sum.terms,
                              sum.term_count * SL_TERM_INTEGERS))
        return sl_no_memory(m->st);
    sl_node_attr(node, "names")->text = sum.names;
    return sl_match_replace(m, node);
}

const sl_rule sl_rule_lookup_add = {
    .name = "lookup_table+add",
    .roots = {&sl_op_add},
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
