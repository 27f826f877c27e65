/* Model folders, laid out as on the Hugging Face hub, as graphs from a text or a picture to the
 * model's answer. */
#pragma once

#include "engine/graph.h"
#include "engine/map.h"

/* One use of a model folder inside a graph. */
typedef struct {
    const char *source;    /* a folder, or hf:ORG/NAME[@REVISION] */
    const char *prefix;    /* the nodes are named PREFIX/NAME; NULL for NAME alone */
    const sl_group *group; /* of every node added, or NULL */
    sl_place place;        /* where the model is named; its file must live as long as the graph */
    sl_value *text;        /* string [rows]; for an image classifier, bytes [rows] */
    sl_value *text_pair;   /* string [rows], or NULL */
} sl_model_use;

/* A built-in pipeline file in the place of a folder's ONNX model. */
typedef struct {
    const char *path, *folder;
    const sl_model_use *model;
    const sl_map *inputs; /* from names to values */
} sl_builtin_use;

/* Appends that file's nodes, and gives its first output, whose name lives as long as the graph. */
typedef sl_code sl_builtin_inliner(sl_graph *graph, const sl_builtin_use *use,
                                   sl_terminal *out_result, sl_problems *problems);

typedef struct {
    const char *pooling;                /* "mean" or "cls"; NULL leaves it to the folder */
    bool progress;                      /* show downloads on standard error */
    sl_builtin_inliner *inline_builtin; /* the config loader's, which in turn depends on this one */
} sl_model_settings;

enum { SL_MODEL_MAX_OUTPUTS = 5 };

/* The names are static. */
typedef struct {
    sl_terminal items[SL_MODEL_MAX_OUTPUTS];
    size_t count;
    size_t spare; /* of those, the last: large ones that only a pipeline file can ask for */
} sl_model_outputs;

/* Appends the tokenizer, the model and its head to `graph`. A failure is added to `problems` and
 * may leave some nodes behind. */
sl_code sl_model_inline(sl_graph *graph, const sl_model_use *use, const sl_model_settings *settings,
                        sl_model_outputs *out_outputs, sl_problems *problems);

/* A graph called `name` that holds the model alone, with the input `image`, or `text` and,
 * optionally, `text_pair`. Gives NULL after adding to `problems`. */
sl_graph *sl_model_load(const char *source, const char *name, const sl_model_settings *settings,
                        sl_problems *problems);
