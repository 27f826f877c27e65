/* The head of a model that outputs hidden states: pooling and normalisation, as the files of
 * sentence-transformers describe them. */
#include <string.h>

#include "engine/log.h"
#include "io/model/build.h"
#include "nodes/nn/ops.h"
#include "nodes/text/ops.h"

enum { NO_MODE = -1 };

static const struct {
    const char *name, *flag; /* newer and older pooling files */
    int mode;
} modes[] = {
    {"mean", "pooling_mode_mean_tokens", SL_POOL_MEAN},
    {"cls", "pooling_mode_cls_token", SL_POOL_CLS},
};

enum { TRANSFORMER, POOLING, NORMALIZE, MODULE_COUNT }; /* in the order in which they must stand */
static const char *const module_names[] = {"Transformer", "Pooling", "Normalize"};

typedef struct {
    const char *pooling_file;
    bool pooling_listed; /* in modules.json, so that the file must be there */
    bool normalize;
} recipe;

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The package has moved its classes between submodules, so only the two ends of a type count. */
static int module_kind(const char *type) {
    for (int kind = 0; kind < MODULE_COUNT && starts_with(type, "sentence_transformers."); kind++)
        if (strcmp(strrchr(type, '.') + 1, module_names[kind]) == 0) return kind;
    return -1;
}

static sl_code read_modules(const sl_folder *folder, const json_t *modules, recipe *r) {
    if (!json_is_array(modules))
        return sl_folder_problem(folder, "%s", "modules.json must hold a list");
    r->normalize = false;
    int previous = -1;
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *type = sl_json_text(json_array_get(modules, i), "type", "");
        const char *path = sl_json_text(json_array_get(modules, i), "path", "");
        int kind = module_kind(type);
        if (kind <= previous)
            return sl_folder_problem(
                folder,
                "modules.json: the module '%s' is not supported%s; supported, in this order: "
                "Transformer, Pooling, Normalize",
                type, kind < 0 ? "" : " in that place");
        previous = kind;
        r->normalize = kind == NORMALIZE;
        if (kind != POOLING) continue;
        if (*path == '/' || strstr(path, ".."))
            return sl_folder_problem(
                folder, "modules.json: the path '%s' must stay inside the folder", path);
        r->pooling_listed = true;
        r->pooling_file =
            sl_region_format(folder->region, "%s%sconfig.json", path, *path ? "/" : "");
        if (!r->pooling_file) return sl_folder_no_memory(folder);
    }
    return SL_OK;
}

/* `source` says where the name was found. */
static sl_code choose_mode(const sl_folder *folder, const char *source, const char *name,
                           int *mode) {
    if (*mode != NO_MODE)
        return sl_folder_problem(
            folder, "%s: joining '%s' to another pooling mode is not supported", source, name);
    for (size_t i = 0; i < SL_COUNT_OF(modes); i++)
        if (strcmp(name, modes[i].name) == 0 || strcmp(name, modes[i].flag) == 0)
            *mode = modes[i].mode;
    if (*mode != NO_MODE) return SL_OK;
    return sl_folder_problem(
        folder, "%s: the pooling mode '%s' is not supported; supported: mean, cls", source, name);
}

static sl_code read_pooling(const sl_folder *folder, const char *file, json_t *json, int *mode) {
    const json_t *named = json_object_get(json, "pooling_mode");
    if (json_is_string(named)) return choose_mode(folder, file, json_string_value(named), mode);
    for (size_t i = 0; i < json_array_size(named); i++) {
        const char *name = json_string_value(json_array_get(named, i));
        SL_TRY(choose_mode(folder, file, name ? name : "", mode));
    }
    if (*mode != NO_MODE) return SL_OK;
    const char *key;
    json_t *value;
    json_object_foreach(json, key, value) {
        if (starts_with(key, "pooling_mode_") && json_is_true(value))
            SL_TRY(choose_mode(folder, file, key, mode));
    }
    return *mode != NO_MODE ? SL_OK
                            : sl_folder_problem(folder, "%s turns no pooling mode on", file);
}

static sl_code find_mode(const sl_model_build *build, const recipe *r, int *out_mode) {
    const sl_folder *folder = &build->folder;
    *out_mode = NO_MODE;
    if (build->settings->pooling)
        return choose_mode(folder, "--pooling", build->settings->pooling, out_mode);
    json_t *json;
    SL_TRY(sl_folder_read_json(folder, r->pooling_file, r->pooling_listed, &json));
    if (!json) {
        sl_log(SL_LOG_WARNING,
               "%s has no %s; pooling by the mean is a guess. --pooling mean or --pooling cls "
               "settles it",
               build->use->source, r->pooling_file);
        *out_mode = SL_POOL_MEAN;
        return SL_OK;
    }
    sl_code code = read_pooling(folder, r->pooling_file, json, out_mode);
    json_decref(json);
    return code;
}

static sl_code add_embedding(const sl_model_build *build, sl_value *hidden,
                             sl_model_outputs *out_outputs) {
    recipe r = {.pooling_file = "1_Pooling/config.json", .normalize = true};
    json_t *modules;
    SL_TRY(sl_folder_read_json(&build->folder, "modules.json", false, &modules));
    sl_code code = modules ? read_modules(&build->folder, modules, &r) : SL_OK;
    json_decref(modules);
    SL_TRY(code);
    int mode;
    SL_TRY(find_mode(build, &r, &mode));

    sl_value *inputs[] = {sl_model_cast(build, hidden, "hidden", SL_F32),
                          build->tokenize->out[SL_TOKENIZE_MASK]};
    sl_model_attr attrs[] = {{"mode", mode}, {"normalize", r.normalize}, {0}};
    sl_value *embedding = sl_model_add(build, &sl_op_pool, "pool", inputs, 2, attrs);
    *out_outputs = (sl_model_outputs){{{"embedding", embedding}}, 1};
    return embedding ? SL_OK : SL_INVALID_INPUT;
}

static int find_hidden_states(const sl_model_build *build) {
    static const char *const usual[] = {"last_hidden_state", "token_embeddings"};
    for (size_t u = 0; u < SL_COUNT_OF(usual); u++) {
        int named = sl_model_find_output(build, usual[u]);
        if (named >= 0) return named;
    }
    /* A tagger's or a language model's logits have three axes too, and the hidden states that may
     * come with them start at the first layer. */
    for (int i = 0; i < build->ports->output_count; i++)
        if (strstr(build->ports->outputs[i], "logits")) return -1;
    bool headed = sl_config_is_for(build->layout.config, "For");
    for (int i = 0; i < build->ports->output_count; i++) {
        const sl_tensor *type = &build->results[i]->tensor;
        if (type->rank != 3) continue;
        return !headed || type->shape[2] == sl_model_hidden_size(build) ? i : -1;
    }
    return -1;
}

const sl_model_head sl_embedding_head = {find_hidden_states, add_embedding};
