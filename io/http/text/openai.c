/* OpenAI's embeddings and list of models. */
#include <inttypes.h>

#include "io/http/fields.h"
#include "io/http/text/vectors.h"

enum { MOST_INPUTS = 2048 };

static bool embeds(const sl_plan *plan) {
    return sl_text_model_of(plan->graph).kinds & SL_EMBEDDER;
}

static sl_code choose(sl_http_call *call) {
    if (json_string_length(sl_field_get(call->json, "model")) == 0) {
        size_t count = 0;
        const sl_plan *plan;
        for (size_t i = 0; (plan = call->service->plan(call->service, i)); i++)
            count += embeds(plan);
        if (count > 1)
            return sl_field_refuse(call, "model", "one of the names that /v1/models lists",
                                   sl_field_get(call->json, "model"));
    }
    return sl_text_choose(call, SL_EMBEDDER, true);
}

static sl_code build(sl_http_call *call) {
    sl_embedding_job *job = call->notes;
    SL_TRY(sl_texts_read(&job->texts, call, "input", MOST_INPUTS));
    SL_TRY(sl_field_either(call, call->json, "encoding_format", "float", "base64", &call->packs));
    job->texts.counts = true;
    return sl_embedding_build(job, call);
}

static sl_code write_embeddings(sl_http_call *call) {
    const sl_embedding_job *job = call->notes;
    sl_page *page = &call->reply;
    sl_tensor vector = {0};
    sl_page_word(page, "{\"object\":\"list\",\"data\":[");
    for (size_t row = 0; row < job->texts.count; row++) {
        SL_TRY(sl_embedding_row(job, call, row, &vector));
        sl_page_print(
            page, "%s{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", row ? "," : "", row);
        if (call->packs) {
            sl_page_word(page, "\"");
            sl_page_base64(page, (sl_string){vector.data, (size_t)sl_tensor_bytes(&vector)});
        } else {
            sl_page_json_tensor(page, &vector, 0, 0);
        }
        sl_page_word(page, call->packs ? "\"}" : "}");
    }
    sl_page_word(page, "],\"model\":");
    sl_page_json_text(page, call->plan->graph->name);
    sl_page_print(page, ",\"usage\":{\"prompt_tokens\":%" PRId64 ",\"total_tokens\":%" PRId64 "}}",
                  job->texts.tokens, job->texts.tokens);
    return SL_OK;
}

static void describe(sl_page *page, const sl_plan *plan) {
    sl_page_word(page, "{\"id\":");
    sl_page_json_text(page, plan->graph->name);
    sl_page_word(page, ",\"object\":\"model\",\"created\":0,\"owned_by\":\"sluice\"}");
}

static sl_code write_models(sl_http_call *call) {
    const sl_plan *plan;
    const char *comma = "";
    sl_page_word(&call->reply, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; (plan = call->service->plan(call->service, i)); i++) {
        if (!embeds(plan)) continue;
        sl_page_word(&call->reply, comma);
        describe(&call->reply, plan);
        comma = ",";
    }
    sl_page_word(&call->reply, "]}");
    return SL_OK;
}

static sl_code write_model(sl_http_call *call) {
    sl_plan *plan;
    call->field = "model";
    SL_TRY(sl_call_find_plan(call, call->name, &plan));
    if (!embeds(plan))
        return sl_call_fail(call, SL_NOT_FOUND, "'%s' is not an embedding model",
                            plan->graph->name);
    describe(&call->reply, plan);
    return SL_OK;
}

const sl_route sl_route_openai_embeddings = {
    &sl_dialect_openai, SL_ROUTE_POST | SL_ROUTE_BODY, sizeof(sl_embedding_job), choose, build,
    write_embeddings,
};
const sl_route sl_route_openai_models = {&sl_dialect_openai, .write = write_models};
const sl_route sl_route_openai_model = {&sl_dialect_openai, .write = write_model};
