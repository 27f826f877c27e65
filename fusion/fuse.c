/* The matcher. */
#include "fusion/match.h"
#include "fusion/passes.h"
#include "nodes/math/ops.h"

static bool may_end_with(const sl_rule *rule, const sl_op *op) {
    for (size_t i = 0; i < SL_COUNT_OF(rule->roots); i++)
        if (rule->roots[i] == op) return true;
    return !rule->roots[0];
}

static bool is_matched(const sl_match *m, const sl_node *node) {
    for (int i = 0; i < m->count; i++)
        if (m->nodes[i] == node) return true;
    return false;
}

static bool is_private(const sl_match *m, const sl_value *value) {
    SL_EACH (reader, value->readers) {
        if (!is_matched(m, *reader)) return false;
    }
    return !value->exported;
}

static const char *objection(sl_match *m) {
    for (int i = 1; i < m->count; i++) {
        const sl_node *node = m->nodes[i];
        if (node->group != m->root->group) return "its nodes are in different groups";
        for (int o = 0; o < node->out_count; o++)
            if (!is_private(m, node->out[o])) return "a value in between is also read elsewhere";
    }
    return m->rule->guard ? m->rule->guard(m) : NULL;
}

/* True if the rule applies. Otherwise *out_reason is set where its pattern was found. */
static bool match(sl_match *m, sl_node *root, const char **out_reason) {
    *out_reason = NULL;
    if (!may_end_with(m->rule, root->op)) return false;
    int orders = root->op == &sl_op_add || root->op == &sl_op_mul ? 2 : 1;
    for (int order = 0; order < orders; order++) {
        *m = (sl_match){.graph = m->graph,
                        .rule = m->rule,
                        .st = m->st,
                        .root = root,
                        .nodes = {root},
                        .count = 1};
        m->first = root->in_count > 0 ? root->in[order] : NULL;
        m->second = root->in_count > 1 ? root->in[!order] : NULL;
        if (!m->rule->pattern(m)) continue;
        *out_reason = objection(m);
        if (!*out_reason) return true;
    }
    return false;
}

static sl_code sweep(sl_graph *graph, const sl_rule *rule, bool *changed, sl_status *st) {
    sl_match m = {.graph = graph, .rule = rule, .st = st};
    for (sl_node *node = graph->first, *next; node; node = next) {
        const char *reason;
        next = node->next;
        if (!match(&m, node, &reason)) continue;
        if (rule->rewrite(&m) != SL_OK)
            return sl_context(st, "rule %s at node '%s'", rule->name, node->name);
        *changed = true;
    }
    return SL_OK;
}

static sl_code record_near_misses(sl_plan *plan, sl_status *st) {
    SL_EACH_NODE (node, plan->graph) {
        for (const sl_rule *const *rule = sl_rules; *rule; rule++) {
            sl_match m = {.graph = plan->graph, .rule = *rule, .st = st};
            const char *reason;
            if (!match(&m, node, &reason) && reason &&
                !sl_array_push(&plan->near_misses,
                               (sl_near_miss){(*rule)->name, node->name, reason}))
                return sl_no_memory(st);
        }
    }
    return SL_OK;
}

/* After any change the earlier rules have the first say again. */
sl_code sl_fuse(sl_plan *plan, sl_status *st) {
    for (const sl_rule *const *rule = sl_rules; *rule;) {
        bool changed = false;
        SL_TRY(sweep(plan->graph, *rule, &changed, st));
        if (changed) sl_graph_prune(plan->graph);
        rule = changed ? sl_rules : rule + 1;
    }
    return record_near_misses(plan, st);
}
