#include "nodes/text/vocab_files.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/region.h"
#include "formats/data/lines.h"

enum { CLS, SEP, UNK, PAD, MASK, BOS, EOS, ROLE_COUNT };
static const char *const roles[ROLE_COUNT] = {"cls_token",  "sep_token", "unk_token", "pad_token",
                                              "mask_token", "bos_token", "eos_token"};

typedef struct {
    const char *path;
    sl_status *st;
    sl_region region;
    json_t *config, *settings; /* config.json; tokenizer_config.json with the special tokens */
    json_t *vocab, *added;     /* by spelling: ids; entries of "added_tokens" */
    json_t *merges;
    const char *special[ROLE_COUNT];
} reading;

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const char *beside(reading *r, const char *name) {
    return sl_region_format(&r->region, "%.*s%s", (int)(file_name(r->path) - r->path), r->path,
                            name);
}

/* Adds the members of that file, if it is there, to `object`. */
static sl_code merge_file(reading *r, const char *name, json_t *object) {
    const char *path = beside(r, name);
    if (!path || !object) return sl_no_memory(r->st);
    json_t *json;
    sl_code code = sl_json_read(path, &json, r->st);
    if (code == SL_OK && json_object_update(object, json) != 0)
        code = sl_fail(r->st, SL_INVALID_INPUT, "%s must hold a map", path);
    json_decref(json);
    return code == SL_NOT_FOUND ? SL_OK : code;
}

static sl_code read_lines(reading *r, const char *name,
                          bool (*take)(reading *r, const char *line, int64_t index)) {
    const char *path = beside(r, name);
    if (!path) return sl_no_memory(r->st);
    sl_tensor lines;
    SL_TRY(sl_lines_load(path, &lines, r->st));
    bool taken = true;
    for (int64_t i = 0; taken && i < lines.shape[0]; i++) {
        sl_string line = ((const sl_string *)lines.data)[i];
        const char *text = sl_region_format(&r->region, "%.*s", (int)line.size, line.data);
        taken = text && take(r, text, i);
    }
    sl_tensor_release(&lines);
    return taken ? SL_OK : sl_no_memory(r->st);
}

static bool take_entry(reading *r, const char *line, int64_t index) {
    return json_object_set_new(r->vocab, line, json_integer(index)) == 0;
}

static bool take_merge(reading *r, const char *line, int64_t index) {
    (void)index;
    return !*line || json_array_append_new(r->merges, json_string(line)) == 0;
}

static sl_code read_list(reading *r) { return read_lines(r, "vocab.txt", take_entry); }

static sl_code read_map_and_merges(reading *r) {
    json_decref(r->vocab);
    SL_TRY(sl_json_read(r->path, &r->vocab, r->st));
    return read_lines(r, "merges.txt", take_merge);
}

static int32_t id_of(const reading *r, const char *content) {
    const json_t *id = json_object_get(json_object_get(r->added, content), "id");
    return sl_json_index(id ? id : json_object_get(r->vocab, content));
}

/* Gives the entry for that spelling the id, and the members of `flags` if that is a map. */
static bool add_token(reading *r, const char *content, int32_t id, bool special, json_t *flags) {
    json_t *entry = json_pack("{sssisb}", "content", content, "id", id, "special", special);
    if (entry && json_is_object(flags)) json_object_update(entry, flags);
    return json_object_set_new(r->added, content, entry) == 0;
}

/* A special token is written as its text, or as a map with that as its 'content'. */
static const char *content_of(const json_t *token, const char *otherwise) {
    return json_is_string(token) ? json_string_value(token)
                                 : sl_json_text(token, "content", otherwise);
}

static bool add_special(reading *r, const char *content, json_t *flags) {
    if (!content || id_of(r, content) < 0) return true;
    if (sl_json_flag(json_object_get(r->added, content), "special", false)) return true;
    return add_token(r, content, id_of(r, content), true, flags);
}

static bool add_tokens(reading *r, json_t *listed) {
    const char *key;
    json_t *value;
    bool added = true;
    json_object_foreach(listed, key, value) {
        added &= add_token(r, key, sl_json_index(value), false, NULL);
    }
    json_object_foreach(json_object_get(r->settings, "added_tokens_decoder"), key, value) {
        long id = strtol(key, NULL, 10);
        added &=
            add_token(r, content_of(value, ""), id == (int32_t)id ? (int32_t)id : -1, false, value);
    }
    for (int role = 0; role < ROLE_COUNT; role++)
        added &= add_special(r, r->special[role], json_object_get(r->settings, roles[role]));
    const json_t *more = json_object_get(r->settings, "additional_special_tokens");
    for (size_t i = 0; i < json_array_size(more); i++)
        added &= add_special(r, content_of(json_array_get(more, i), NULL), json_array_get(more, i));
    return added;
}

static json_t *template_of(const reading *r, const char *type) {
    const char *cls = r->special[CLS], *sep = r->special[SEP];
    return json_pack("{ss s[si] s[si]}", "type", type, "cls", cls, id_of(r, cls), "sep", sep,
                     id_of(r, sep));
}

static json_t *bert_steps(const reading *r) {
    bool lowercase = sl_json_flag(r->settings, "do_lower_case", true);
    return json_pack("{s{ss sb sb sb} s{ss} s{ss sO ss} so}", "normalizer", "type",
                     "BertNormalizer", "lowercase", lowercase, "strip_accents",
                     sl_json_flag(r->settings, "strip_accents", lowercase), "handle_chinese_chars",
                     sl_json_flag(r->settings, "tokenize_chinese_chars", true), "pre_tokenizer",
                     "type", "BertPreTokenizer", "model", "type", "WordPiece", "vocab", r->vocab,
                     "unk_token", r->special[UNK], "post_processor",
                     template_of(r, "BertProcessing"));
}

static json_t *roberta_steps(const reading *r) {
    bool spaced = sl_json_flag(r->settings, "add_prefix_space", false);
    json_t *trimming = json_pack("{sb sb}", "add_prefix_space", spaced, "trim_offsets",
                                 sl_json_flag(r->settings, "trim_offsets", true));
    json_t *template = template_of(r, "RobertaProcessing");
    if (json_object_update_new(template, trimming) != 0) {
        json_decref(template);
        return NULL;
    }
    return json_pack("{s{ss sb} s{ss sO sO} so}", "pre_tokenizer", "type", "ByteLevel",
                     "add_prefix_space", spaced, "model", "type", "BPE", "vocab", r->vocab,
                     "merges", r->merges, "post_processor", template);
}

typedef struct {
    const char *file;
    const char *classes[5]; /* without "Tokenizer"; in any letter case they are model types too */
    const char *special[ROLE_COUNT];
    sl_code (*read)(reading *r);
    json_t *(*steps)(const reading *r);
} kind;

static const kind kinds[] = {
    {"vocab.txt",
     {"Bert", "DistilBert", "Electra", "MobileBert"},
     {"[CLS]", "[SEP]", "[UNK]", "[PAD]", "[MASK]"},
     read_list,
     bert_steps},
    {"vocab.json",
     {"Roberta", "Bart", "Longformer"},
     {"<s>", "</s>", "<unk>", "<pad>", "<mask>", "<s>", "</s>"},
     read_map_and_merges,
     roberta_steps},
};

static const kind *kind_of(const char *path) {
    for (size_t i = 0; i < SL_COUNT_OF(kinds); i++)
        if (strcmp(file_name(path), kinds[i].file) == 0) return &kinds[i];
    return NULL;
}

bool sl_is_vocab_file(const char *path) { return kind_of(path) != NULL; }

/* Other classes keep files of the same names, and cut words in their own ways. */
static sl_code check_class(const reading *r, const kind *k) {
    const char *name = sl_json_text(r->config, "model_type", "");
    name = sl_json_text(r->settings, "tokenizer_class",
                        sl_json_text(r->config, "tokenizer_class", name));
    const char *suffix = strstr(name, "Tokenizer");
    size_t size = suffix ? (size_t)(suffix - name) : strlen(name);
    for (const char *const *class = k->classes; *class; class ++)
        if (strlen(*class) == size && strncasecmp(*class, name, size) == 0) return SL_OK;
    sl_text why = {""};
    if (*name)
        sl_text_append(&why, "the %s of a '%.60s' is not supported", k->file, name);
    else
        sl_text_append(&why, "no file beside %s has a tokenizer_class or model_type", k->file);
    return sl_fail(r->st, SL_UNSUPPORTED,
                   "%s; transformers' AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) "
                   "writes the tokenizer.json that is missing",
                   why.text);
}

static sl_code read_all(reading *r, const kind *k, json_t *listed) {
    if (!r->vocab || !r->added || !r->merges) return sl_no_memory(r->st);
    SL_TRY(merge_file(r, "config.json", r->config));
    SL_TRY(merge_file(r, "tokenizer_config.json", r->settings));
    SL_TRY(merge_file(r, "special_tokens_map.json", r->settings));
    SL_TRY(merge_file(r, "added_tokens.json", listed));
    SL_TRY(check_class(r, k));
    SL_TRY(k->read(r));
    for (int role = 0; role < ROLE_COUNT; role++)
        r->special[role] = content_of(json_object_get(r->settings, roles[role]), k->special[role]);
    if (!add_tokens(r, listed)) return sl_no_memory(r->st);
    for (int role = CLS; role <= SEP; role++)
        if (id_of(r, r->special[role]) < 0)
            return sl_fail(r->st, SL_INVALID_INPUT, "%s has no %s '%s'", r->path, roles[role],
                           r->special[role]);
    return SL_OK;
}

static bool list_added(const reading *r, json_t *json) {
    json_t *list = json_array(), *entry;
    if (json_object_set_new(json, "added_tokens", list) != 0) return false;
    const char *content;
    json_object_foreach(r->added, content, entry) {
        if (json_array_append(list, entry) != 0) return false;
    }
    return true;
}

sl_code sl_vocab_files_read(const char *path, json_t **out_json, sl_status *st) {
    const kind *k = kind_of(path);
    reading r = {path,          st,          .config = json_object(), json_object(), json_object(),
                 json_object(), json_array()};
    json_t *listed = json_object();
    sl_code code = read_all(&r, k, listed);
    *out_json = code == SL_OK ? k->steps(&r) : NULL;
    if (code == SL_OK && !list_added(&r, *out_json)) {
        json_decref(*out_json);
        code = sl_no_memory(st);
    }
    json_t *held[] = {r.config, r.settings, r.vocab, r.added, r.merges, listed};
    for (size_t i = 0; i < SL_COUNT_OF(held); i++) json_decref(held[i]);
    sl_region_deinit(&r.region);
    return code;
}
