/* The served plans as JSON: what stays the same until a reload, and what a viewer draws. */
#include "engine/alloc.h"
#include "io/stats/build.h"

/* For each value, the number of the node that gives it, counted from 1; 0 for none. */
typedef struct {
    const sl_graph *graph;
    size_t *givers;
    size_t nodes; /* so far */
} drawing;

static json_t *shape(const sl_graph *graph, const sl_tensor *type) {
    if (type->rank == SL_UNKNOWN_RANK) return json_null();
    json_t *sizes = json_array();
    for (int axis = 0; axis < type->rank; axis++) {
        sl_dim size = type->shape[axis];
        sizes = sl_appended(sizes, sl_dim_known(graph->symbols, size)
                                       ? json_integer(size)
                                       : sl_mended(sl_dim_text(graph->symbols, size).text));
    }
    return sizes;
}

static json_t *terminals(const sl_graph *graph, const sl_terminal list[], size_t count) {
    json_t *array = json_array();
    for (const sl_terminal *t = list; t < list + sl_terminals_shown(list, count); t++)
        array =
            sl_appended(array, json_pack("{so ss so sb sI}", "name", sl_mended(t->name), "dtype",
                                         sl_dtype_name(t->value->tensor.dtype), "shape",
                                         shape(graph, &t->value->tensor), "optional", t->optional,
                                         "sample_rate", (json_int_t)t->sample_rate));
    return array;
}

/* It only moves data, or is the planner's bookkeeping. */
static bool is_light(const sl_node *n) {
    return n->op->flags & (SL_OP_MOVES | SL_OP_READS_SHAPE) ||
           (n->op->flags & SL_OP_INTERNAL && n->fused.count == 0);
}

static json_t *node(drawing *d, const sl_node *n) {
    json_t *fused = json_array(), *from = json_array();
    SL_EACH (name, n->fused) fused = sl_appended(fused, sl_mended(*name));
    for (int i = 0; i < n->in_count; i++)
        if (n->in[i] && d->givers[n->in[i]->id])
            from = sl_appended(from, json_integer((json_int_t)d->givers[n->in[i]->id] - 1));
    d->nodes++;
    for (int i = 0; i < n->out_count; i++) d->givers[n->out[i]->id] = d->nodes;
    return json_pack("{so so so so so sb so so}", "name", sl_mended(n->name), "op",
                     sl_mended(n->op->name), "rule", sl_mended(n->rule), "fused", fused, "shape",
                     sl_mended(sl_shape_text(d->graph->symbols, &n->out[0]->tensor).text), "light",
                     is_light(n), "declined", sl_mended(n->declined), "from", from);
}

static json_t *stage(drawing *d, const sl_stage *s, int replicas) {
    json_t *nodes = json_array();
    SL_EACH (n, s->span.nodes) nodes = sl_appended(nodes, node(d, *n));
    return json_pack("{so so si ss so}", "name", sl_mended(s->name), "device",
                     sl_mended(s->device->name), "replicas", replicas, "when_full",
                     sl_when_full_names[s->settings.when_full], "nodes", nodes);
}

/* Of the pipelines that do the same work, the one that fusion has left the most nodes. */
static const char *unfused_twin(sl_service *service, const sl_plan *plan) {
    const sl_plan *other, *found = plan;
    for (size_t i = 0; (other = service->plan(service, i)); i++)
        if (other->before_fusion.outline == plan->before_fusion.outline &&
            other->after_fusion.nodes > found->after_fusion.nodes)
            found = other;
    return found != plan ? found->graph->name : NULL;
}

static json_t *pipeline(sl_service *service, size_t index) {
    const sl_plan *plan = service->plan(service, index);
    const sl_graph *graph = plan->graph;
    drawing d = {graph, sl_calloc(graph->values.count, sizeof(size_t))};
    if (!d.givers) return NULL;
    json_t *stages = json_array();
    for (size_t i = 0; i < plan->stages.count; i++)
        stages = sl_appended(stages, stage(&d, &plan->stages.items[i],
                                           service->stage_load(service, index, i).replicas));
    sl_free(d.givers);
    /* Later passes add nodes, such as for padding, with or without fusion. */
    json_int_t spared = plan->before_fusion.nodes - plan->after_fusion.nodes;
    return json_pack("{so so so sI sI so so}", "name", sl_mended(graph->name), "inputs",
                     terminals(graph, graph->inputs.items, graph->inputs.count), "outputs",
                     terminals(graph, graph->outputs.items, graph->outputs.count), "written_nodes",
                     (json_int_t)d.nodes + spared, "planned_nodes", (json_int_t)d.nodes,
                     "unfused_twin", sl_mended(unfused_twin(service, plan)), "stages", stages);
}

json_t *sl_stats_describe_plans(const sl_stats *stats) {
    json_t *list = json_array();
    for (size_t i = 0; stats->service->plan(stats->service, i); i++)
        list = sl_appended(list, pipeline(stats->service, i));
    return sl_with(json_object(), "pipelines", list);
}
