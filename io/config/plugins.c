/* The `plugins` section. A file sees the operators of the plugins that it names, and no others. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "formats/loaded.h"
#include "io/config/node.h"
#include "nodes/plugin/plugin.h"
#include "nodes/registry.h"

static const sl_plugin_op *find(const sl_loader *loader, const char *name) {
    SL_EACH (known, loader->plugin_ops) {
        if (strcmp(known->op->name, name) == 0) return known;
    }
    return NULL;
}

const sl_op *sl_loader_plugin_op(const sl_loader *loader, const char *name) {
    const sl_plugin_op *known = find(loader, name);
    return known ? known->op : NULL;
}

/* The planner's own operators count too, since `explain` shows their names. */
static bool is_built_in(const char *name) {
    const sl_op *op;
    for (size_t i = 0; (op = sl_op_at(i)); i++)
        if (strcmp(op->name, name) == 0) return true;
    return sl_find_inliner(name) != NULL;
}

static bool add_op(sl_loader *loader, const sl_yaml *entry, const sl_op *op) {
    const sl_plugin_op *known = find(loader, op->name);
    if (known && known->op == op) return true; /* the file is listed twice */
    if (known)
        return sl_loader_fail(loader, entry->place, "operator '%s' is already defined by %s",
                              op->name, known->path);
    if (is_built_in(op->name))
        return sl_loader_fail(loader, entry->place,
                              "operator '%s' has the name of a built-in one; rename it", op->name);
    for (const sl_attribute *attribute = op->attributes; attribute->name; attribute++)
        if (sl_is_common_key(attribute->name))
            return sl_loader_fail(loader, entry->place,
                                  "operator '%s': attribute '%s' has the name of a key that every "
                                  "node has; rename it",
                                  op->name, attribute->name);
    return sl_array_push(&loader->plugin_ops, (sl_plugin_op){op, entry->path}) ||
           sl_loader_no_memory(loader);
}

/* Inlined files and their rounds share one load. */
static const sl_op *const *load_once(sl_loader *loader, const sl_yaml *entry) {
    char resolved[PATH_MAX];
    sl_assembly *assembly = loader->assembly;
    const char *key = realpath(entry->path, resolved) ? resolved : entry->path;
    const sl_op *const *ops = sl_map_get(&assembly->plugins, key, strlen(key));
    if (ops) return ops;
    sl_status st;
    sl_loaded_note(entry->path);
    if (sl_plugin_load(loader->graph, entry->path, &ops, &st) != SL_OK) {
        sl_loader_report(loader, entry->place, "%s", st.text);
        return NULL;
    }
    if (sl_region_keep(&assembly->region, &key) &&
        sl_map_put(&assembly->plugins, key, strlen(key), (void *)ops))
        return ops;
    sl_loader_no_memory(loader);
    return NULL;
}

static bool load_plugin(sl_loader *loader, sl_yaml *entry) {
    sl_loader_about(loader, NULL, NULL);
    if (!sl_read_path(loader, entry)) return false;
    sl_loader_about(loader, "plugin", entry->path);
    const sl_op *const *ops = load_once(loader, entry);
    bool whole = ops != NULL;
    for (; ops && *ops; ops++) whole &= add_op(loader, entry, *ops);
    return whole;
}

void sl_load_plugins(sl_loader *loader, sl_yaml *section) {
    if (section->kind != SL_YAML_LIST && section->kind != SL_YAML_NULL) {
        loader->ops_lost = !sl_loader_expected(loader, section, "a list of paths");
        return;
    }
    SL_EACH_ITEM(entry, section) loader->ops_lost |= !load_plugin(loader, entry);
}
