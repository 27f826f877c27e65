#include "engine/formula.h"

#include <string.h>

/* So many earlier nodes are searched for a name. After that, all are numbered. */
enum { MOST_NAMES_COMPARED = 128 };

sl_formula sl_formula_begin(sl_graph *graph, const sl_node *node, sl_status *st) {
    st->code = SL_OK;
    return (sl_formula){graph, node, graph->last, st};
}

static void *allocated(sl_formula *f, void *block) {
    if (!block) sl_formula_refuse(f, SL_NO_MEMORY, "out of memory");
    return block;
}

static const char *unique_name(sl_formula *f, const char *part) {
    sl_region *region = &f->graph->region;
    const char *name =
        part ? sl_region_format(region, "%s/%s", f->node->name, part) : f->node->name;
    int compared = 0;
    for (const sl_node *node = f->graph->last; name && node != f->last; node = node->previous)
        if (++compared > MOST_NAMES_COMPARED || strcmp(node->name, name) == 0)
            return sl_region_format(region, "%s#%zu", name, f->graph->values.count);
    return name;
}

static void set_attribute(sl_formula *f, sl_node *node, sl_setting setting) {
    sl_attr *attr = sl_node_attr(node, setting.name);
    *attr = setting.value;
    attr->given = true;
    if (attr->integers)
        attr->integers = allocated(f, sl_region_copy(&f->graph->region, attr->integers,
                                                     (size_t)attr->count * sizeof(int64_t)));
}

sl_value *sl_formula_add(sl_formula *f, const char *part, const sl_op *op, sl_value *const inputs[],
                         int count, const sl_setting settings[]) {
    if (sl_formula_failed(f)) return NULL;
    const char *name = unique_name(f, part);
    sl_node *node = allocated(f, name ? sl_node_create(f->graph, op, name, inputs, count) : NULL);
    if (!node) return NULL;
    node->group = f->node->group;
    node->place = f->node->place;
    for (; settings && settings->name; settings++) set_attribute(f, node, *settings);
    sl_status st;
    if (!sl_formula_failed(f) && sl_graph_insert(f->graph, node, NULL, 0, &st) != SL_OK) {
        *f->st = st;
        if (part) sl_context(f->st, "%s", part);
    }
    return sl_formula_failed(f) ? NULL : node->out[0];
}

sl_value *sl_formula_scalar(sl_formula *f, sl_dtype dtype, double value) {
    if (sl_formula_failed(f)) return NULL;
    double room;
    sl_store_real(dtype, &room, 0, value);
    return allocated(
        f, sl_graph_constant(f->graph, f->node->name, &(sl_tensor){dtype, .data = &room}));
}

sl_value *sl_formula_integers(sl_formula *f, const int64_t values[], int count) {
    if (sl_formula_failed(f)) return NULL;
    return allocated(f, sl_graph_integers(f->graph, f->node->name, values, count));
}
