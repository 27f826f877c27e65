/* Reads the "pre_tokenizer" of tokenizer.json. */
#include <string.h>
#include <utf8proc.h>

#include "nodes/text/kinds.h"
#include "nodes/text/steps.h"

/* Member `key` as an index into `names`, which ends with NULL. *choice holds the default. */
static sl_code read_choice(const json_t *json, const char *key, const char *const names[],
                           int *choice, sl_status *st) {
    const char *name = sl_json_text(json, key, names[*choice]);
    for (*choice = 0; names[*choice]; ++*choice)
        if (strcmp(names[*choice], name) == 0) return SL_OK;
    return sl_fail(st, SL_UNSUPPORTED, "the pre_tokenizer's %s '%s' is not supported", key, name);
}

static sl_code read_behavior(const json_t *json, sl_split *split, sl_status *st) {
    static const char *const names[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous", NULL};
    int choice = SL_SPLIT_ISOLATED;
    SL_TRY(read_choice(json, "behavior", names, &choice, st));
    split->behavior = (sl_split_behavior)choice;
    return SL_OK;
}

static sl_code read_char(const json_t *json, const char *key, int32_t *out_code, sl_status *st) {
    const char *text = sl_json_text(json, key, "");
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text, -1, out_code);
    if (*text && size > 0 && !text[size]) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "the pre_tokenizer's '%s' must be one character", key);
}

static sl_code read_byte_level(sl_text_chain *chain, const json_t *json, sl_status *st) {
    static const char gpt2_words[] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    if (sl_json_flag(json, "add_prefix_space", true))
        SL_TRY(sl_add_prefix(chain, (sl_prefix){" ", ' '}, st));
    if (sl_json_flag(json, "use_regex", true))
        SL_TRY(sl_add_split(chain, (sl_split){SL_SPLIT_ISOLATED, {gpt2_words}}, st));
    return sl_add_byte_level(chain, st);
}

static sl_code read_delimiter(sl_text_chain *chain, const json_t *json, sl_status *st) {
    sl_split split = {SL_SPLIT_REMOVED};
    SL_TRY(read_char(json, "delimiter", &split.delimiter, st));
    return sl_add_split(chain, split, st);
}

static sl_code read_digits(sl_text_chain *chain, const json_t *json, sl_status *st) {
    bool apart = sl_json_flag(json, "individual_digits", false);
    sl_split split = {apart ? SL_SPLIT_ISOLATED : SL_SPLIT_CONTIGUOUS,
                      .is_delimiter = sl_char_is_number};
    return sl_add_split(chain, split, st);
}

static sl_code read_metaspace(sl_text_chain *chain, const json_t *json, sl_status *st) {
    enum { ALWAYS, FIRST, NEVER };
    static const char *const schemes[] = {"always", "first", "never", NULL};
    int scheme = ALWAYS;
    int32_t marker;
    SL_TRY(read_choice(json, "prepend_scheme", schemes, &scheme, st));
    SL_TRY(read_char(json, "replacement", &marker, st));
    bool prepends = scheme != NEVER && sl_json_flag(json, "add_prefix_space", true);
    sl_prefix prefix = {prepends ? sl_json_text(json, "replacement", "") : "", marker,
                        scheme == FIRST};
    SL_TRY(sl_add_prefix(chain, prefix, st));
    if (!sl_json_flag(json, "split", true)) return SL_OK;
    return sl_add_split(chain, (sl_split){SL_SPLIT_WITH_NEXT, .delimiter = marker}, st);
}

static sl_code read_punctuation(sl_text_chain *chain, const json_t *json, sl_status *st) {
    sl_split split = {.is_delimiter = sl_char_is_punctuation};
    SL_TRY(read_behavior(json, &split, st));
    return sl_add_split(chain, split, st);
}

static sl_code read_split(sl_text_chain *chain, const json_t *json, sl_status *st) {
    sl_split split = {.invert = sl_json_flag(json, "invert", false)};
    SL_TRY(sl_pattern_text_of(json, &split.pattern, st));
    SL_TRY(read_behavior(json, &split, st));
    return sl_add_split(chain, split, st);
}

static sl_code read_sequence(sl_text_chain *chain, const json_t *json, sl_status *st) {
    const json_t *list = sl_kind_list(json, "pretokenizers", st);
    if (!list) return SL_INVALID_INPUT;
    for (size_t i = 0; i < json_array_size(list); i++)
        SL_TRY(sl_add_pre_tokenizer(chain, json_array_get(list, i), st));
    return SL_OK;
}

#define AT_SPACES(behavior, class)                                                                 \
    .split = {behavior, .is_delimiter = (class), .drops_spaces = true}

static const struct {
    sl_kind kind;
    sl_code (*read)(sl_text_chain *chain, const json_t *json, sl_status *st);
    sl_split split; /* of a type that has no function */
} kinds[] = {
    {{"BertPreTokenizer"}, AT_SPACES(SL_SPLIT_ISOLATED, sl_char_is_punctuation)},
    {{"ByteLevel", "add_prefix_space trim_offsets use_regex"}, read_byte_level},
    {{"CharDelimiterSplit", "delimiter"}, read_delimiter},
    {{"Digits", "individual_digits"}, read_digits},
    {{"Metaspace", "replacement str_rep add_prefix_space prepend_scheme split"}, read_metaspace},
    {{"Punctuation", "behavior"}, read_punctuation},
    {{"Sequence", "pretokenizers"}, read_sequence},
    {{"Split", "pattern behavior invert"}, read_split},
    {{"Whitespace"}, AT_SPACES(SL_SPLIT_CONTIGUOUS, sl_char_is_word)},
    {{"WhitespaceSplit"}, .split = {SL_SPLIT_REMOVED, .delimiter = ' ', .drops_spaces = true}},
};

sl_code sl_add_pre_tokenizer(sl_text_chain *chain, const json_t *json, sl_status *st) {
    if (!json || json_is_null(json)) return SL_OK;
    const __typeof__(kinds[0]) *entry =
        sl_kind_find(kinds, "pre_tokenizer", json, sl_json_text(json, "type", NULL), st);
    if (!entry) return SL_UNSUPPORTED;
    return entry->read ? entry->read(chain, json, st) : sl_add_split(chain, entry->split, st);
}
