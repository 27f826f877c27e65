/* What the files of a model folder say about how to run it. */
#pragma once

#include "engine/problems.h"
#include "engine/region.h"
#include "formats/json.h"
#include "io/builtin/families.h"

/* A folder being read, and where its problems go. */
typedef struct {
    const char *path;
    sl_place place;
    sl_problems *problems;
    sl_region *region; /* owns every path made from it */
} sl_folder;

typedef struct {
    const char *tokenizer, *preprocessor; /* the path of one of them: for texts, or for pictures */
    const char *onnx, *checkpoint;        /* likewise */
    int64_t max_tokens;
    int64_t first_position; /* the position id of a text's first token */
    bool lowercase;
    json_t *config; /* config.json */
} sl_folder_layout;

/* Finds the files and the model's length. It reports every file that is missing or broken. Whatever
 * it returns, the caller ends out_layout->config with json_decref. */
sl_code sl_folder_read_layout(const sl_folder *folder, sl_folder_layout *out_layout);

/* Reads the JSON file `name`; the caller ends it with json_decref. One that is not there and not
 * `required` gives NULL and no problem. */
sl_code sl_folder_read_json(const sl_folder *folder, const char *name, bool required,
                            json_t **out_json);

/* Adds the problem that the folder needs an ONNX export, after `why`, with the command. */
sl_code sl_folder_advise_export(const sl_folder *folder, const json_t *config, const char *why);

/* Adds the problem "FOLDER: message" and returns SL_INVALID_INPUT. */
#define sl_folder_problem(folder, format, ...)                                                     \
    (sl_problem((folder)->problems, (folder)->place, "%s: " format, (folder)->path, __VA_ARGS__),  \
     sl_code_itself(SL_INVALID_INPUT))
#define sl_folder_no_memory(folder) sl_folder_problem(folder, "%s", "out of memory")
