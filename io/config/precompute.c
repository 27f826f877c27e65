#include "io/config/precompute.h"

static bool holds_texts(const sl_value *value) {
    return sl_value_constant(value) && value->tensor.dtype == SL_STRING &&
           value->tensor.rank == 1 && value->tensor.shape[0] > 0;
}

/* Whatever is wrong with other operands is for the tokenizer to report. */
bool sl_can_precompute(const sl_loader *loader, const sl_model_use *use) {
    const sl_value *pair = use->text_pair;
    return loader->settings->evaluate && holds_texts(use->text) &&
           (!pair || (holds_texts(pair) && pair->tensor.shape[0] == use->text->tensor.shape[0]));
}

/* The same device, cores and precision, but a queue that loses nothing. */
static const sl_group *copy_group(sl_graph *graph, const sl_group *group) {
    sl_group *copy = sl_graph_group(graph, group->name);
    if (!copy) return NULL;
    *copy = *group;
    copy->when_full = SL_FULL_BLOCK;
    return copy;
}

static sl_code fill_graph(sl_loader *loader, sl_graph *graph, sl_model_use use,
                          const sl_model_settings *settings, sl_model_outputs *out_outputs) {
    bool made = graph != NULL;
    if (made) {
        const sl_tensor texts = sl_tensor_shaped(SL_STRING, 1, &graph->rows);
        made = (use.text = sl_graph_input(graph, "text", &texts, false)) &&
               (!use.text_pair || (use.text_pair = sl_graph_input(graph, "pair", &texts, false))) &&
               (!use.group || (use.group = copy_group(graph, use.group)));
    }
    if (made) SL_TRY(sl_model_inline(graph, &use, settings, out_outputs, loader->problems));
    for (size_t i = 0; made && i < out_outputs->count; i++)
        made = sl_graph_output(graph, out_outputs->items[i].name, out_outputs->items[i].value);
    return made || sl_loader_no_memory(loader) ? SL_OK : SL_NO_MEMORY;
}

static sl_code keep_results(sl_loader *loader, const sl_model_use *use, sl_tensor results[],
                            sl_model_outputs *outputs) {
    bool kept = true;
    for (size_t i = 0; i < outputs->count; i++) {
        sl_terminal *output = &outputs->items[i];
        const char *name = sl_region_format(&loader->region, "%s.%s", use->prefix, output->name);
        output->value = name ? sl_graph_constant(loader->graph, name, &results[i]) : NULL;
        kept = kept && output->value;
        sl_tensor_release(&results[i]);
    }
    return kept || sl_loader_no_memory(loader) ? SL_OK : SL_NO_MEMORY;
}

sl_code sl_precompute(sl_loader *loader, const sl_model_use *use, const sl_model_settings *settings,
                      sl_model_outputs *out_outputs) {
    sl_graph *graph = sl_graph_create(use->prefix);
    sl_code code = fill_graph(loader, graph, *use, settings, out_outputs);
    if (code != SL_OK) {
        sl_graph_destroy(graph);
        return code;
    }
    sl_tensor texts[] = {use->text->tensor,
                         use->text_pair ? use->text_pair->tensor : (sl_tensor){0}};
    sl_tensor results[SL_MODEL_MAX_OUTPUTS] = {0};
    sl_status st;
    if (loader->settings->evaluate(loader->settings->context, graph, texts, results, &st) == SL_OK)
        return keep_results(loader, use, results, out_outputs);
    sl_loader_report(loader, use->place, "%s", st.text);
    return st.code;
}
