#include "io/model/layout.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/log.h"
#include "engine/units.h"

enum { USUAL_MAX_TOKENS = 512 };

/* The path of the first of these files that the folder has, else NULL. */
static sl_code find_file(const sl_folder *folder, const char *const names[],
                         const char **out_path) {
    for (*out_path = NULL; *names && !*out_path; names++) {
        const char *path = sl_region_format(folder->region, "%s/%s", folder->path, *names);
        if (!path) return sl_folder_no_memory(folder);
        struct stat info;
        if (stat(path, &info) == 0) *out_path = path;
    }
    return SL_OK;
}

sl_code sl_folder_read_json(const sl_folder *folder, const char *name, bool required,
                            json_t **out_json) {
    *out_json = NULL;
    const char *path;
    SL_TRY(find_file(folder, (const char *const[]){name, NULL}, &path));
    if (!path) return required ? sl_folder_problem(folder, "%s is missing", name) : SL_OK;
    sl_status st;
    if (sl_json_read(path, out_json, &st) == SL_OK) return SL_OK;
    return sl_problem(folder->problems, folder->place, "%s", st.text);
}

/* The file that says how an input becomes numbers: a tokenizer's, or else an image processor's. */
static sl_code find_preparation(const sl_folder *folder, const json_t *config,
                                sl_folder_layout *layout) {
    static const char *const names[] = {"tokenizer.json", "vocab.txt", "vocab.json", NULL};
    const char *steps = sl_config_is_timm(config) ? "config.json" : "preprocessor_config.json";
    const bool for_images = sl_config_classifies_images(config);
    if (!for_images) SL_TRY(find_file(folder, names, &layout->tokenizer));
    if (layout->tokenizer) return SL_OK;
    SL_TRY(find_file(folder, (const char *const[]){steps, NULL}, &layout->preprocessor));
    if (layout->preprocessor) return SL_OK;
    if (for_images)
        return sl_folder_problem(
            folder, "preprocessor_config.json is missing; %s writes one",
            "transformers' AutoImageProcessor.from_pretrained(MODEL).save_pretrained(FOLDER)");
    return sl_folder_problem(
        folder, "tokenizer.json is missing, and so are vocab.txt and vocab.json; %s writes one",
        "transformers' AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)");
}

sl_code sl_folder_advise_export(const sl_folder *folder, const json_t *config, const char *why) {
    return sl_folder_problem(folder,
                             "%s; export one with: optimum-cli export onnx --task %s --model '%s' "
                             "'%s/onnx'",
                             why, sl_export_task(config), folder->path, folder->path);
}

static sl_code find_model(const sl_folder *folder, const json_t *config, sl_folder_layout *layout) {
    static const char *const others[] = {"model.safetensors", "model.safetensors.index.json",
                                         "pytorch_model.bin", NULL};
    SL_TRY(find_file(folder, (const char *const[]){"model.onnx", "onnx/model.onnx", NULL},
                     &layout->onnx));
    if (layout->onnx) return SL_OK;
    const char *other;
    SL_TRY(find_file(folder, others, &other));
    if (!other)
        return sl_folder_problem(folder, "%s is missing%s", "model.onnx or onnx/model.onnx",
                                 sl_config_is_built_in(config) ? ", and so is model.safetensors"
                                                               : "");
    const char *name = strrchr(other, '/') + 1;
    const bool readable = strcmp(name, others[0]) == 0;
    if (readable) layout->checkpoint = other;
    /* Without config.json, which is reported, nothing says whether it needs an export. */
    if (readable && (!config || sl_config_is_built_in(config))) return SL_OK;
    sl_text why = {""};
    sl_text_append(&why, "there is a %s but no model.onnx or onnx/model.onnx", name);
    if (readable)
        sl_text_append(&why, ", and the model type '%.40s' is not built in",
                       sl_config_type(config));
    return sl_folder_advise_export(folder, config, why.text);
}

/* These families number positions from one past the padding token's id. */
static int64_t first_position(const json_t *config) {
    static const char *const types[] = {"camembert", "mpnet", "roberta", "xlm-roberta"};
    int32_t pad_id = sl_json_index(json_object_get(config, "pad_token_id"));
    for (size_t i = 0; i < SL_COUNT_OF(types); i++)
        if (strcmp(sl_json_text(config, "model_type", ""), types[i]) == 0)
            return (int64_t)(pad_id < 0 ? 1 : pad_id) + 1;
    return 0;
}

/* INT64_MAX where there is none. Transformers writes 1e30 to say so. */
static int64_t length_in(const json_t *json, const char *key) {
    int32_t length = sl_json_index(json_object_get(json, key));
    return length > 0 ? length : INT64_MAX;
}

static int64_t max_tokens(const sl_folder *folder, const json_t *config,
                          const json_t *tokenizer_config, const json_t *sentence_config) {
    int64_t length = length_in(sentence_config, "max_seq_length");
    if (length == INT64_MAX) length = length_in(tokenizer_config, "model_max_length");
    int64_t positions = length_in(config, "max_position_embeddings");
    if (positions != INT64_MAX) length = SL_MIN(length, positions - first_position(config));
    if (length != INT64_MAX) return length;
    sl_log(SL_LOG_WARNING,
           "%s: no file gives the model's length; cutting texts at %d tokens is a guess. Set "
           "max_seq_length in sentence_bert_config.json",
           folder->path, USUAL_MAX_TOKENS);
    return USUAL_MAX_TOKENS;
}

sl_code sl_folder_read_layout(const sl_folder *folder, sl_folder_layout *out_layout) {
    *out_layout = (sl_folder_layout){0};
    struct stat info;
    if (stat(folder->path, &info) != 0)
        return sl_folder_problem(folder, "cannot open the model folder: %s", strerror(errno));
    if (!S_ISDIR(info.st_mode))
        return sl_folder_problem(folder, "%s", "this is a file; expected a model folder");

    json_t *config, *tokenizer_config, *sentence_config;
    bool failed = sl_folder_read_json(folder, "config.json", false, &config) != SL_OK;
    const bool lacks_config = !failed && !config;
    failed |= find_preparation(folder, config, out_layout) != SL_OK;
    failed |= find_model(folder, config, out_layout) != SL_OK;
    /* An image classifier in ONNX needs it only for its labels. */
    if (lacks_config && !(out_layout->preprocessor && out_layout->onnx))
        failed |= sl_folder_problem(folder, "%s", "config.json is missing") != SL_OK;
    failed |=
        sl_folder_read_json(folder, "tokenizer_config.json", false, &tokenizer_config) != SL_OK;
    failed |=
        sl_folder_read_json(folder, "sentence_bert_config.json", false, &sentence_config) != SL_OK;
    if (!failed && out_layout->tokenizer) {
        out_layout->max_tokens = max_tokens(folder, config, tokenizer_config, sentence_config);
        out_layout->first_position = first_position(config);
        out_layout->lowercase = sl_json_flag(sentence_config, "do_lower_case", false);
    }
    out_layout->config = config;
    json_decref(tokenizer_config);
    json_decref(sentence_config);
    return failed ? SL_INVALID_INPUT : SL_OK;
}
