#include <stdlib.h>
#include <string.h>

#include "io/config/loader.h"

enum { MAX_NODE_NAME_BYTES = 256 };

sl_definition *sl_loader_define(sl_loader *loader, const char *kind, sl_yaml *entry) {
    sl_loader_about(loader, NULL, NULL);
    if (!sl_read_name(loader, sl_yaml_key_place(entry), entry->key)) return NULL;
    sl_loader_about(loader, kind, entry->key);
    size_t size = strlen(entry->key);
    const sl_definition *taken = sl_map_get(&loader->names, entry->key, size);
    if (taken) {
        sl_loader_report(loader, sl_yaml_key_place(entry), "the %s at line %d has the same name",
                         taken->kind, taken->entry->key_line);
        return NULL;
    }
    sl_definition *definition = sl_loader_alloc(loader, 1, sizeof *definition);
    if (!definition) return NULL;
    *definition = (sl_definition){kind, entry, .next = loader->newest};
    loader->newest = definition;
    if (sl_map_put(&loader->names, entry->key, size, definition)) return definition;
    sl_loader_no_memory(loader);
    return NULL;
}

const char *sl_loader_qualify(sl_loader *loader, const char *name) {
    if (!loader->inlined) return name;
    const char *whole = sl_region_format(&loader->region, "%s%s", loader->inlined->prefix, name);
    return whole || sl_loader_no_memory(loader) ? whole : name;
}

bool sl_loader_allot(sl_loader *loader, sl_definition *definition, size_t count) {
    definition->outputs = sl_loader_alloc(loader, count, sizeof *definition->outputs);
    definition->output_count = definition->outputs ? count : 0;
    return definition->outputs != NULL;
}

bool sl_loader_name_port(sl_loader *loader, sl_definition *node, size_t index, const char *name) {
    const char *kept = node->outputs[index].name = sl_region_format(&loader->region, "%s", name);
    if (kept && sl_map_put(&node->ports, kept, strlen(kept), &node->outputs[index])) return true;
    node->output_count = 0; /* as one that could not be built, whose readers stay silent */
    return sl_loader_no_memory(loader);
}

/* ONNX files put dots in their names, so any dot may be the one before the port. */
sl_definition *sl_loader_find(const sl_loader *loader, const char *text, const char **out_port) {
    *out_port = NULL;
    sl_definition *found = sl_map_get(&loader->names, text, strlen(text));
    for (size_t size = strnlen(text, MAX_NODE_NAME_BYTES); !found && size-- > 0;) {
        if (text[size] != '.') continue;
        found = sl_map_get(&loader->names, text, size);
        *out_port = text + size + 1;
    }
    return found;
}

bool sl_loader_is_absent(const sl_loader *loader, const sl_yaml *reference) {
    const char *port;
    const sl_definition *source =
        reference->kind == SL_YAML_SCALAR ? sl_loader_find(loader, reference->text, &port) : NULL;
    return source && source->absent;
}

static void report_unknown_name(sl_loader *loader, const sl_yaml *reference) {
    const char *text = reference->text;
    char before_dot[MAX_NODE_NAME_BYTES];
    snprintf(before_dot, sizeof before_dot, "%.*s", (int)strcspn(text, "."), text);
    sl_speller whole = {.word = text}, node = {.word = before_dot};
    for (sl_definition *d = loader->newest; d && sl_loader_spelling(loader); d = d->next) {
        if (d->entry->key == loader->subject) continue;
        sl_speller_offer(&whole, d->entry->key);
        if (strchr(text, '.')) sl_speller_offer(&node, d->entry->key);
    }
    sl_loader_report(loader, reference->place, "no input, constant or node is called '%s'%s",
                     *whole.hint ? text : before_dot, *whole.hint ? whole.hint : node.hint);
}

static void report_unknown_port(sl_loader *loader, const sl_yaml *reference,
                                const sl_definition *source, const char *port) {
    const char *name = source->entry->key;
    size_t count = source->output_count;
    if (!source->outputs[0].name) {
        sl_loader_report(loader, reference->place, "%s '%s' has no port '%s'%s", source->kind, name,
                         port, count > 1 ? "; its outputs are numbered from 0" : "");
        return;
    }
    if (!sl_loader_spelling(loader)) count = 0;
    const char **ports = sl_loader_alloc(loader, count, sizeof *ports);
    const char *what = sl_region_format(&loader->region, "port of node '%s':", name);
    if (!ports) return;
    for (size_t i = 0; i < count; i++) ports[i] = source->outputs[i].name;
    sl_loader_unknown(loader, reference->place, what ? what : "port", port, ports, count);
}

static sl_value *read_port(sl_loader *loader, const sl_yaml *reference, const sl_definition *source,
                           const char *port) {
    const sl_terminal *named = sl_map_get(&source->ports, port, strlen(port));
    if (named) return named->value;
    if (!*port || port[strspn(port, "0123456789")]) {
        report_unknown_port(loader, reference, source, port);
        return NULL;
    }
    unsigned long long index = strtoull(port, NULL, 10);
    if (index < source->output_count) return source->outputs[index].value;
    sl_loader_report(loader, reference->place, "%s '%s' has no output %s; its last is %zu",
                     source->kind, source->entry->key, port, source->output_count - 1);
    return NULL;
}

sl_value *sl_read_reference(sl_loader *loader, const sl_yaml *reference, bool may_be_absent) {
    if (reference->kind != SL_YAML_SCALAR) {
        sl_loader_expected(loader, reference, "the name of an input, constant or node");
        return NULL;
    }
    const char *port;
    const sl_definition *source = sl_loader_find(loader, reference->text, &port);
    if (!source && !loader->names_lost) report_unknown_name(loader, reference);
    if (!source || source->output_count == 0) return NULL;
    if (source->optional && !may_be_absent) {
        sl_loader_report(loader, reference->place,
                         "input '%s' is optional, so only an optional port can read it",
                         source->entry->key);
        return NULL;
    }
    return port ? read_port(loader, reference, source, port) : source->outputs[0].value;
}
