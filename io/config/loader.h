/* What the parts of the config loader share.
 *
 * Loading goes on after a problem, to find the others. A function that returns false or NULL has
 * reported why, or has met something that was reported before, so no problem is told twice. */
#pragma once

#include "engine/map.h"
#include "formats/safetensors.h"
#include "io/config/config.h"
#include "io/config/document.h"

/* An input, a constant or a node: they share one set of names. */
typedef struct sl_definition {
    const char *kind; /* "input", "constant", "state" or "node" */
    sl_yaml *entry;
    /* Its results. A value is NULL if it could not be built, and so is `outputs` if not even their
     * names are known. Only a node's have names. */
    sl_terminal *outputs;
    size_t output_count;
    sl_map ports; /* the named outputs */
    bool optional;
    bool absent; /* an optional input of an inlined file, which its node leaves out */
    enum { SL_SETTLED, SL_WAITING, SL_VISITING } progress;
    const sl_yaml *anchors; /* of a state, once they are found */
    struct sl_definition *next;
} sl_definition;

/* What a file shares with all that it inlines. A zeroed one is empty. */
typedef struct {
    sl_region region;
    size_t cost;            /* of the inlined files so far, as pipeline.c counts it */
    bool exhausted;         /* a limit on that was reported */
    sl_map constants;       /* those that came from files */
    sl_map plugins;         /* from their files to their operators */
    sl_map unreadable;      /* files whose problem is reported */
    sl_map told;            /* the problems of inlined files */
    sl_safetensors weights; /* the last that was read */
    json_t *json;           /* likewise */
    const char *json_path;
} sl_assembly;

typedef struct {
    const sl_op *op;
    const char *path; /* of its plugin */
} sl_plugin_op;

typedef struct sl_loader sl_loader;

/* How a file is inlined. */
typedef struct {
    sl_loader *outer;
    sl_yaml *arguments;    /* a map of values for its parameters, or NULL */
    int64_t round;         /* from 0; -1 without `repeat` */
    const char *prefix;    /* of its names in the graph */
    const sl_group *group; /* that all its nodes join, or NULL */
    const sl_map *inputs;  /* from names to values; NULL if they could not be read */
} sl_inlining;

struct sl_loader {
    const sl_config_settings *settings;
    sl_problems *problems;
    const char *path;
    sl_graph *graph;
    sl_assembly *assembly;
    const sl_inlining *inlined; /* NULL for the outermost file, which owns the two above */
    const char *group_prefix;   /* as the names' prefix, but the same in every round; or NULL */

    sl_region region; /* ends with the loader */
    sl_yaml_scope scope;
    sl_yaml *root;
    sl_definition results; /* its `outputs` */

    sl_map names;
    sl_definition *newest;
    bool names_lost; /* a section that defines some could not be read, so any name may be right */
    sl_map groups;
    bool groups_listed; /* the file has a `groups` section, which then names them all */
    SL_ARRAY(sl_plugin_op) plugin_ops;
    bool ops_lost; /* a plugin could not be loaded, so any operator may be right */

    const char *subject_kind, *subject; /* what messages are about, or NULL */
};

/* config.c. Builds loader->graph, which the caller may take; false if there are problems. */
bool sl_loader_init(sl_loader *loader, const char *path, const sl_config_settings *settings,
                    sl_problems *problems);
/* The two steps of that, for a loader whose first fields are set: from the file to loader->root,
 * and from there to nodes. */
bool sl_loader_read(sl_loader *loader);
void sl_loader_build(sl_loader *loader);
void sl_loader_deinit(sl_loader *loader);

/* fields.c: messages, and typed reading of the tree. */
void sl_loader_about(sl_loader *loader, const char *kind, const char *subject);
void sl_loader_report(sl_loader *loader, sl_place place, const char *format, ...) SL_PRINTF(3, 4);
/* The same, as an expression that is false. */
#define sl_loader_fail(...) (sl_loader_report(__VA_ARGS__), false)
bool sl_loader_no_memory(sl_loader *loader);
/* Says what the value should have been, and returns false. */
bool sl_loader_expected(sl_loader *loader, const sl_yaml *value, const char *expected);
/* Whether a search for the nearest spelling is still worth its time. */
bool sl_loader_spelling(const sl_loader *loader);
/* Reports that `word` is not one of `names`, with the nearest, or else the list. Returns the index
 * of the nearest, or -1. */
int sl_loader_unknown(sl_loader *loader, sl_place place, const char *what, const char *word,
                      const char *const names[], size_t count);
/* Zeroed memory that ends with the loader. */
void *sl_loader_alloc(sl_loader *loader, size_t count, size_t size);

/* The keys of a map; none for NULL or any other value. NULL without memory. */
const char **sl_loader_keys(sl_loader *loader, const sl_yaml *map, size_t *out_count);

/* A map; a null counts as an empty one. */
bool sl_read_map(sl_loader *loader, const sl_yaml *value);
/* Sets out_values[i] to the entry of keys[i], or NULL; false if the map has any other. A key that
 * seems misspelt gets a broken value, so that it is not reported as missing too. */
bool sl_read_keys(sl_loader *loader, const sl_yaml *map, const char *what, const char *const keys[],
                  size_t count, sl_yaml *out_values[]);
/* Reports a key that `map` must have, if `value` is NULL. */
bool sl_read_required(sl_loader *loader, const sl_yaml *map, const sl_yaml *value, const char *key);
const char *sl_read_text(sl_loader *loader, const sl_yaml *value);
/* Checks text that names something. */
bool sl_read_name(sl_loader *loader, sl_place place, const char *name);
/* Whether a path means the same in any folder. */
bool sl_config_is_anchored(const char *path);
/* A file's name, joined to the config's folder. It lives as long as the graph. */
const char *sl_read_path(sl_loader *loader, sl_yaml *value);
bool sl_read_integer(sl_loader *loader, const sl_yaml *value, int64_t least, int64_t most,
                     int64_t *out);
bool sl_read_real(sl_loader *loader, const sl_yaml *value, double *out);
bool sl_read_duration(sl_loader *loader, const sl_yaml *value, const char *key, int64_t *out_ns);
bool sl_read_bool(sl_loader *loader, const sl_yaml *value, bool *out);
bool sl_read_choice(sl_loader *loader, const sl_yaml *value, const char *const choices[], int *out);
bool sl_read_dtype(sl_loader *loader, const sl_yaml *value, sl_dtype *out);
bool sl_parse_bool(const char *text, bool *out); /* reports nothing */
/* The type that a scalar's spelling suggests: bool, int64, float32 or string. */
sl_dtype sl_spelt_dtype(const char *text);

/* names.c */
sl_definition *sl_loader_define(sl_loader *loader, const char *kind, sl_yaml *entry);
/* What the graph calls something that this file names. It ends with the loader. */
const char *sl_loader_qualify(sl_loader *loader, const char *name);
/* Gives a definition `count` outputs, for the caller to fill. */
bool sl_loader_allot(sl_loader *loader, sl_definition *definition, size_t count);
bool sl_loader_name_port(sl_loader *loader, sl_definition *node, size_t index, const char *name);
/* What NAME or NAME.PORT refers to, or NULL. It reports nothing. *out_port may become NULL. */
sl_definition *sl_loader_find(const sl_loader *loader, const char *text, const char **out_port);
/* Whether a reference names an input that an inlined file's node leaves out. */
bool sl_loader_is_absent(const sl_loader *loader, const sl_yaml *reference);
/* The value that a reference names. Only if may_be_absent can that be an optional input. */
sl_value *sl_read_reference(sl_loader *loader, const sl_yaml *reference, bool may_be_absent);

/* assembly.c: the files that constants and parameters come from. What these give lasts until their
 * next call. `place` is where a problem is reported, once for each file. */
const sl_safetensors *sl_loader_weights(sl_loader *loader, const char *path, sl_place place);
const json_t *sl_loader_json(sl_loader *loader, const char *path, sl_place place);
void sl_assembly_destroy(sl_assembly *assembly);

/* parameters.c */
void sl_declare_parameter(sl_yaml_scope *scope, sl_yaml *entry);
/* Whether an inlined file has a parameter for each value that it is given. */
bool sl_check_arguments(sl_loader *loader);

/* The sections, each in the file of its name. */
void sl_load_plugins(sl_loader *loader, sl_yaml *section);
void sl_load_inputs(sl_loader *loader, sl_yaml *section);
void sl_load_constants(sl_loader *loader, sl_yaml *section);
void sl_load_groups(sl_loader *loader, sl_yaml *section);
void sl_load_nodes(sl_loader *loader, sl_yaml *section);
void sl_load_sources(sl_loader *loader, sl_yaml *section); /* these two in endpoints.c */
void sl_load_sinks(sl_loader *loader, sl_yaml *section);
/* The operator of that name from one of this file's plugins, or NULL. */
const sl_op *sl_loader_plugin_op(const sl_loader *loader, const char *name);
/* Whether text can name a symbolic dimension. */
bool sl_config_is_symbol(const char *text);
/* A constant from a map as in the `constants` section. */
sl_value *sl_read_constant(sl_loader *loader, const char *name, sl_yaml *map);
/* The group that a node names. */
const sl_group *sl_read_group(sl_loader *loader, const sl_yaml *value);

/* literal.c: a constant from a scalar or nested lists. */
sl_value *sl_read_literal(sl_loader *loader, const char *name, const sl_yaml *value,
                          sl_dtype dtype);
/* The narrowest of sl_spelt_dtype's types that holds all of a literal. */
sl_dtype sl_literal_dtype(const sl_yaml *value);
