/* The attribute `labels` of top_k, which becomes a table of names and a gather from it. So rules
 * and devices see a plain top_k. */
#include "formats/labels.h"

#include <string.h>
#include <strings.h>

#include "io/config/node.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { LABELS = SL_TOP_K_LARGEST + 2 }; /* in top_k's attributes, after `sorted` */

/* How many numbers it chooses from, or -1 if only a request will tell. */
static int64_t class_count(const sl_graph *graph, const sl_node *top_k) {
    const sl_tensor *x = &top_k->in[0]->tensor;
    const int64_t axis = top_k->attr[SL_TOP_K_AXIS].integer;
    if (x->rank <= 0 || axis >= x->rank || axis < -x->rank) return -1;
    const sl_dim size = x->shape[axis < 0 ? axis + x->rank : axis];
    return sl_dim_known(graph->symbols, size) ? size : -1;
}

static sl_code from_config(sl_region *region, const json_t *config, int64_t classes,
                           sl_tensor *out_names, sl_status *st) {
    sl_dim count = (sl_dim)sl_labels_count(config);
    if (count == 0) return sl_fail(st, SL_INVALID_INPUT, "it has no 'id2label' or 'label_names'");
    if (classes >= 0 && classes <= SL_MAX_LABELS) count = classes;
    sl_string *names = sl_region_alloc(region, (size_t)count + 1, sizeof *names);
    if (!names) return sl_no_memory(st);
    SL_TRY(sl_labels_read(config, count, region, names, st));
    sl_tensor borrowed = sl_tensor_shaped(SL_STRING, 1, &count);
    sl_tensor_attach(&borrowed, names);
    return sl_tensor_clone(&borrowed, out_names, st);
}

/* The caller releases *out_names, also after a failure. */
static sl_code read_names(sl_region *region, const char *path, int64_t classes,
                          sl_tensor *out_names, sl_status *st) {
    const char *dot = strrchr(path, '.');
    if (!dot || strcasecmp(dot, ".json") != 0)
        return sl_labels_load_lines(path, classes, out_names, st);
    json_t *config;
    SL_TRY(sl_json_read(path, &config, st));
    const sl_code code = from_config(region, config, classes, out_names, st);
    json_decref(config);
    return code == SL_OK ? SL_OK : sl_context(st, "%s", path);
}

static sl_code add_lookup(sl_loader *loader, const sl_node *top_k, const sl_tensor *names,
                          sl_value **out_labels, sl_status *st) {
    const char *table = sl_region_format(&loader->region, "%s/names", top_k->name);
    const char *name = sl_region_format(&loader->region, "%s/labels", top_k->name);
    sl_value *operands[] = {table ? sl_graph_constant(loader->graph, table, names) : NULL,
                            top_k->out[1]};
    sl_node *gather = name && operands[0]
                          ? sl_node_create(loader->graph, &sl_op_gather, name, operands, 2)
                          : NULL;
    if (!gather) return sl_no_memory(st);
    gather->group = top_k->group;
    gather->place = top_k->place;
    SL_TRY(sl_graph_insert(loader->graph, gather, NULL, 0, st));
    *out_labels = gather->out[0];
    return SL_OK;
}

bool sl_draft_has_labels(const sl_node_draft *draft) {
    return draft->op == &sl_op_top_k && draft->attributes[LABELS];
}

sl_value *sl_build_labels(sl_loader *loader, const sl_node_draft *draft, const sl_node *top_k) {
    sl_tensor names = {0};
    sl_value *labels = NULL;
    sl_status st;
    if (read_names(&loader->region, draft->attr[LABELS].text, class_count(loader->graph, top_k),
                   &names, &st) != SL_OK ||
        add_lookup(loader, top_k, &names, &labels, &st) != SL_OK)
        sl_loader_report(loader, draft->attributes[LABELS]->place, "%s", st.text);
    sl_tensor_release(&names);
    return labels;
}
