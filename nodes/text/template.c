#include "nodes/text/template.h"

#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "nodes/text/kinds.h"

static sl_slot token_slot(const json_t *spelling, const json_t *id) {
    sl_slot slot = {sl_json_index(id)};
    snprintf(slot.spelling, sizeof slot.spelling, "%s",
             json_is_string(spelling) ? json_string_value(spelling) : "");
    return slot;
}

/* Each character of `pattern` is a slot: A and B the texts, c and s the two tokens. `types` has a
 * digit for each. */
static bool spell(sl_slots *slots, const char *pattern, const char *types, const sl_slot *cls,
                  const sl_slot *sep) {
    for (size_t i = 0; pattern[i]; i++) {
        char c = pattern[i];
        sl_slot slot = c == 'c'   ? *cls
                       : c == 's' ? *sep
                                  : (sl_slot){c == 'A' ? SL_FIRST_TEXT : SL_SECOND_TEXT};
        slot.type = types[i] - '0';
        if (!sl_array_push(slots, slot)) return false;
    }
    return true;
}

static sl_code read_fixed(sl_template *t, const json_t *json, const char *pair, const char *types,
                          sl_status *st) {
    const json_t *first = json_object_get(json, "cls"), *last = json_object_get(json, "sep");
    sl_slot cls = token_slot(json_array_get(first, 0), json_array_get(first, 1));
    sl_slot sep = token_slot(json_array_get(last, 0), json_array_get(last, 1));
    if (cls.id < 0 || sep.id < 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the post_processor needs 'cls' and 'sep' as [token, id]");
    bool done =
        spell(&t->single, "cAs", "000", &cls, &sep) && spell(&t->pair, pair, types, &cls, &sep);
    return done ? SL_OK : sl_no_memory(st);
}

static sl_code read_bert(sl_template *t, const json_t *json, sl_status *st) {
    return read_fixed(t, json, "cAsBs", "00011", st);
}

static sl_code read_trimming(sl_template *t, const json_t *json, sl_status *st) {
    (void)st;
    if (sl_json_flag(json, "trim_offsets", true))
        t->trimming = sl_json_flag(json, "add_prefix_space", true) ? SL_TRIM_BUT_FIRST : SL_TRIM;
    return SL_OK;
}

static sl_code read_roberta(sl_template *t, const json_t *json, sl_status *st) {
    SL_TRY(read_trimming(t, json, st));
    return read_fixed(t, json, "cAssBs", "000000", st);
}

static sl_code read_special(sl_slots *slots, const json_t *specials, const char *name, int32_t type,
                            sl_status *st) {
    const json_t *ids = json_object_get(json_object_get(specials, name), "ids");
    const json_t *spellings = json_object_get(json_object_get(specials, name), "tokens");
    if (!json_is_array(ids))
        return sl_fail(st, SL_INVALID_INPUT, "'special_tokens' has no ids for '%s'", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        sl_slot slot = token_slot(json_array_get(spellings, i), json_array_get(ids, i));
        slot.type = type;
        if (slot.id < 0)
            return sl_fail(st, SL_INVALID_INPUT, "the ids of '%s' must be whole numbers from 0 up",
                           name);
        if (!sl_array_push(slots, slot)) return sl_no_memory(st);
    }
    return SL_OK;
}

static sl_code read_slots(sl_slots *slots, const json_t *list, const json_t *specials, int texts,
                          sl_status *st) {
    int seen[2] = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *special = json_object_get(json_array_get(list, i), "SpecialToken");
        const json_t *piece =
            special ? special : json_object_get(json_array_get(list, i), "Sequence");
        const char *name = sl_json_text(piece, "id", "");
        int32_t type = sl_json_index(json_object_get(piece, "type_id"));
        bool second = strcmp(name, "B") == 0;
        if (type < 0 || !(special || second || strcmp(name, "A") == 0))
            return sl_fail(
                st, SL_INVALID_INPUT,
                "piece %zu must be a SpecialToken or the Sequence A or B, with a type_id", i + 1);
        if (special) {
            SL_TRY(read_special(slots, specials, name, type, st));
            continue;
        }
        seen[second]++;
        sl_slot slot = {second ? SL_SECOND_TEXT : SL_FIRST_TEXT, type};
        if (!sl_array_push(slots, slot)) return sl_no_memory(st);
    }
    if (seen[0] == 1 && seen[1] == texts - 1) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "expected %s",
                   texts == 1 ? "the Sequence A once, and no B"
                              : "the Sequences A and B once each");
}

static sl_code read_template(sl_template *t, const json_t *json, sl_status *st) {
    const json_t *specials = json_object_get(json, "special_tokens");
    if (read_slots(&t->single, json_object_get(json, "single"), specials, 1, st) != SL_OK)
        return sl_context(st, "the template 'single'");
    if (read_slots(&t->pair, json_object_get(json, "pair"), specials, 2, st) != SL_OK)
        return sl_context(st, "the template 'pair'");
    return SL_OK;
}

static sl_code read_any(sl_template *t, const json_t *json, sl_status *st);

static sl_code read_sequence(sl_template *t, const json_t *json, sl_status *st) {
    const json_t *list = sl_kind_list(json, "processors", st);
    if (!list) return SL_INVALID_INPUT;
    for (size_t i = 0; i < json_array_size(list); i++)
        SL_TRY(read_any(t, json_array_get(list, i), st));
    return SL_OK;
}

static const struct {
    sl_kind kind;
    sl_code (*read)(sl_template *template, const json_t *json, sl_status *st);
    bool has_slots;
} kinds[] = {
    {{"BertProcessing", "cls sep"}, read_bert, true},
    {{"ByteLevel", "add_prefix_space trim_offsets use_regex"}, read_trimming},
    {{"RobertaProcessing", "cls sep add_prefix_space trim_offsets"}, read_roberta, true},
    {{"Sequence", "processors"}, read_sequence},
    {{"TemplateProcessing", "single pair special_tokens"}, read_template, true},
};

static sl_code read_any(sl_template *t, const json_t *json, sl_status *st) {
    const __typeof__(kinds[0]) *entry =
        sl_kind_find(kinds, "post_processor", json, sl_json_text(json, "type", NULL), st);
    if (!entry) return SL_UNSUPPORTED;
    if (entry->has_slots && t->single.count)
        return sl_fail(st, SL_UNSUPPORTED,
                       "the post_processor '%s' is not supported after another that adds tokens",
                       entry->kind.type);
    return entry->read(t, json, st);
}

sl_code sl_template_init(sl_template *template, const json_t *json, sl_status *st) {
    *template = (sl_template){0};
    if (json && !json_is_null(json)) SL_TRY(read_any(template, json, st));
    if (template->single.count) return SL_OK;
    bool done = spell(&template->single, "A", "0", NULL, NULL) &&
                spell(&template->pair, "AB", "01", NULL, NULL);
    return done ? SL_OK : sl_no_memory(st);
}

void sl_template_deinit(sl_template *template) {
    sl_free(template->single.items);
    sl_free(template->pair.items);
}
