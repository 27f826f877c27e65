/* POST /, where huggingface_hub's InferenceClient sends every task. */
#include "io/http/fields.h"
#include "io/http/text/model.h"

extern const sl_route sl_route_embed, sl_route_predict, sl_route_rerank, sl_route_similarity;

/* Of its requests, only those for embeddings have no `parameters`. */
static sl_code choose(sl_http_call *call) {
    unsigned served = 0;
    const sl_plan *plan;
    for (size_t i = 0; (plan = call->service->plan(call->service, i)); i++)
        served |= sl_text_model_of(plan->graph).kinds;
    if (sl_field_get(call->json, "query"))
        call->route = &sl_route_rerank;
    else if (json_is_object(sl_field_get(call->json, "inputs")))
        call->route = &sl_route_similarity;
    else if (served & SL_CLASSIFIER &&
             (!(served & SL_EMBEDDER) || sl_field_get(call->json, "parameters")))
        call->route = &sl_route_predict;
    else
        call->route = &sl_route_embed;
    return call->route->choose(call);
}

const sl_route sl_route_by_kind = {&sl_dialect_tei, SL_ROUTE_POST | SL_ROUTE_BODY,
                                   .choose = choose};
