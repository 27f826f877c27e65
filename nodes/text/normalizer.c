/* Reads the "normalizer" of tokenizer.json. */
#include "nodes/text/kinds.h"
#include "nodes/text/steps.h"

static sl_code read_bert(sl_text_chain *chain, const json_t *json, sl_status *st) {
    bool lowercase = sl_json_flag(json, "lowercase", true);
    if (sl_json_flag(json, "clean_text", true))
        SL_TRY(sl_add_letter_rule(chain, SL_LETTERS_CLEAN, st));
    if (sl_json_flag(json, "handle_chinese_chars", true))
        SL_TRY(sl_add_letter_rule(chain, SL_LETTERS_SPACE_IDEOGRAPHS, st));
    if (sl_json_flag(json, "strip_accents", lowercase)) {
        SL_TRY(sl_add_letter_rule(chain, SL_LETTERS_NFD, st));
        SL_TRY(sl_add_letter_rule(chain, SL_LETTERS_DROP_ACCENTS, st));
    }
    return lowercase ? sl_add_letter_rule(chain, SL_LETTERS_LOWER, st) : SL_OK;
}

static sl_code read_byte_level(sl_text_chain *chain, const json_t *json, sl_status *st) {
    (void)json;
    return sl_add_byte_level(chain, st);
}

static sl_code read_precompiled(sl_text_chain *chain, const json_t *json, sl_status *st) {
    const char *map = sl_json_text(json, "precompiled_charsmap", "");
    return *map ? sl_add_charsmap(chain, map, st) : SL_OK;
}

static sl_code read_prepend(sl_text_chain *chain, const json_t *json, sl_status *st) {
    sl_prefix prefix = {sl_json_text(json, "prepend", NULL)};
    if (!prefix.text) return sl_fail(st, SL_INVALID_INPUT, "a Prepend needs its 'prepend' text");
    return sl_add_prefix(chain, prefix, st);
}

static sl_code read_replace(sl_text_chain *chain, const json_t *json, sl_status *st) {
    sl_pattern_text pattern;
    SL_TRY(sl_pattern_text_of(json, &pattern, st));
    const char *content = sl_json_text(json, "content", NULL);
    if (!content) return sl_fail(st, SL_INVALID_INPUT, "a Replace needs a 'content'");
    return sl_add_replace(chain, pattern, content, st);
}

static sl_code read_strip(sl_text_chain *chain, const json_t *json, sl_status *st) {
    if (sl_json_flag(json, "strip_left", true))
        SL_TRY(sl_add_replace(chain, (sl_pattern_text){"\\A\\s+"}, "", st));
    /* Starting only where a run of white space starts keeps the time linear. */
    if (sl_json_flag(json, "strip_right", true))
        SL_TRY(sl_add_replace(chain, (sl_pattern_text){"(?<!\\s)\\s++\\z"}, "", st));
    return SL_OK;
}

static sl_code read_sequence(sl_text_chain *chain, const json_t *json, sl_status *st) {
    const json_t *list = sl_kind_list(json, "normalizers", st);
    if (!list) return SL_INVALID_INPUT;
    for (size_t i = 0; i < json_array_size(list); i++)
        SL_TRY(sl_add_normalizer(chain, json_array_get(list, i), st));
    return SL_OK;
}

static const struct {
    sl_kind kind;
    sl_code (*read)(sl_text_chain *chain, const json_t *json, sl_status *st);
    sl_letter_rule rule; /* of a type that has no function */
} kinds[] = {
    {{"BertNormalizer", "clean_text handle_chinese_chars strip_accents lowercase"}, read_bert},
    {{"ByteLevel"}, read_byte_level},
    {{"Lowercase"}, .rule = SL_LETTERS_LOWER},
    {{"NFC"}, .rule = SL_LETTERS_NFC},
    {{"NFD"}, .rule = SL_LETTERS_NFD},
    {{"NFKC"}, .rule = SL_LETTERS_NFKC},
    {{"NFKD"}, .rule = SL_LETTERS_NFKD},
    {{"Nmt"}, .rule = SL_LETTERS_NMT},
    {{"Precompiled", "precompiled_charsmap"}, read_precompiled},
    {{"Prepend", "prepend"}, read_prepend},
    {{"Replace", "pattern content"}, read_replace},
    {{"Sequence", "normalizers"}, read_sequence},
    {{"Strip", "strip_left strip_right"}, read_strip},
    {{"StripAccents"}, .rule = SL_LETTERS_DROP_MARKS},
};

sl_code sl_add_normalizer(sl_text_chain *chain, const json_t *json, sl_status *st) {
    if (!json || json_is_null(json)) return SL_OK;
    const __typeof__(kinds[0]) *entry =
        sl_kind_find(kinds, "normalizer", json, sl_json_text(json, "type", NULL), st);
    if (!entry) return SL_UNSUPPORTED;
    return entry->read ? entry->read(chain, json, st) : sl_add_letter_rule(chain, entry->rule, st);
}
