/* Gives each entry of `parameters` its value, for ${NAME} in the rest of the file. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/config/loader.h"
#include "io/config/variables.h"

enum { DEFAULT, ENV, FILE_KEY, KEY, PATH, CHOICES, OTHERWISE, KEY_COUNT };
static const char *const keys[KEY_COUNT] = {"default", "env",     "file",     "key",
                                            "path",    "choices", "otherwise"};

static const char round_name[] = "index";

typedef struct {
    sl_loader *loader;
    const sl_yaml *entry;
    sl_yaml *values[KEY_COUNT];
    bool is_path;
    const char *origin; /* what messages call the value */
} declaration;

/* Stands for a value whose problem is reported. NULL stands for none. */
static const sl_yaml broken = {SL_YAML_BROKEN};

static const sl_yaml *scalar_of(const declaration *d, const char *text) {
    sl_yaml *value = sl_loader_alloc(d->loader, 1, sizeof *value);
    if (!value) return &broken;
    *value = (sl_yaml){SL_YAML_SCALAR, d->entry->place, .text = text};
    return text || sl_loader_no_memory(d->loader) ? value : &broken;
}

/* From the working folder to a path that means the same in whichever file it ends up. */
static const sl_yaml *anchored(const declaration *d, const char *path) {
    if (!path) return &broken;
    char folder[PATH_MAX] = "";
    if (!sl_config_is_anchored(path) && !getcwd(folder, sizeof folder)) {
        sl_loader_report(d->loader, d->entry->place, "cannot name the working folder: %s",
                         strerror(errno));
        return &broken;
    }
    return scalar_of(d, sl_region_format(&d->loader->region, "%s%s%s", folder,
                                         strlen(folder) > 1 ? "/" : "", path));
}

/* `writer` is the file in which the value stands. */
static const sl_yaml *as_written(const declaration *d, sl_loader *writer, sl_yaml *value) {
    return value && d->is_path ? anchored(d, sl_read_path(writer, value)) : value;
}

static const sl_yaml *from_node(declaration *d) {
    const sl_inlining *use = d->loader->inlined;
    if (!use) return NULL;
    if (use->round >= 0 && strcmp(d->entry->key, round_name) == 0)
        return scalar_of(d, sl_region_format(&d->loader->region, "%" PRId64, use->round));
    sl_yaml *given = use->arguments ? sl_yaml_find(use->arguments, d->entry->key) : NULL;
    return as_written(d, use->outer, given);
}

static const sl_yaml *from_environment(declaration *d) {
    if (!d->values[ENV]) return NULL;
    const char *name = sl_read_text(d->loader, d->values[ENV]), *text = NULL;
    if (!name) return &broken;
    sl_status st;
    if (sl_variables_getenv(name, &text, &st) != SL_OK) {
        sl_loader_report(d->loader, d->values[ENV]->place, "%s", st.text);
        return &broken;
    }
    if (!text || !*text) return NULL;
    d->origin = name;
    return d->is_path ? anchored(d, text)
                      : scalar_of(d, sl_region_format(&d->loader->region, "%s", text));
}

/* The shorter spelling where it means the same number. */
static const char *number_text(sl_region *region, double number) {
    const char *text = sl_region_format(region, "%.15g", number);
    return text && strtod(text, NULL) == number ? text : sl_region_format(region, "%.17g", number);
}

/* Unless the key is there as it is, each dot in it steps into a map or a list. */
static const json_t *find_member(const json_t *json, const char *key) {
    if (json_object_get(json, key)) return json_object_get(json, key);
    for (;; key++) {
        const size_t size = strcspn(key, ".");
        const bool numbered = json_is_array(json) && size > 0 && strspn(key, "0123456789") == size;
        json = numbered ? json_array_get(json, strtoul(key, NULL, 10))
                        : json_object_getn(json, key, size);
        key += size;
        if (!*key) return json;
    }
}

static const sl_yaml *from_file(declaration *d) {
    sl_loader *loader = d->loader;
    if (!d->values[FILE_KEY]) return NULL;
    const char *path = sl_read_path(loader, d->values[FILE_KEY]);
    const char *key = sl_read_text(loader, d->values[KEY]);
    const json_t *json =
        path && key ? sl_loader_json(loader, path, d->values[FILE_KEY]->place) : NULL;
    if (!json) return &broken;
    const json_t *found = find_member(json, key);
    if (!found || json_is_null(found)) return NULL;
    d->origin = key;
    if (json_is_number(found))
        return scalar_of(d, number_text(&loader->region, json_number_value(found)));
    if (json_is_boolean(found)) return scalar_of(d, json_is_true(found) ? "true" : "false");
    if (json_is_string(found))
        return scalar_of(d, sl_region_format(&loader->region, "%s", json_string_value(found)));
    sl_loader_report(loader, d->values[KEY]->place,
                     "%s: '%s' must be a number, text, true or false", path, key);
    return &broken;
}

static const sl_yaml *from_default(declaration *d) {
    return as_written(d, d->loader, d->values[DEFAULT]);
}

static const sl_yaml *from_nowhere(declaration *d) {
    const sl_place place = sl_yaml_key_place(d->entry);
    if (d->values[FILE_KEY])
        sl_loader_report(d->loader, place, "%s has no '%s'", d->values[FILE_KEY]->path,
                         d->values[KEY]->text);
    else if (d->values[ENV])
        sl_loader_report(d->loader, place, "it has no value; set the environment variable %s%s",
                         d->values[ENV]->text,
                         d->loader->inlined ? ", or give it in the node's 'parameters'" : "");
    else
        sl_loader_report(d->loader, place,
                         "it has no default, so a pipeline node must give it in 'parameters'");
    return &broken;
}

/* The first that has a value gives it. */
static const sl_yaml *(*const sources[])(declaration *d) = {
    from_node, from_environment, from_file, from_default, from_nowhere,
};

/* A list names the values that are allowed, and a map also says what each stands for. */
static const sl_yaml *choose(const declaration *d, const sl_yaml *value) {
    sl_loader *loader = d->loader;
    const sl_yaml *choices = d->values[CHOICES];
    if (choices->count == 0) {
        sl_loader_expected(loader, choices, "a list or a map with at least one entry");
        return &broken;
    }
    const char **names = sl_loader_alloc(loader, choices->count, sizeof *names);
    if (!names || !sl_read_text(loader, value)) return &broken;
    for (size_t i = 0; i < choices->count; i++) {
        const sl_yaml *choice = &choices->items[i];
        names[i] = choice->key ? choice->key : sl_read_text(loader, choice);
        if (!names[i]) return &broken;
        if (strcmp(names[i], value->text) == 0) return choice;
    }
    if (d->values[OTHERWISE]) return d->values[OTHERWISE];
    sl_loader_unknown(loader, sl_yaml_key_place(d->entry), d->origin, value->text, names,
                      choices->count);
    return &broken;
}

static bool read_declaration(declaration *d, sl_yaml *entry) {
    sl_loader *loader = d->loader;
    if (!*entry->key || entry->key[sl_variables_name_size(entry->key)])
        return sl_loader_fail(loader, sl_yaml_key_place(entry),
                              "its name may hold only letters, digits and _");
    if (entry->kind != SL_YAML_MAP) {
        if (entry->kind == SL_YAML_NULL) return true;
        d->values[DEFAULT] = sl_region_copy(&loader->region, entry, sizeof *entry);
        return d->values[DEFAULT] || sl_loader_no_memory(loader);
    }
    if (!sl_read_keys(loader, entry, "key", keys, KEY_COUNT, d->values)) return false;
    if (!d->values[FILE_KEY] != !d->values[KEY])
        return sl_loader_fail(loader, entry->place, "give both 'file' and 'key', or neither");
    if (d->values[OTHERWISE] && !d->values[CHOICES])
        return sl_loader_fail(loader, entry->place, "'otherwise' needs 'choices'");
    return !d->values[PATH] || sl_read_bool(loader, d->values[PATH], &d->is_path);
}

void sl_declare_parameter(sl_yaml_scope *scope, sl_yaml *entry) {
    sl_loader *loader = SL_CONTAINER_OF(scope, sl_loader, scope);
    sl_loader_about(loader, "parameter", entry->key);
    declaration d = {loader, entry, .origin = "value"};
    const sl_yaml *value = read_declaration(&d, entry) ? NULL : &broken;
    for (size_t i = 0; !value; i++) value = sources[i](&d);
    if (d.values[CHOICES] && value->kind != SL_YAML_BROKEN) value = choose(&d, value);
    if (!sl_map_put(&scope->parameters, entry->key, strlen(entry->key), (void *)value))
        sl_loader_no_memory(loader);
}

bool sl_check_arguments(sl_loader *loader) {
    const sl_inlining *use = loader->inlined;
    if (!use->arguments) return true;
    const sl_yaml *index = use->round >= 0 ? sl_yaml_find(use->arguments, round_name) : NULL;
    if (index)
        return sl_loader_fail(use->outer, sl_yaml_key_place(index),
                              "'repeat' sets the parameter '%s'", round_name);
    size_t count;
    const char **names = sl_loader_keys(loader, sl_yaml_find(loader->root, "parameters"), &count);
    bool sound = names != NULL;
    SL_EACH_ITEM(given, use->arguments) {
        if (!names || sl_map_get(&loader->scope.parameters, given->key, strlen(given->key)))
            continue;
        sl_loader_unknown(use->outer, sl_yaml_key_place(given), "parameter", given->key, names,
                          count);
        sound = false;
    }
    return sound;
}
