/* Inlines a built-in file for a model folder, which may itself be a node of any graph. */
#include "engine/alloc.h"
#include "io/config/pipeline.h"

static bool build(sl_inner *inner, sl_terminal *out_result) {
    sl_loader_build(&inner->loader);
    if (inner->problems.count > 0) return false;
    const sl_terminal *result = &inner->loader.results.outputs[0];
    *out_result = (sl_terminal){sl_region_format(&inner->loader.graph->region, "%s", result->name),
                                result->value};
    return out_result->name || sl_loader_no_memory(&inner->loader);
}

sl_code sl_config_inline_builtin(sl_graph *graph, const sl_builtin_use *use,
                                 sl_terminal *out_result, sl_problems *problems) {
    const sl_config_settings settings = {0};
    const char *node = use->model->prefix;
    sl_loader outer = {&settings, problems, "", graph, sl_calloc(1, sizeof(sl_assembly))};
    char *prefix = sl_format("%s%s", node ? node : "", node ? "/" : "");
    sl_yaml folder = {SL_YAML_SCALAR, .key = "model", .text = use->folder};
    sl_yaml arguments = {SL_YAML_MAP, .items = &folder, .count = 1};
    bool built = (outer.assembly && prefix) || sl_loader_no_memory(&outer);
    if (built) {
        sl_inner inner = {{&outer, &arguments, -1, prefix, use->model->group, use->inputs}};
        /* A problem with an argument is the outer loader's. */
        const size_t known = problems->count;
        built = sl_inner_open(&inner, use->path, NULL) && problems->count == known &&
                build(&inner, out_result);
        sl_inner_close(&inner, "");
    }
    sl_free(prefix);
    sl_assembly_destroy(outer.assembly);
    sl_region_deinit(&outer.region);
    return built ? SL_OK : SL_INVALID_INPUT;
}
