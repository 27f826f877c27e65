#include <stddef.h>
#include <string.h>

#include "engine/plan.h"
#include "io/config/loader.h"

enum { MAX_GROUPS = 1024, MAX_KEYS = 8, MAX_CAPACITY = 1 << 20 };

/* A table of settings ends with a zeroed entry. */
typedef struct setting {
    const char *key;
    void (*read)(sl_loader *loader, const sl_yaml *value, const struct setting *self,
                 sl_group *group);
    size_t offset; /* of a count in sl_group */
    int64_t most;
    const struct setting *inner;
} setting;

static void read_settings(sl_loader *loader, const sl_yaml *map, const setting *self,
                          sl_group *group) {
    const char *keys[MAX_KEYS] = {0};
    sl_yaml *values[MAX_KEYS];
    size_t count = 0;
    for (; self->inner[count].key; count++) keys[count] = self->inner[count].key;
    sl_read_keys(loader, map, "key", keys, count, values);
    for (size_t i = 0; i < count; i++)
        if (values[i]) self->inner[i].read(loader, values[i], &self->inner[i], group);
}

static void read_count(sl_loader *loader, const sl_yaml *value, const setting *self,
                       sl_group *group) {
    sl_read_integer(loader, value, 1, self->most, (int64_t *)((char *)group + self->offset));
}

static void read_replicas(sl_loader *loader, const sl_yaml *value, const setting *self,
                          sl_group *group) {
    int64_t replicas;
    if (sl_read_integer(loader, value, 1, self->most, &replicas)) group->replicas = (int)replicas;
}

static void read_device(sl_loader *loader, const sl_yaml *value, const setting *self,
                        sl_group *group) {
    (void)self;
    const char *text = sl_read_text(loader, value);
    if (text && !(group->device = sl_region_format(&loader->graph->region, "%s", text)))
        sl_loader_no_memory(loader);
}

static void read_cores(sl_loader *loader, const sl_yaml *value, const setting *self,
                       sl_group *group) {
    if (value->kind == SL_YAML_LIST && value->count > 0) {
        SL_EACH_ITEM(item, value) read_cores(loader, item, self, group);
        return;
    }
    sl_cores cores;
    sl_status st;
    if (value->kind != SL_YAML_SCALAR)
        sl_loader_expected(loader, value, "cores such as 0-3 or [0, 2]");
    else if (sl_parse_cores(value->text, &cores, &st) != SL_OK)
        sl_loader_report(loader, value->place, "'%s': %s", self->key, st.text);
    else
        for (size_t i = 0; i < SL_COUNT_OF(cores.bits); i++) group->cores.bits[i] |= cores.bits[i];
}

static void read_wait(sl_loader *loader, const sl_yaml *value, const setting *self,
                      sl_group *group) {
    sl_read_duration(loader, value, self->key, &group->wait_ns);
}

static void read_when_full(sl_loader *loader, const sl_yaml *value, const setting *self,
                           sl_group *group) {
    (void)self;
    int choice;
    if (sl_read_choice(loader, value, sl_when_full_names, &choice))
        group->when_full = (sl_when_full)choice;
}

static void read_precision(sl_loader *loader, const sl_yaml *value, const setting *self,
                           sl_group *group) {
    (void)self;
    int choice;
    group->sets_precision = sl_read_choice(loader, value, sl_precision_names, &choice);
    if (group->sets_precision) group->precision = (sl_precision)choice;
}

static void read_fuse(sl_loader *loader, const sl_yaml *value, const setting *self,
                      sl_group *group) {
    (void)self;
    bool fuse;
    if (sl_read_bool(loader, value, &fuse)) group->no_fuse = !fuse;
}

static const setting batch_settings[] = {
    {"max_rows", read_count, offsetof(sl_group, max_rows), INT32_MAX},
    {"max_tokens", read_count, offsetof(sl_group, max_tokens), INT32_MAX},
    {"wait", read_wait},
    {0},
};
static const setting queue_settings[] = {
    {"capacity", read_count, offsetof(sl_group, capacity), MAX_CAPACITY},
    {"when_full", read_when_full},
    {0},
};
static const setting group_settings[] = {
    {"device", read_device},
    {"precision", read_precision},
    {"fuse", read_fuse},
    {"cores", read_cores},
    {"replicas", read_replicas, .most = SL_MAX_CORES},
    {"batch", read_settings, .inner = batch_settings},
    {"queue", read_settings, .inner = queue_settings},
    {0},
};

static sl_group *graph_group(sl_loader *loader, const char *name, sl_place place) {
    const char *prefix = loader->group_prefix ? loader->group_prefix : "";
    const char *whole = sl_region_format(&loader->region, "%s%s", prefix, name);
    sl_group *group = whole ? sl_graph_group(loader->graph, whole) : NULL;
    if (!group) {
        sl_loader_no_memory(loader);
    } else if (loader->graph->groups.count > MAX_GROUPS) {
        sl_loader_report(loader, place, "a pipeline may have %d groups", MAX_GROUPS);
        loader->graph->groups.count--;
        return NULL;
    }
    return group;
}

/* An inlined file's group may be there already, from an earlier round or from the outer file. That
 * one keeps its settings, and *out_fresh, which takes this file's, is then a spare. */
static sl_group *add_group(sl_loader *loader, const char *name, sl_place place,
                           sl_group **out_fresh) {
    sl_group *spare = sl_loader_alloc(loader, 1, sizeof *spare);
    if (!spare || !sl_read_name(loader, place, name)) return NULL;
    bool overruled = loader->inlined && loader->inlined->group;
    sl_group *group = overruled ? spare : graph_group(loader, name, place);
    if (!group) return NULL;
    if (!sl_map_put(&loader->groups, name, strlen(name), group)) {
        sl_loader_no_memory(loader);
        return NULL;
    }
    *out_fresh = group->place.file ? spare : group;
    (*out_fresh)->place = place;
    return group;
}

void sl_load_groups(sl_loader *loader, sl_yaml *section) {
    loader->groups_listed = section->count > 0;
    SL_EACH_ITEM(entry, section) {
        sl_loader_about(loader, NULL, NULL);
        sl_group *group = NULL;
        add_group(loader, entry->key, sl_yaml_key_place(entry), &group);
        sl_loader_about(loader, "group", entry->key);
        if (group) read_settings(loader, entry, &(setting){.inner = group_settings}, group);
    }
}

const sl_group *sl_read_group(sl_loader *loader, const sl_yaml *value) {
    const char *name = sl_read_text(loader, value);
    if (!name) return NULL;
    const sl_group *group = sl_map_get(&loader->groups, name, strlen(name));
    if (group) return group;
    if (!loader->groups_listed) return add_group(loader, name, value->place, &(sl_group *){NULL});
    const sl_yaml *section = sl_yaml_find(loader->root, "groups");
    sl_speller speller = {.word = name};
    if (sl_loader_spelling(loader))
        SL_EACH_ITEM(listed, section) sl_speller_offer(&speller, listed->key);
    sl_loader_report(loader, value->place, "'groups' has no entry '%s'%s", name, speller.hint);
    return NULL;
}
