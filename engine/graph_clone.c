#include "engine/graph_parts.h"

static sl_value *twin(const sl_graph *copy, const sl_value *value) {
    return value ? copy->values.items[value->id] : NULL;
}

static bool clone_values(sl_graph *copy, const sl_graph *graph) {
    SL_EACH (old, graph->values) {
        sl_value *value = sl_graph_add_value(copy, (*old)->name);
        if (!value || !sl_region_keep(&copy->region, &value->name)) return false;
        value->tensor = sl_tensor_share(&(*old)->tensor);
        value->symbolic = (*old)->symbolic;
        value->row_axis = (*old)->row_axis;
        value->row_space = (*old)->row_space;
    }
    SL_EACH (old, graph->inputs) {
        sl_terminal input = *old;
        input.value = twin(copy, old->value);
        if (!sl_region_keep(&copy->region, &input.name) || !sl_array_push(&copy->inputs, input))
            return false;
    }
    SL_EACH (old, graph->outputs) {
        if (!sl_graph_output(copy, old->name, twin(copy, old->value))) return false;
        copy->outputs.items[copy->outputs.count - 1].hidden = old->hidden;
    }
    return true;
}

static bool keep_card(sl_model_card *card, sl_region *region) {
    if (card->prompt_count > 0)
        card->prompts =
            sl_region_copy(region, card->prompts, card->prompt_count * sizeof(sl_prompt));
    for (size_t i = 0; i < card->prompt_count; i++)
        if (!card->prompts || !sl_region_keep(region, &card->prompts[i].name) ||
            !sl_region_keep(region, &card->prompts[i].text))
            return false;
    return sl_region_keep(region, &card->hub_name);
}

static bool clone_groups(sl_graph *copy, const sl_graph *graph) {
    SL_EACH (old, graph->groups) {
        sl_group *group = sl_region_copy(&copy->region, *old, sizeof **old);
        if (!group || !sl_region_keep(&copy->region, &group->name) ||
            !sl_region_keep(&copy->region, &group->device) ||
            !sl_region_keep(&copy->region, &group->place.file) ||
            !sl_array_push(&copy->groups, group))
            return false;
    }
    return true;
}

static bool clone_attributes(sl_graph *copy, sl_node *node, const sl_node *old) {
    for (int i = 0; i < sl_attribute_count(old->op->attributes); i++) {
        sl_attr *attr = &node->attr[i];
        *attr = old->attr[i];
        if (!sl_region_keep(&copy->region, &attr->text)) return false;
        if (!attr->integers) continue;
        attr->integers =
            sl_region_copy(&copy->region, attr->integers, (size_t)attr->count * sizeof(int64_t));
        if (!attr->integers) return false;
    }
    return sl_node_keep_tensors(copy, node);
}

static bool clone_contents(sl_graph *copy, const sl_graph *graph);

static bool clone_subgraphs(sl_graph *copy, sl_node *node, const sl_node *old) {
    for (int i = 0; i < SL_MOST_SUBGRAPHS; i++) {
        if (!old->subgraphs[i]) continue;
        node->subgraphs[i] = sl_graph_add_subgraph(copy, old->subgraphs[i]->name);
        if (!node->subgraphs[i] || !clone_contents(node->subgraphs[i], old->subgraphs[i]))
            return false;
    }
    return true;
}

static bool clone_node(sl_graph *copy, const sl_node *old) {
    sl_node *node = sl_node_create(copy, old->op, old->name, old->in, old->in_count);
    if (!node || !clone_attributes(copy, node, old) || !clone_subgraphs(copy, node, old))
        return false;
    node->out = sl_region_alloc(&copy->region, (size_t)old->out_count, sizeof(sl_value *));
    if (!node->out) return false;
    for (int i = 0; i < old->in_count; i++) node->in[i] = twin(copy, old->in[i]);
    for (; node->out_count < old->out_count; node->out_count++) {
        node->out[node->out_count] = copy->values.items[old->out[node->out_count]->id];
        node->out[node->out_count]->producer = node;
    }
    node->group = old->group ? sl_graph_group(copy, old->group->name) : NULL;
    node->place = old->place;
    node->ignores_padding = old->ignores_padding;
    node->precision = old->precision;
    node->rule = old->rule;
    if (!sl_region_keep(&copy->region, &node->place.file) || !sl_graph_link(copy, node, NULL))
        return false;
    SL_EACH (fused, old->fused) {
        const char *name = *fused;
        if (!sl_region_keep(&copy->region, &name) || !sl_array_push(&node->fused, name))
            return false;
    }
    return true;
}

static bool clone_contents(sl_graph *copy, const sl_graph *graph) {
    bool whole = clone_values(copy, graph) && clone_groups(copy, graph);
    copy->folding_credit = graph->folding_credit;
    for (size_t i = copy->spaces.count; whole && i < graph->spaces.count; i++)
        whole = sl_array_push(&copy->spaces, graph->spaces.items[i]);
    for (const sl_node *node = graph->first; whole && node; node = node->next)
        whole = clone_node(copy, node);
    return whole;
}

sl_graph *sl_graph_clone(const sl_graph *graph) {
    sl_graph *copy = sl_graph_create(graph->name);
    if (!copy) return NULL;
    sl_symbols_destroy(copy->symbols);
    copy->symbols = sl_symbols_clone(graph->symbols);
    copy->sources = graph->sources;
    copy->sinks = graph->sinks;
    copy->card = graph->card;
    if (copy->symbols && clone_contents(copy, graph) && keep_card(&copy->card, &copy->region) &&
        sl_endpoints_keep(&copy->sources, &copy->region) &&
        sl_endpoints_keep(&copy->sinks, &copy->region))
        return copy;
    sl_graph_destroy(copy);
    return NULL;
}
