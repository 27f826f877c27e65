/* A folder without an ONNX model: its family's built-in pipeline file, on model.safetensors. */
#include <string.h>

#include "engine/log.h"
#include "formats/safetensors.h"
#include "io/model/build.h"

/* The heads of pre-training only come along with an encoder. Any other is the model's purpose. */
static bool is_encoder(const json_t *config) {
    return !sl_config_is_for(config, "For") || sl_config_is_for(config, "ForMaskedLM") ||
           sl_config_is_for(config, "ForPreTraining");
}

static sl_code choose_file(const sl_model_build *build, const sl_safetensors *weights,
                           const char **out_path) {
    const json_t *config = build->layout.config;
    *out_path = sl_image_classifier_of(config);
    if (*out_path) return SL_OK;
    const sl_family *family = sl_family_of(config);
    *out_path = family->encoder;
    if (is_encoder(config)) return SL_OK;
    if (!sl_config_is_for(config, "ForSequenceClassification"))
        return sl_folder_problem(
            &build->folder,
            "a %s cannot run as a folder, which gives one embedding or one set of labels for each "
            "text. Write its head in a pipeline file, after a tokenize node and a pipeline node "
            "with the path %s",
            sl_config_architecture(config), family->encoder);
    if (sl_safetensors_has(weights, family->classifier_key))
        *out_path = family->classifier;
    else
        sl_log(SL_LOG_WARNING, "%s has no %s, so it runs as an embedding model, not as a %s",
               build->layout.checkpoint, family->classifier_key, sl_config_architecture(config));
    return SL_OK;
}

static sl_code inline_file(const sl_model_build *build, const char *path, sl_terminal *out_result) {
    const sl_node *tokenize = build->tokenize;
    sl_map inputs = {0};
    bool listed = true;
    if (!tokenize) {
        static const char name[] = "pixel_values";
        sl_value *pixels = sl_model_add_pixels(build, NULL);
        if (!pixels) return SL_INVALID_INPUT;
        listed = sl_map_put(&inputs, name, strlen(name), pixels);
    }
    for (int i = 0; listed && tokenize && i < tokenize->out_count; i++) {
        const char *name = tokenize->op->outputs[i].name;
        listed = sl_map_put(&inputs, name, strlen(name), tokenize->out[i]);
    }
    sl_builtin_use use = {path, build->folder.path, build->use, &inputs};
    sl_code code = listed ? build->settings->inline_builtin(build->graph, &use, out_result,
                                                            build->folder.problems)
                          : sl_folder_no_memory(&build->folder);
    sl_map_deinit(&inputs);
    return code;
}

sl_code sl_model_add_checkpoint(const sl_model_build *build, sl_terminal *out_result) {
    sl_safetensors weights;
    sl_status st;
    if (sl_safetensors_open(&weights, build->layout.checkpoint, &st) != SL_OK)
        return sl_problem(build->folder.problems, build->folder.place, "%s", st.text);
    const char *path;
    sl_code code = choose_file(build, &weights, &path);
    sl_safetensors_close(&weights);
    SL_TRY(code);
    if (inline_file(build, path, out_result) == SL_OK) return SL_OK;
    sl_text why = {""};
    sl_text_append(&why, "%s cannot run this checkpoint, and there is no ONNX model", path);
    return sl_folder_advise_export(&build->folder, build->layout.config, why.text);
}
