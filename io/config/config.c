#include <stdlib.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "io/config/state.h"

static void load_version(sl_loader *loader, sl_yaml *value) {
    if (value->kind != SL_YAML_SCALAR || strcmp(value->text, "1") != 0)
        sl_loader_expected(loader, value, "1, the only version so far");
}

static void load_name(sl_loader *loader, sl_yaml *value) {
    const char *name = sl_read_text(loader, value);
    if (!name || !sl_read_name(loader, value->place, name) || loader->settings->name) return;
    const char *kept = sl_region_format(&loader->graph->region, "%s", name);
    if (kept)
        loader->graph->name = kept;
    else
        sl_loader_no_memory(loader);
}

static void load_outputs(sl_loader *loader, sl_yaml *section) {
    if (!sl_loader_allot(loader, &loader->results, section->count)) return;
    sl_close_states(loader);
    SL_EACH_ITEM(entry, section) {
        sl_terminal *result = &loader->results.outputs[entry - section->items];
        result->name = entry->key;
        sl_loader_about(loader, NULL, NULL);
        if (!sl_read_name(loader, sl_yaml_key_place(entry), entry->key)) continue;
        sl_loader_about(loader, "output", entry->key);
        result->value = sl_read_reference(loader, entry, false);
        if (result->value && !loader->inlined &&
            !sl_graph_output(loader->graph, entry->key, result->value))
            sl_loader_no_memory(loader);
    }
}

enum {
    MAP = 1,
    REQUIRED = 2,
    DEFINES = 4,
    OUTERMOST = 8, /* passed over in a file that is inlined */
};

/* In the order in which they are loaded. */
static const struct section {
    const char *key;
    void (*load)(sl_loader *loader, sl_yaml *section);
    unsigned flags;
} sections[] = {
    {"version", load_version},
    {"name", load_name, OUTERMOST},
    {"parameters", NULL, MAP}, /* declared while the file is read */
    {"plugins", sl_load_plugins},
    {"groups", sl_load_groups, MAP},
    {"inputs", sl_load_inputs, MAP | DEFINES | REQUIRED},
    {"constants", sl_load_constants, MAP | DEFINES},
    {"state", sl_load_states, MAP | DEFINES},
    {"nodes", sl_load_nodes, MAP | DEFINES},
    {"outputs", load_outputs, MAP | REQUIRED},
    {"sources", sl_load_sources, MAP | OUTERMOST},
    {"sinks", sl_load_sinks, MAP | OUTERMOST},
};

static bool load_section(sl_loader *loader, const struct section *section, sl_yaml *value) {
    sl_loader_about(loader, NULL, NULL);
    if ((section->flags & OUTERMOST) && loader->inlined) return true;
    if (!value)
        return !(section->flags & REQUIRED) ||
               sl_read_required(loader, loader->root, value, section->key);
    if ((section->flags & MAP) && !sl_read_map(loader, value)) return false;
    if ((section->flags & REQUIRED) && value->count == 0)
        return sl_loader_fail(loader, sl_yaml_key_place(value), "'%s' needs at least one entry",
                              section->key);
    if (section->load) section->load(loader, value);
    return true;
}

void sl_loader_build(sl_loader *loader) {
    if (loader->root->kind != SL_YAML_MAP) {
        sl_loader_expected(loader, loader->root, "a pipeline: a map of inputs, nodes and outputs");
        return;
    }
    const char *keys[SL_COUNT_OF(sections)];
    sl_yaml *values[SL_COUNT_OF(sections)];
    for (size_t i = 0; i < SL_COUNT_OF(sections); i++) keys[i] = sections[i].key;
    sl_read_keys(loader, loader->root, "key", keys, SL_COUNT_OF(sections), values);
    for (size_t i = 0; i < SL_COUNT_OF(sections); i++)
        if (!load_section(loader, &sections[i], values[i]) && (sections[i].flags & DEFINES))
            loader->names_lost = true;
}

static void warn_of_idle_groups(sl_loader *loader) {
    SL_EACH_NODE (node, loader->graph) {
        /* A key that is there already needs no memory. */
        if (node->group)
            sl_map_put(&loader->groups, node->group->name, strlen(node->group->name), NULL);
    }
    SL_EACH (each, loader->graph->groups) {
        const sl_group *group = *each;
        if (sl_map_get(&loader->groups, group->name, strlen(group->name)))
            sl_log(SL_LOG_WARNING, "%s:%d:%d: group '%s' has no nodes, so it has no effect",
                   group->place.file, group->place.line, group->place.column, group->name);
    }
}

/* Lines start with file:line:column, whose numbers strverscmp compares as numbers. */
static int by_place(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

bool sl_loader_read(sl_loader *loader) {
    /* Nodes keep their place in the file, and so its name. */
    const char *name = sl_region_format(&loader->graph->region, "%s", loader->path);
    if (!name) return sl_loader_no_memory(loader);
    loader->scope.declare = sl_declare_parameter;
    loader->root = sl_yaml_read(name, &loader->scope, &loader->region, loader->problems);
    sl_loader_about(loader, NULL, NULL);
    return loader->root != NULL;
}

bool sl_loader_init(sl_loader *loader, const char *path, const sl_config_settings *settings,
                    sl_problems *problems) {
    *loader = (sl_loader){settings, problems, path};
    size_t earlier = problems->count, kept = problems->lines.count;
    loader->graph = sl_graph_create(settings->name ? settings->name : settings->default_name);
    loader->assembly = sl_calloc(1, sizeof *loader->assembly);
    if (!loader->graph || !loader->assembly) return sl_loader_no_memory(loader);
    if (sl_loader_read(loader)) sl_loader_build(loader);
    if (problems->lines.count > kept)
        qsort(problems->lines.items + kept, problems->lines.count - kept, sizeof(char *), by_place);
    if (problems->count > earlier) return false;
    warn_of_idle_groups(loader);
    return true;
}

void sl_loader_deinit(sl_loader *loader) {
    for (sl_definition *d = loader->newest; d; d = d->next) sl_map_deinit(&d->ports);
    sl_map_deinit(&loader->names);
    sl_map_deinit(&loader->groups);
    sl_free(loader->plugin_ops.items);
    sl_map_deinit(&loader->scope.parameters);
    sl_region_deinit(&loader->region);
    if (loader->inlined) return;
    sl_assembly_destroy(loader->assembly);
    sl_graph_destroy(loader->graph);
}

sl_graph *sl_config_load(const char *path, const sl_config_settings *settings,
                         sl_problems *problems) {
    sl_loader loader;
    sl_graph *graph = NULL;
    if (sl_loader_init(&loader, path, settings, problems)) {
        graph = loader.graph;
        loader.graph = NULL;
    }
    sl_loader_deinit(&loader);
    return graph;
}
