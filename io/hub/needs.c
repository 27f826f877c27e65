#include "io/hub/needs.h"

#include <jansson.h>
#include <string.h>

#include "engine/map.h"
#include "formats/json.h"
#include "formats/onnx/file.h"
#include "io/builtin/families.h"

typedef struct {
    const sl_hub_cache *cache;
    const char *repository;
    sl_hub_provide *provide;
    void *context;
    sl_status *st;
    json_t *config;
    const char *model_folder; /* empty, or ends in a slash */
    sl_map locations;         /* of the weights that were asked for already */
} gathering;

static sl_code optional(const gathering *g, const char *file, bool *out_present) {
    if (!sl_hub_name_safe(file))
        return sl_fail(g->st, SL_INVALID_INPUT,
                       "the model names a file that is not inside its folder: '%s'", file);
    return g->provide(g->context, file, out_present, g->st);
}

static sl_code required(const gathering *g, const char *file) {
    bool present;
    SL_TRY(optional(g, file, &present));
    return present ? SL_OK : sl_fail(g->st, SL_NOT_FOUND, "the repository has no %s", file);
}

static const char *without_dot(const char *path) {
    while (strncmp(path, "./", 2) == 0) path += 2;
    return path;
}

/* Sets *out_path to the Pooling module's settings, if modules.json lists one. */
static void find_pooling(const gathering *g, sl_hub_path *out_path) {
    json_t *modules = json_load_file(sl_hub_cache_file(g->cache, "modules.json").text, 0, NULL);
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        const char *type = json_string_value(json_object_get(module, "type"));
        const char *path = json_string_value(json_object_get(module, "path"));
        const char *dot = type ? strrchr(type, '.') : NULL;
        if (!type || !path || strcmp(dot ? dot + 1 : type, "Pooling") != 0) continue;
        bool bare = *path && path[strlen(path) - 1] != '/';
        *out_path = sl_hub_path_of("%s%sconfig.json", path, bare ? "/" : "");
    }
    json_decref(modules);
}

static sl_code advise_export(const gathering *g, const char *lack) {
    return sl_fail(
        g->st, SL_NOT_FOUND,
        "the repository has no %s; make a folder with: optimum-cli export onnx --task %s "
        "--model %s FOLDER",
        lack, sl_export_task(g->config), g->repository);
}

/* The files that older repositories have in the place of tokenizer.json. */
static sl_code gather_vocabulary(const gathering *g) {
    bool present;
    SL_TRY(optional(g, "vocab.txt", &present));
    if (!present) {
        SL_TRY(optional(g, "vocab.json", &present));
        if (present) SL_TRY(optional(g, "merges.txt", &present));
    }
    if (!present)
        return advise_export(g, "tokenizer.json, vocab.txt, or vocab.json with merges.txt");
    SL_TRY(optional(g, "special_tokens_map.json", &present));
    return optional(g, "added_tokens.json", &present);
}

static sl_code gather_settings(const gathering *g) {
    if (sl_config_is_timm(g->config)) return SL_OK;
    if (sl_config_classifies_images(g->config)) return required(g, "preprocessor_config.json");
    bool present;
    SL_TRY(optional(g, "tokenizer.json", &present));
    if (!present) SL_TRY(gather_vocabulary(g));
    SL_TRY(optional(g, "tokenizer_config.json", &present));
    SL_TRY(optional(g, "sentence_bert_config.json", &present));
    SL_TRY(optional(g, "config_sentence_transformers.json", NULL));
    SL_TRY(optional(g, "modules.json", &present));
    sl_hub_path pooling = {"1_Pooling/config.json"};
    if (present) find_pooling(g, &pooling);
    return optional(g, without_dot(pooling.text), &present);
}

static sl_code gather_tensor(gathering *g, const Onnx__TensorProto *tensor) {
    if (!tensor || tensor->data_location != ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return SL_OK;
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        if (strcmp(sl_onnx_text(tensor->external_data[i]->key), "location") != 0) continue;
        const char *location = without_dot(sl_onnx_text(tensor->external_data[i]->value));
        if (sl_map_get(&g->locations, location, strlen(location))) continue;
        if (!sl_map_put(&g->locations, location, strlen(location), g)) return sl_no_memory(g->st);
        SL_TRY(required(g, sl_hub_path_of("%s%s", g->model_folder, location).text));
    }
    return SL_OK;
}

static sl_code gather_graph(gathering *g, const Onnx__GraphProto *graph);

static sl_code gather_nodes(gathering *g, Onnx__NodeProto *const nodes[], size_t count) {
    for (size_t n = 0; n < count; n++) {
        for (size_t a = 0; a < nodes[n]->n_attribute; a++) {
            const Onnx__AttributeProto *attribute = nodes[n]->attribute[a];
            SL_TRY(gather_tensor(g, attribute->t));
            if (attribute->g) SL_TRY(gather_graph(g, attribute->g));
        }
    }
    return SL_OK;
}

static sl_code gather_graph(gathering *g, const Onnx__GraphProto *graph) {
    for (size_t i = 0; i < graph->n_initializer; i++)
        SL_TRY(gather_tensor(g, graph->initializer[i]));
    return gather_nodes(g, graph->node, graph->n_node);
}

/* Files of weights may have any name, so only the model can tell which they are. */
static sl_code gather_weights(gathering *g, const char *model) {
    sl_onnx_file file = {0};
    sl_hub_path path = sl_hub_cache_file(g->cache, model);
    sl_code code = sl_onnx_file_open(&file, path.text, g->st);
    if (code != SL_OK) sl_context(g->st, "%s", model);
    if (code == SL_OK) code = gather_graph(g, file.model->graph);
    for (size_t i = 0; code == SL_OK && i < file.model->n_functions; i++)
        code = gather_nodes(g, file.model->functions[i]->node, file.model->functions[i]->n_node);
    sl_map_deinit(&g->locations);
    sl_onnx_file_close(&file);
    return code;
}

/* No weights are fetched that nothing could run. */
static sl_code gather_checkpoint(const gathering *g) {
    bool present = false;
    if (sl_config_is_built_in(g->config)) SL_TRY(optional(g, "model.safetensors", &present));
    if (present) return SL_OK;
    sl_text lack = {"model.onnx or onnx/model.onnx, "};
    if (sl_config_is_built_in(g->config))
        sl_text_append(&lack, "nor a model.safetensors");
    else
        sl_text_append(&lack, "and the model type '%.40s' is not built in",
                       sl_config_type(g->config));
    return advise_export(g, lack.text);
}

static sl_code gather_model(gathering *g) {
    static const char *const folders[] = {"", "onnx/"};
    for (size_t i = 0; i < SL_COUNT_OF(folders); i++) {
        g->model_folder = folders[i];
        sl_hub_path model = sl_hub_path_of("%smodel.onnx", folders[i]);
        bool present;
        SL_TRY(optional(g, model.text, &present));
        if (present) return gather_weights(g, model.text);
    }
    return gather_checkpoint(g);
}

sl_code sl_hub_gather(const sl_hub_cache *cache, const char *repository, sl_hub_provide *provide,
                      void *context, sl_status *st) {
    gathering g = {cache, repository, provide, context, st};
    SL_TRY(required(&g, "config.json"));
    SL_TRY(sl_json_read(sl_hub_cache_file(cache, "config.json").text, &g.config, st));
    sl_code code = gather_settings(&g);
    if (code == SL_OK) code = gather_model(&g);
    json_decref(g.config);
    return code;
}
