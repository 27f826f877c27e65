#include "nodes/text/tokenizer.h"

#include <strings.h>

#include "engine/alloc.h"
#include "nodes/text/kinds.h"
#include "nodes/text/steps.h"
#include "nodes/text/vocab_files.h"

static const struct {
    sl_kind kind;
    sl_code (*load)(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st);
} models[] = {
    {{"BPE", "vocab merges unk_token fuse_unk byte_fallback ignore_merges dropout "
             "continuing_subword_prefix end_of_word_suffix"},
     sl_bpe_load},
    {{"Unigram", "vocab unk_id byte_fallback"}, sl_unigram_load},
    {{"WordLevel", "vocab unk_token"}, sl_wordlevel_load},
    {{"WordPiece", "vocab unk_token continuing_subword_prefix max_input_chars_per_word"},
     sl_wordpiece_load},
};

/* Older files leave the model's type out, and it shows in the settings that the model has. */
static const char *model_type(const json_t *model) {
    const char *shown = json_object_get(model, "merges")                     ? "BPE"
                        : json_is_array(json_object_get(model, "vocab"))     ? "Unigram"
                        : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
                        : json_object_get(model, "vocab")                    ? "WordLevel"
                                                                             : NULL;
    return sl_json_text(model, "type", shown);
}

static sl_code read_steps(sl_text_chain *chain, const json_t *json, bool lowercase, sl_status *st) {
    const json_t *added = json_object_get(json, "added_tokens");
    SL_TRY(sl_add_added_tokens(chain, added, false, 0, st));
    int normalizer = chain->count;
    if (lowercase) SL_TRY(sl_add_letter_rule(chain, SL_LETTERS_LOWER, st));
    SL_TRY(sl_add_normalizer(chain, json_object_get(json, "normalizer"), st));
    SL_TRY(sl_add_added_tokens(chain, added, true, normalizer, st));
    return sl_add_pre_tokenizer(chain, json_object_get(json, "pre_tokenizer"), st);
}

/* As in `tokenizers`, an added token that is an entry too has that entry's id. */
static sl_code renumber(const json_t *added, const sl_vocabulary *vocabulary, sl_status *st) {
    for (size_t i = 0; i < json_array_size(added); i++) {
        json_t *token = json_array_get(added, i);
        int32_t id = sl_vocabulary_id_of(vocabulary, sl_json_text(token, "content", ""));
        if (id >= 0 && json_object_set_new(token, "id", json_integer(id)) != 0)
            return sl_no_memory(st);
    }
    return SL_OK;
}

static sl_code read_scanner(sl_scanner *scanner, const json_t *json, bool lowercase,
                            sl_status *st) {
    const json_t *model = json_object_get(json, "model");
    const __typeof__(models[0]) *entry =
        sl_kind_find(models, "model", model, model_type(model), st);
    if (!entry) return SL_UNSUPPORTED;
    SL_TRY(entry->load(model, &scanner->vocabulary, st));
    SL_TRY(renumber(json_object_get(json, "added_tokens"), scanner->vocabulary, st));
    return read_steps(&scanner->chain, json, lowercase, st);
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
    SL_TRY(sl_template_init(&tokenizer->template, json_object_get(json, "post_processor"), st));
    tokenizer->scanner.trimming = tokenizer->template.trimming;
    return SL_OK;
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
    sl_vocabulary_destroy(scanner->vocabulary);
    sl_text_chain_deinit(&scanner->chain);
    sl_template_deinit(&tokenizer->template);
    sl_free(tokenizer);
}

size_t sl_tokenizer_specials(const sl_tokenizer *tokenizer, bool pair) {
    return pair ? tokenizer->template.pair.count - 2 : tokenizer->template.single.count - 1;
}
