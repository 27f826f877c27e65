/* A YAML file as a tree, with variables, aliases and merge keys resolved.
 *
 * Scalars stay text, and whoever reads one decides its type. So "${K}", which YAML needs quoted
 * inside braces, can still be a number. */
#pragma once

#include "engine/map.h"
#include "engine/problems.h"
#include "engine/region.h"

typedef enum {
    SL_YAML_BROKEN, /* its problem is reported already, and readers fail on it silently */
    SL_YAML_NULL,
    SL_YAML_SCALAR,
    SL_YAML_LIST,
    SL_YAML_MAP,
} sl_yaml_kind;

typedef struct sl_yaml {
    sl_yaml_kind kind;
    sl_place place;
    const char *key; /* in a map, where keys are unique */
    int key_line, key_column;
    const char *text;      /* of a scalar or a null */
    struct sl_yaml *items; /* of a list or a map */
    size_t count;
    bool quoted, flow; /* how it was written */
    const char *path;  /* set by whoever read it as a file's name: that file */
} sl_yaml;

#define SL_EACH_ITEM(item, parent) SL_EACH (item, *(parent))

/* The variables that a file declares itself, which come before the environment's. */
typedef struct sl_yaml_scope {
    sl_map parameters; /* from names to values, which must outlive the tree */
    /* Gets each entry of the file's `parameters` as soon as it is read, to add it above. The entry
     * itself lasts only for the call. */
    void (*declare)(struct sl_yaml_scope *scope, sl_yaml *entry);
    size_t values, bytes; /* what the file came to, once it is read */
} sl_yaml_scope;

/* The tree lives in `region` and borrows `path`, which may name a built-in file. Gives NULL, after
 * adding to `problems`, if the file is not YAML or is past a limit. Lesser problems are added, and
 * leave a tree. */
sl_yaml *sl_yaml_read(const char *path, sl_yaml_scope *scope, sl_region *region,
                      sl_problems *problems);

/* The map's entry of that key; NULL if it has none, or is not a map. */
sl_yaml *sl_yaml_find(const sl_yaml *map, const char *key);
sl_place sl_yaml_key_place(const sl_yaml *entry);
/* Whether that text, without quotes, means null. */
bool sl_yaml_spells_null(const char *text);
