/* POST /embed and /similarity, as text-embeddings-inference has them. */
#include "io/http/fields.h"
#include "io/http/text/vectors.h"

static sl_code choose(sl_http_call *call) { return sl_text_choose(call, SL_EMBEDDER, false); }

static sl_code build_embed(sl_http_call *call) {
    sl_embedding_job *job = call->notes;
    bool normalize = true;
    SL_TRY(sl_texts_read(&job->texts, call, "inputs", SL_MOST_TEXTS));
    SL_TRY(sl_texts_read_options(&job->texts, call, call->json));
    SL_TRY(sl_field_flag(call, call->json, "normalize", &normalize));
    job->raw = !normalize;
    return sl_embedding_build(job, call);
}

static sl_code write_embed(sl_http_call *call) {
    const sl_embedding_job *job = call->notes;
    sl_tensor vector = {0};
    for (size_t row = 0; row < job->texts.count; row++) {
        SL_TRY(sl_embedding_row(job, call, row, &vector));
        sl_page_word(&call->reply, row ? "," : "[");
        sl_page_json_tensor(&call->reply, &vector, 0, 0);
    }
    sl_page_word(&call->reply, "]");
    return SL_OK;
}

/* The source is the last row. */
static sl_code build_similarity(sl_http_call *call) {
    sl_embedding_job *job = call->notes;
    const json_t *inputs, *parameters;
    SL_TRY(sl_field_object(call, call->json, "inputs", &inputs));
    SL_TRY(sl_field_object(call, call->json, "parameters", &parameters));
    const json_t *source = sl_field_get(inputs, "source_sentence"),
                 *others = sl_field_get(inputs, "sentences");
    if (!json_is_string(source))
        return sl_field_refuse(call, "source_sentence", "a string in 'inputs'", source);
    if (!json_is_array(others))
        return sl_field_refuse(call, "sentences", "a list in 'inputs'", others);
    size_t count = json_array_size(others);
    SL_TRY(
        sl_texts_init(&job->texts, call, "sentences", count ? count + 1 : 0, SL_MOST_TEXTS, false));
    for (size_t i = 0; i <= count; i++) {
        const json_t *text = i < count ? json_array_get(others, i) : source;
        if (!json_is_string(text))
            return sl_field_refuse(call, "sentences", "strings in the list", text);
        job->texts.first[i] = sl_string_of(text);
    }
    SL_TRY(sl_texts_read_options(&job->texts, call, parameters));
    return sl_embedding_build(job, call);
}

static sl_code write_similarity(sl_http_call *call) {
    const sl_embedding_job *job = call->notes;
    sl_tensor source = {0}, other = {0};
    SL_TRY(sl_embedding_row(job, call, job->texts.count - 1, &source));
    for (size_t row = 0; row + 1 < job->texts.count; row++) {
        SL_TRY(sl_embedding_row(job, call, row, &other));
        double cosine = 0;
        for (int64_t i = 0; i < source.shape[0]; i++)
            cosine += sl_tensor_real(&source, i) * sl_tensor_real(&other, i);
        sl_page_word(&call->reply, row ? "," : "[");
        sl_page_json_float(&call->reply, (float)cosine);
    }
    sl_page_word(&call->reply, "]");
    return SL_OK;
}

const sl_route sl_route_embed = {
    &sl_dialect_tei, SL_ROUTE_POST | SL_ROUTE_BODY, sizeof(sl_embedding_job), choose, build_embed,
    write_embed,
};
const sl_route sl_route_similarity = {
    &sl_dialect_tei,          SL_ROUTE_POST | SL_ROUTE_BODY,
    sizeof(sl_embedding_job), choose,
    build_similarity,         write_similarity,
};
