/* The matcher. */
#include <string.h>

#include "engine/alloc.h"
#include "fusion/match.h"
#include "fusion/passes.h"
#include "nodes/math/ops.h"

typedef struct {
    sl_plan *plan;
    const sl_planner_settings *settings;
    bool declined_only; /* the round after partitioning */
    sl_map refusals;    /* of a device, under an `attempt` */
} fuser;

typedef struct {
    const sl_rule *rule;
    const sl_node *root;
} attempt;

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
    if (m->root->group && m->root->group->no_fuse) return "its group has `fuse: false`";
    for (size_t i = 1; i < sl_match_size(m); i++) {
        if (sl_match_at(m, i)->group != m->root->group) return "its nodes are in different groups";
        if (sl_match_at(m, i)->device != m->root->device)
            return "its nodes are on different devices";
    }
    for (int i = 1; i < m->count; i++) {
        const sl_node *node = m->nodes[i];
        for (int o = 0; o < node->out_count; o++)
            if (!is_private(m, node->out[o])) return "a value in between is also read elsewhere";
    }
    return m->rule->guard ? m->rule->guard(m) : NULL;
}

/* True if the rule applies. Otherwise *out_reason is set where its pattern was found. */
static bool match(const fuser *f, sl_match *m, sl_node *root, const char **out_reason) {
    *out_reason = NULL;
    if (!may_end_with(m->rule, root->op)) return false;
    int orders = root->op == &sl_op_add || root->op == &sl_op_mul ? 2 : 1;
    for (int order = 0; order < orders; order++) {
        m->sweep->sources.count = 0;
        if (m->sweep->is_source.count) sl_map_deinit(&m->sweep->is_source);
        *m = (sl_match){.graph = m->graph,
                        .settings = f->settings,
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
        if (!*out_reason)
            *out_reason = sl_map_get(&f->refusals, &(attempt){m->rule, root}, sizeof(attempt));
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

static bool record_refusal(fuser *f, const sl_match *m) {
    const attempt *key =
        sl_region_copy(&m->graph->region, &(attempt){m->rule, m->root}, sizeof *key);
    return key && sl_map_put(&f->refusals, key, sizeof *key, (void *)m->refused);
}

/* What a walk does at a node, with rules[0..count-1]. */
typedef sl_code visitor(fuser *f, sl_match *m, sl_node *node, const sl_rule *const rules[],
                        size_t count);

static sl_code apply(fuser *f, sl_match *m, sl_node *node, const sl_rule *const rules[],
                     size_t count) {
    for (size_t i = 0; node && i < count;) {
        const char *reason;
        m->rule = rules[i++];
        if (!match(f, m, node, &reason)) continue;
        if (m->rule->rewrite(m) != SL_OK)
            return sl_context(m->st, "rule %s at node '%s'", m->rule->name, node->name);
        if (m->refused) return record_refusal(f, m) ? SL_OK : sl_no_memory(m->st);
        if (!record_fusion(f->plan, m)) return sl_no_memory(m->st);
        node = m->rule->simplifies ? m->made : NULL;
        i = 0;
    }
    return SL_OK;
}

static sl_code note_near_misses(fuser *f, sl_match *m, sl_node *node, const sl_rule *const rules[],
                                size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *reason;
        m->rule = rules[i];
        if (m->rule->noted_early && count > 1) continue;
        if (!match(f, m, node, &reason) && reason &&
            !sl_array_push(&f->plan->near_misses,
                           (sl_near_miss){m->rule->name, node->name, reason}))
            return sl_no_memory(m->st);
    }
    return SL_OK;
}

static sl_code walk(fuser *f, visitor *visit, const sl_rule *const rules[], size_t count,
                    sl_status *st) {
    if (f->declined_only && visit == note_near_misses) return SL_OK;
    sl_graph *graph = f->plan->graph;
    sl_sweep sweep = {0};
    sl_match m = {.graph = graph, .sweep = &sweep, .st = st};
    sl_code code = SL_OK;
    for (sl_node *node = graph->first, *next; node && code == SL_OK; node = next) {
        next = node->next;
        if (!f->declined_only || node->declined) code = visit(f, &m, node, rules, count);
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

static size_t changes(const fuser *f) { return f->plan->fusions.count + f->refusals.count; }

/* After any change the earlier rules have the first say again. */
static sl_code settle(fuser *f, const sl_rule *const rules[], size_t count, sl_status *st) {
    for (size_t first = 0, reached = 0; first < count;) {
        size_t end = first + 1, before = changes(f);
        while (end < count && rules[first]->simplifies && rules[end]->simplifies) end++;
        SL_TRY(walk(f, apply, rules + first, end - first, st));
        bool changed = changes(f) > before;
        if (changed) sl_graph_prune(f->plan->graph);
        if (!changed && first >= reached) {
            if (rules[first]->noted_early) SL_TRY(walk(f, note_near_misses, rules + first, 1, st));
            reached = end;
        }
        first = changed ? 0 : end;
    }
    return SL_OK;
}

static sl_code run_rules(fuser *f, const sl_rule *const rules[], size_t count, sl_status *st) {
    size_t simple = 0, usual = count;
    while (usual > 0 && rules[usual - 1]->lowers) usual--;
    while (simple < usual && rules[simple]->simplifies) simple++;
    SL_TRY(settle(f, rules, usual, st));
    SL_TRY(walk(f, note_near_misses, rules, usual, st));
    const size_t before = changes(f);
    if (usual < count) SL_TRY(settle(f, rules + usual, count - usual, st));
    return changes(f) > before ? settle(f, rules, simple, st) : SL_OK;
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

static sl_code fuse(fuser *f, sl_status *st) {
    const sl_planner_settings *settings = f->settings;
    const sl_words *without_rules = &settings->without_rules;
    SL_EACH (name, *without_rules) {
        if (!settings->rules) SL_TRY(sl_rule_check_name(*name, st));
    }
    SL_ARRAY(const sl_rule *) rules = {0};
    bool listed = true;
    for (const sl_rule *const *rule = settings->rules ? settings->rules : sl_rules; listed && *rule;
         rule++)
        listed = is_listed(without_rules, (*rule)->name) || sl_array_push(&rules, *rule);
    sl_code code = listed ? run_rules(f, rules.items, rules.count, st) : sl_no_memory(st);
    sl_free(rules.items);
    sl_map_deinit(&f->refusals);
    return code;
}

sl_code sl_fuse(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    return fuse(&(fuser){plan, settings}, st);
}

static bool is_made_up_for(const sl_near_miss *miss, const sl_fusion fusions[], size_t count) {
    for (size_t i = 0; i < count; i++)
        if (fusions[i].rule == miss->rule &&
            strcmp(fusions[i].nodes[fusions[i].node_count - 1], miss->node) == 0)
            return true;
    return false;
}

sl_code sl_fuse_declined(sl_plan *plan, const sl_planner_settings *settings, sl_status *st) {
    const size_t earlier = plan->fusions.count;
    SL_TRY(fuse(&(fuser){plan, settings, .declined_only = true}, st));
    if (plan->fusions.count == earlier) return SL_OK;
    size_t kept = 0;
    SL_EACH (miss, plan->near_misses) {
        if (!is_made_up_for(miss, plan->fusions.items + earlier, plan->fusions.count - earlier))
            plan->near_misses.items[kept++] = *miss;
    }
    plan->near_misses.count = kept;
    return SL_OK;
}
