/* The sections `sources` and `sinks`. Each kind's table of options says what is read. */
#include <string.h>

#include "io/config/loader.h"
#include "io/endpoints/kind.h"

enum { MAX_ENDPOINTS = 256, MAX_OPTIONS = 12 }; /* each endpoint takes a thread */

/* For a name that must be a key of another section. */
static const char *read_member(sl_loader *loader, const sl_yaml *value, const char *what,
                               const char *section) {
    const char *name = sl_read_text(loader, value);
    const sl_yaml *members = sl_yaml_find(loader->root, section);
    if (!name || !members || members->kind != SL_YAML_MAP) return NULL;
    if (sl_yaml_find(members, name)) return name;
    size_t count;
    const char **names = sl_loader_keys(loader, members, &count);
    if (names) sl_loader_unknown(loader, value->place, what, name, names, count);
    return NULL;
}

static const char *read_path(sl_loader *loader, sl_yaml *value) {
    if (value->kind != SL_YAML_SCALAR || strcmp(value->text, "-") != 0)
        return sl_read_path(loader, value);
    sl_loader_report(loader, value->place, "'-' is no file here; use the kind stdin or stdout");
    return NULL;
}

static const char *read_scalar(sl_loader *loader, const sl_option *option, sl_yaml *value) {
    bool flag;
    int choice;
    int64_t count;
    switch (option->type) {
    case SL_OPTION_PATH:
    case SL_OPTION_INPUT_PATHS: return read_path(loader, value);
    case SL_OPTION_COLUMNS:
    case SL_OPTION_TEXT: return sl_read_text(loader, value);
    case SL_OPTION_COUNT:
        return sl_read_integer(loader, value, 0, INT32_MAX, &count) ? value->text : NULL;
    case SL_OPTION_DURATION:
        return sl_read_duration(loader, value, option->key, &count) ? value->text : NULL;
    case SL_OPTION_FLAG:
        return !sl_read_bool(loader, value, &flag) ? NULL : flag ? "true" : "false";
    case SL_OPTION_CHOICE:
        return sl_read_choice(loader, value, option->choices, &choice) ? value->text : NULL;
    case SL_OPTION_INPUT: return read_member(loader, value, "input", "inputs");
    case SL_OPTION_OUTPUTS: return read_member(loader, value, "output", "outputs");
    case SL_OPTION_SOURCES: return read_member(loader, value, "source", "sources");
    }
    return NULL;
}

static void add_setting(sl_loader *loader, sl_endpoint *endpoint, const sl_option *option,
                        const char *entry, sl_yaml *value) {
    const char *text = read_scalar(loader, option, value);
    if (text)
        endpoint->settings.items[endpoint->settings.count++] =
            (sl_endpoint_setting){option->key, entry, text};
}

static void add_settings(sl_loader *loader, sl_endpoint *endpoint, const sl_option *option,
                         const char *entry, sl_yaml *value) {
    bool names = option->type == SL_OPTION_OUTPUTS || option->type == SL_OPTION_SOURCES ||
                 option->type == SL_OPTION_COLUMNS;
    if (!names || value->kind != SL_YAML_LIST) {
        add_setting(loader, endpoint, option, entry, value);
        return;
    }
    if (value->count == 0)
        sl_loader_report(loader, value->place, "'%s' needs at least one entry", option->key);
    SL_EACH_ITEM(item, value) add_setting(loader, endpoint, option, entry, item);
}

static void read_option(sl_loader *loader, sl_endpoint *endpoint, const sl_option *option,
                        sl_yaml *value) {
    bool by_input = option->type == SL_OPTION_INPUT_PATHS || option->type == SL_OPTION_COLUMNS;
    if (!by_input || value->kind != SL_YAML_MAP) {
        add_settings(loader, endpoint, option, "", value);
        return;
    }
    SL_EACH_ITEM(item, value) {
        const sl_yaml key = {SL_YAML_SCALAR, sl_yaml_key_place(item), .text = item->key};
        if (read_member(loader, &key, "input", "inputs"))
            add_settings(loader, endpoint, option, item->key, item);
    }
}

static void read_options(sl_loader *loader, sl_endpoint *endpoint, const sl_option options[],
                         const sl_yaml *entry) {
    const char *keys[1 + MAX_OPTIONS] = {"kind"};
    sl_yaml *values[1 + MAX_OPTIONS];
    size_t count = 0, most_settings = entry->count;
    for (; options[count].key; count++) keys[1 + count] = options[count].key;
    sl_read_keys(loader, entry, "key", keys, 1 + count, values);
    SL_EACH_ITEM(value, entry) { SL_EACH_ITEM(item, value) most_settings += 1 + item->count; }
    endpoint->settings.items = sl_loader_alloc(loader, most_settings, sizeof(sl_endpoint_setting));
    for (size_t i = 0; endpoint->settings.items && i < count; i++) {
        if (values[1 + i])
            read_option(loader, endpoint, &options[i], values[1 + i]);
        else if (options[i].required)
            sl_read_required(loader, entry, NULL, options[i].key);
    }
}

static const sl_endpoint_kind *read_kind(sl_loader *loader, const sl_yaml *entry,
                                         const sl_endpoint_kind *const kinds[]) {
    const sl_yaml *value = sl_yaml_find(entry, "kind");
    if (!sl_read_map(loader, entry) || !sl_read_required(loader, entry, value, "kind")) return NULL;
    size_t count = 0;
    while (kinds[count]) count++;
    const char **names = sl_loader_alloc(loader, count + 1, sizeof *names);
    for (size_t i = 0; names && i < count; i++) names[i] = kinds[i]->name;
    int index;
    return names && sl_read_choice(loader, value, names, &index) ? kinds[index] : NULL;
}

static void load(sl_loader *loader, const sl_yaml *section, const char *what,
                 const sl_endpoint_kind *const kinds[], sl_endpoint_list *out_list) {
    if (section->count > MAX_ENDPOINTS) {
        sl_loader_report(loader, sl_yaml_key_place(section), "a pipeline may have %d %s",
                         MAX_ENDPOINTS, section->key);
        return;
    }
    sl_endpoint_list list = {sl_loader_alloc(loader, section->count, sizeof(sl_endpoint))};
    if (!list.items) return;
    SL_EACH_ITEM(entry, section) {
        sl_loader_about(loader, NULL, NULL);
        if (!sl_read_name(loader, sl_yaml_key_place(entry), entry->key)) continue;
        sl_loader_about(loader, what, entry->key);
        const sl_endpoint_kind *kind = read_kind(loader, entry, kinds);
        if (!kind) continue;
        list.items[list.count] = (sl_endpoint){entry->key, kind->name, sl_yaml_key_place(entry)};
        read_options(loader, &list.items[list.count++], kind->options, entry);
    }
    if (sl_endpoints_keep(&list, &loader->graph->region))
        *out_list = list;
    else
        sl_loader_no_memory(loader);
}

void sl_load_sources(sl_loader *loader, sl_yaml *section) {
    load(loader, section, "source", sl_source_kinds, &loader->graph->sources);
}

void sl_load_sinks(sl_loader *loader, sl_yaml *section) {
    const sl_yaml *sources = sl_yaml_find(loader->root, "sources");
    if (section->count > 0 && (!sources || sources->count == 0))
        sl_loader_report(loader, sl_yaml_key_place(section),
                         "sinks write the results of 'sources', and there are none");
    load(loader, section, "sink", sl_sink_kinds, &loader->graph->sinks);
}
