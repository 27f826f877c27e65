#include "io/http/text/texts.h"

#include <inttypes.h>
#include <string.h>

#include "io/http/fields.h"
#include "io/rpc/object.h"
#include "nodes/text/ops.h"

static sl_code refuse_empty(sl_http_call *call, const char *key) {
    call->field = key;
    return sl_call_refuse(call, 400, SL_INVALID_INPUT, "'%s' is empty", key);
}

sl_code sl_texts_init(sl_texts *texts, sl_http_call *call, const char *key, size_t count,
                      size_t most, bool pairs) {
    if (count == 0) return refuse_empty(call, key);
    if (count > most) {
        call->field = key;
        return sl_call_fail(call, SL_INVALID_INPUT, "'%s' has %zu entries; the limit is %zu", key,
                            count, most);
    }
    texts->count = count;
    texts->first = sl_region_alloc(&call->region, count, (pairs ? 2 : 1) * sizeof(sl_string));
    if (!texts->first) return sl_no_memory(&call->failure);
    texts->second = pairs ? texts->first + count : NULL;
    return SL_OK;
}

static sl_code refuse_entry(sl_http_call *call, const char *key, const json_t *entry) {
    if (!json_is_integer(entry) && !json_is_integer(json_array_get(entry, 0)))
        return sl_field_refuse(call, key, "strings in the list", entry);
    call->field = key;
    return sl_call_fail(
        call, SL_INVALID_INPUT,
        "'%s' holds token ids, which mean nothing to this model if another tokenizer made them; "
        "send text. "
        "LangChain's OpenAIEmbeddings does so with check_embedding_ctx_length=False",
        key);
}

sl_code sl_texts_read(sl_texts *texts, sl_http_call *call, const char *key, size_t most) {
    const json_t *value = sl_field_get(call->json, key);
    bool lone = json_is_string(value);
    if (!lone && !json_is_array(value))
        return sl_field_refuse(call, key, "a string or a list of strings", value);
    size_t count = lone ? json_string_length(value) > 0 : json_array_size(value);
    for (size_t i = 0; !lone && i < count; i++)
        if (!json_is_string(json_array_get(value, i)))
            return refuse_entry(call, key, json_array_get(value, i));
    SL_TRY(sl_texts_init(texts, call, key, count, most, false));
    for (size_t i = 0; i < count; i++)
        texts->first[i] = sl_string_of(lone ? value : json_array_get(value, i));
    return SL_OK;
}

static sl_code find_prompt(sl_http_call *call, sl_string name, sl_string *out_prompt) {
    const sl_model_card *card = &call->plan->graph->card;
    sl_text known = {""};
    for (size_t i = 0; i < card->prompt_count; i++) {
        *out_prompt = (sl_string){card->prompts[i].text, strlen(card->prompts[i].text)};
        if (sl_string_is(name, card->prompts[i].name)) return SL_OK;
        sl_text_append(&known, "%s'%s'", i ? ", " : "", card->prompts[i].name);
    }
    return sl_call_fail(call, SL_INVALID_INPUT,
                        "there is no prompt %s; config_sentence_transformers.json has %s",
                        sl_quoted(name).text, card->prompt_count ? known.text : "none");
}

sl_code sl_texts_read_options(sl_texts *texts, sl_http_call *call, const json_t *object) {
    bool truncate = true;
    sl_string name = {0};
    SL_TRY(sl_field_flag(call, object, "truncate", &truncate));
    texts->whole = !truncate;
    SL_TRY(
        sl_field_either(call, object, "truncation_direction", "right", "left", &texts->keep_ends));
    SL_TRY(sl_field_string(call, object, "prompt_name", &name));
    return name.data ? find_prompt(call, name, &texts->prompt) : SL_OK;
}

static char *append(char *to, sl_string text) {
    return text.size ? mempcpy(to, text.data, text.size) : to;
}

/* Rows past the `distinct` first share the bytes of the first. */
static sl_code gather(const sl_string texts[], size_t distinct, size_t count, sl_string prefix,
                      sl_tensor *out_tensor, sl_status *st) {
    size_t bytes = distinct * prefix.size;
    for (size_t i = 0; i < distinct; i++) bytes += texts[i].size;
    char *room;
    *out_tensor = sl_tensor_shaped(SL_STRING, 1, &(sl_dim){(sl_dim)count});
    SL_TRY(sl_tensor_allocate_texts(out_tensor, bytes, &room, st));
    sl_string *rows = out_tensor->data;
    for (size_t i = 0; i < distinct; i++) {
        rows[i] = (sl_string){room, prefix.size + texts[i].size};
        room = append(append(room, prefix), texts[i]);
    }
    for (size_t i = distinct; i < count; i++) rows[i] = rows[0];
    return SL_OK;
}

sl_code sl_texts_gather(const sl_texts *texts, sl_tensor *out_tensor, sl_status *st) {
    return gather(texts->first, texts->one_first ? 1 : texts->count, texts->count, texts->prompt,
                  out_tensor, st);
}

static bool is_paired(const sl_texts *texts, size_t row) {
    return texts->second && texts->second[row].data;
}

static sl_code fill_flags(const sl_texts *texts, sl_http_call *call, const sl_text_model *model,
                          bool mixed) {
    if (model->flags == SL_ABSENT)
        return sl_call_fail(call, SL_UNSUPPORTED, "'%s' cannot %s", call->plan->graph->name,
                            mixed ? "take single texts and pairs in one request"
                                  : "cut texts on the left");
    sl_tensor *flags = &call->request->inputs[model->flags];
    *flags = sl_tensor_shaped(SL_U8, 1, &(sl_dim){(sl_dim)texts->count});
    SL_TRY(sl_tensor_allocate(flags, &call->failure));
    for (size_t i = 0; i < texts->count; i++)
        ((uint8_t *)flags->data)[i] = (texts->keep_ends ? SL_TOKENIZE_KEEP_END : 0) |
                                      (is_paired(texts, i) ? 0 : SL_TOKENIZE_NO_PAIR);
    return SL_OK;
}

/* The pipeline tokenizes by the batch, and so cannot tell of one request. Doing it twice costs a
 * few thousandths of the model's time. */
static sl_code measure(sl_texts *texts, sl_http_call *call, const sl_text_model *model,
                       sl_encoder *encoder) {
    const sl_string *first = call->request->inputs[model->text].data;
    for (size_t i = 0; i < texts->count; i++) {
        encoder->tokens.count = 0;
        SL_TRY(sl_encode(encoder, model->tokenizer, first[i],
                         is_paired(texts, i) ? &texts->second[i] : NULL, (size_t)model->max_tokens,
                         false, &call->failure));
        texts->tokens += (int64_t)encoder->tokens.count;
        if (texts->whole && encoder->truncated)
            return sl_call_fail(call, SL_INVALID_INPUT,
                                "input %zu has more than the model's %" PRId64
                                " tokens, and 'truncate' is false",
                                i, model->max_tokens);
    }
    return SL_OK;
}

sl_code sl_texts_fill(sl_texts *texts, sl_http_call *call, const sl_text_model *model) {
    sl_request *request = call->request;
    memset(request->wanted, 0, call->plan->graph->outputs.count * sizeof(bool));
    size_t pairs = 0;
    for (size_t i = 0; i < texts->count; i++) pairs += is_paired(texts, i);
    if (pairs > 0 && model->pair == SL_ABSENT)
        return sl_call_fail(call, SL_INVALID_INPUT, "'%s' takes no pairs of texts",
                            call->plan->graph->name);
    SL_TRY(sl_texts_gather(texts, &request->inputs[model->text], &call->failure));
    if (pairs > 0)
        SL_TRY(gather(texts->second, texts->count, texts->count, (sl_string){0},
                      &request->inputs[model->pair], &call->failure));
    bool mixed = pairs > 0 && pairs < texts->count;
    if (mixed || texts->keep_ends) SL_TRY(fill_flags(texts, call, model, mixed));
    if (!model->tokenizer || !(texts->counts || texts->whole)) return SL_OK;
    sl_encoder encoder = {0};
    sl_code code = measure(texts, call, model, &encoder);
    sl_encoder_deinit(&encoder);
    return code;
}

void sl_texts_want(sl_http_call *call, int output) {
    if (output != SL_ABSENT) call->request->wanted[output] = true;
}

sl_code sl_texts_result(const sl_texts *texts, sl_http_call *call, int output,
                        const sl_tensor **out_tensor) {
    *out_tensor = output == SL_ABSENT ? NULL : &call->outputs[output];
    if (!*out_tensor ||
        ((*out_tensor)->shape[0] == (sl_dim)texts->count && sl_tensor_count(*out_tensor) > 0))
        return SL_OK;
    return sl_call_fail(
        call, SL_UNSUPPORTED,
        "the output '%s' has the shape %s; this route needs a row for each of the %zu texts",
        call->plan->graph->outputs.items[output].name, sl_shape_text(NULL, *out_tensor).text,
        texts->count);
}
