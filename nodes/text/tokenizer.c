#include "nodes/text/tokenizer.h"

#include <strings.h>

#include "engine/alloc.h"
#include "nodes/text/steps.h"
#include "nodes/text/vocab_files.h"

static const struct {
    const char *type;
    sl_code (*load)(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
} models[] = {
    {"WordPiece", sl_wordpiece_load},
};

static const struct {
    const char *type;
    bool (*split)(sl_scan *scan, sl_chars *text, bool last);
} pre_tokenizers[] = {
    {"BertPreTokenizer", sl_split_bert},
};

/* Older files leave the model's type out, and it shows in the settings that the model has. */
static const char *model_type(const json_t *model) {
    const char *shown = json_object_get(model, "merges")                     ? "BPE"
                        : json_is_array(json_object_get(model, "vocab"))     ? "Unigram"
                        : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
                                                                             : NULL;
    return sl_json_text(model, "type", shown);
}

static sl_code read_scanner(sl_scanner *scanner, const json_t *json, bool lowercase,
                            sl_status *st) {
    const json_t *model = json_object_get(json, "model");
    const __typeof__(models[0]) *kind = sl_step_find(models, "model", model_type(model), st);
    if (!kind) return SL_UNSUPPORTED;
    SL_TRY(kind->load(model, &scanner->vocabulary, st));

    const char *type = sl_json_text(json_object_get(json, "pre_tokenizer"), "type", NULL);
    const __typeof__(pre_tokenizers[0]) *splitter =
        sl_step_find(pre_tokenizers, "pre_tokenizer", type, st);
    if (!splitter) return SL_UNSUPPORTED;
    scanner->split = splitter->split;

    const json_t *added = json_object_get(json, "added_tokens");
    SL_TRY(sl_normalizer_init(&scanner->normalizer, json_object_get(json, "normalizer"), lowercase,
                              st));
    SL_TRY(sl_added_set_init(&scanner->added, added, NULL, st));
    return sl_added_set_init(&scanner->added_normal, added, &scanner->normalizer, st);
}

static int32_t find_pad_id(const json_t *json) {
    int32_t id = sl_json_index(json_object_get(json_object_get(json, "padding"), "pad_id"));
    const json_t *added = json_object_get(json, "added_tokens");
    for (size_t i = 0; id < 0 && i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const char *content = sl_json_text(token, "content", "");
        if (strcasecmp(content, "[pad]") == 0 || strcasecmp(content, "<pad>") == 0)
            id = sl_json_index(json_object_get(token, "id"));
    }
    return SL_MAX(id, 0);
}

static sl_code read_tokenizer(sl_tokenizer *tokenizer, const json_t *json, bool lowercase,
                              sl_status *st) {
    tokenizer->pad_id = find_pad_id(json);
    SL_TRY(read_scanner(&tokenizer->scanner, json, lowercase, st));
    return sl_template_init(&tokenizer->template, json_object_get(json, "post_processor"), st);
}

sl_code sl_tokenizer_load(const char *path, bool lowercase, sl_tokenizer **out_tokenizer,
                          sl_status *st) {
    json_t *json;
    SL_TRY((sl_is_vocab_file(path) ? sl_vocab_files_read : sl_json_read)(path, &json, st));
    sl_tokenizer *tokenizer = sl_calloc(1, sizeof *tokenizer);
    sl_code code = tokenizer ? read_tokenizer(tokenizer, json, lowercase, st) : sl_no_memory(st);
    json_decref(json);
    if (code != SL_OK) {
        sl_tokenizer_destroy(tokenizer);
        sl_context(st, "%s", path);
        return code;
    }
    *out_tokenizer = tokenizer;
    return SL_OK;
}

void sl_tokenizer_destroy(sl_tokenizer *tokenizer) {
    if (!tokenizer) return;
    sl_scanner *scanner = &tokenizer->scanner;
    if (scanner->vocabulary) scanner->vocabulary->destroy(scanner->vocabulary);
    sl_added_set_deinit(&scanner->added);
    sl_added_set_deinit(&scanner->added_normal);
    sl_template_deinit(&tokenizer->template);
    sl_free(tokenizer);
}

size_t sl_tokenizer_specials(const sl_tokenizer *tokenizer, bool pair) {
    return pair ? tokenizer->template.pair.count - 2 : tokenizer->template.single.count - 1;
}
