/* The matcher. */
#include <string.h>

#include "engine/alloc.h"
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
    for (size_t i = 1; i < sl_match_size(m); i++)
        if (sl_match_at(m, i)->group != m->root->group) return "its nodes are in different groups";
    for (int i = 1; i < m->count; i++) {
        const sl_node *node = m->nodes[i];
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
        m->sweep->sources.count = 0;
        if (m->sweep->is_source.count) sl_map_deinit(&m->sweep->is_source);
        *m = (sl_match){.graph = m->graph,
                        .sweep = m->sweep,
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

static bool record_fusion(sl_plan *plan, const sl_match *m) {
    size_t count = sl_match_size(m);
    const char **names = sl_region_alloc(&plan->graph->region, count, sizeof(const char *));
    if (!names) return false;
    for (size_t i = 0; i < count; i++) names[i] = sl_match_at(m, count - 1 - i)->name;
    return sl_array_push(&plan->fusions,
                         (sl_fusion){m->rule->name, m->made ? m->made->name : NULL, names, count});
}

/* What a walk does at a node, with rules[0..count-1]. */
typedef sl_code visitor(sl_plan *plan, sl_match *m, sl_node *node, const sl_rule *const rules[],
                        size_t count);

static sl_code apply(sl_plan *plan, sl_match *m, sl_node *node, const sl_rule *const rules[],
                     size_t count) {
    for (size_t i = 0; node && i < count;) {
        const char *reason;
        m->rule = rules[i++];
        if (!match(m, node, &reason)) continue;
        if (m->rule->rewrite(m) != SL_OK)
            return sl_context(m->st, "rule %s at node '%s'", m->rule->name, node->name);
        if (!record_fusion(plan, m)) return sl_no_memory(m->st);
        node = m->rule->simplifies ? m->made : NULL;
        i = 0;
    }
    return SL_OK;
}

static sl_code note_near_misses(sl_plan *plan, sl_match *m, sl_node *node,
                                const sl_rule *const rules[], size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *reason;
        m->rule = rules[i];
        if (m->rule->noted_early && count > 1) continue;
        if (!match(m, node, &reason) && reason &&
            !sl_array_push(&plan->near_misses, (sl_near_miss){m->rule->name, node->name, reason}))
            return sl_no_memory(m->st);
    }
    return SL_OK;
}

static sl_code walk(sl_plan *plan, visitor *visit, const sl_rule *const rules[], size_t count,
                    sl_status *st) {
    sl_sweep sweep = {0};
    sl_match m = {.graph = plan->graph, .sweep = &sweep, .st = st};
    sl_code code = SL_OK;
    for (sl_node *node = plan->graph->first, *next; node && code == SL_OK; node = next) {
        next = node->next;
        code = visit(plan, &m, node, rules, count);
        if (sweep.out_of_memory) code = sl_no_memory(st);
    }
    sl_region_deinit(&sweep.region);
    sl_map_deinit(&sweep.by_node);
    sl_map_deinit(&sweep.by_key);
    sl_map_deinit(&sweep.by_contents);
    sl_map_deinit(&sweep.is_source);
    sl_free(sweep.sources.items);
    return code;
}

/* After any change the earlier rules have the first say again. */
static sl_code settle(sl_plan *plan, const sl_rule *const rules[], size_t count, sl_status *st) {
    for (size_t first = 0, reached = 0; first < count;) {
        size_t end = first + 1, applied = plan->fusions.count;
        while (end < count && rules[first]->simplifies && rules[end]->simplifies) end++;
        SL_TRY(walk(plan, apply, rules + first, end - first, st));
        bool changed = plan->fusions.count > applied;
        if (changed) sl_graph_prune(plan->graph);
        if (!changed && first >= reached) {
            if (rules[first]->noted_early)
                SL_TRY(walk(plan, note_near_misses, rules + first, 1, st));
            reached = end;
        }
        first = changed ? 0 : end;
    }
    return walk(plan, note_near_misses, rules, count, st);
}

sl_code sl_rule_check_name(const char *name, sl_status *st) {
    sl_speller speller = {.word = name};
    for (const sl_rule *const *rule = sl_rules; *rule; rule++) {
        if (strcmp((*rule)->name, name) == 0) return SL_OK;
        sl_speller_offer(&speller, (*rule)->name);
    }
    return sl_fail(st, SL_INVALID_INPUT, "there is no rule '%.60s'%s", name, speller.hint);
}

static bool is_listed(const sl_words *names, const char *wanted) {
    SL_EACH (name, *names) {
        if (strcmp(*name, wanted) == 0) return true;
    }
    return false;
}

sl_code sl_fuse(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    const sl_words *without_rules = &settings->without_rules;
    SL_EACH (name, *without_rules) {
        if (!settings->rules) SL_TRY(sl_rule_check_name(*name, st));
    }
    SL_ARRAY(const sl_rule *) rules = {0};
    bool listed = true;
    for (const sl_rule *const *rule = settings->rules ? settings->rules : sl_rules; listed && *rule;
         rule++)
        listed = is_listed(without_rules, (*rule)->name) || sl_array_push(&rules, *rule);
    sl_code code = listed ? settle(plan, rules.items, rules.count, st) : sl_no_memory(st);
    sl_free(rules.items);
    return code;
}
