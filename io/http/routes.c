#include <string.h>

#include "io/http/route.h"
#include "io/rpc/object.h"

/* A star stands for a name, which may hold slashes, so the first pattern that fits is meant. */
#define ROUTES(X)                                                                                  \
    X("/v1/embeddings", openai_embeddings)                                                         \
    X("/v2/models/*/infer", oip_infer)                                                             \
    X("/infer", file)                                                                              \
    X("/infer/*", file)                                                                            \
    X("/embed", embed)                                                                             \
    X("/rerank", rerank)                                                                           \
    X("/v1/rerank", rerank)                                                                        \
    X("/v2/rerank", rerank)                                                                        \
    X("/predict", predict)                                                                         \
    X("/similarity", similarity)                                                                   \
    X("/tokenize", tokenize)                                                                       \
    X("/info", info)                                                                               \
    X("/embeddings", openai_embeddings)                                                            \
    X("/v1/models", openai_models)                                                                 \
    X("/v1/models/*", openai_model)                                                                \
    X("/v2", oip_server)                                                                           \
    X("/v2/health/live", live)                                                                     \
    X("/v2/health/ready", ready)                                                                   \
    X("/v2/models/*/ready", oip_model_ready)                                                       \
    X("/v2/models/*/config", oip_config)                                                           \
    X("/v2/models/*", oip_model)                                                                   \
    X("/v2/repository/index", oip_index)                                                           \
    X("/health", ready)                                                                            \
    X("/stats", stats)                                                                             \
    X("/plans", plans)                                                                             \
    X("/metrics", metrics)                                                                         \
    X("/dashboard/*", dashboard)                                                                   \
    X("/", dashboard)                                                                              \
    X("/", by_kind)

#define DECLARE(pattern, name) extern const sl_route sl_route_##name;
#define LIST(pattern, name) {pattern, &sl_route_##name},

ROUTES(DECLARE)
static const struct {
    const char *pattern;
    const sl_route *route;
} table[] = {ROUTES(LIST)};

static bool fits(const char *pattern, const char *path, size_t size, sl_string *out_name) {
    const char *star = strchr(pattern, '*');
    if (!star) return sl_string_is((sl_string){path, size}, pattern);
    size_t before = (size_t)(star - pattern), after = strlen(star + 1);
    if (size <= before + after || memcmp(path, pattern, before) != 0 ||
        memcmp(path + size - after, star + 1, after) != 0)
        return false;
    *out_name = (sl_string){path + before, size - before - after};
    return true;
}

static const sl_route *stand_in_for(const char *path) {
    static const sl_route oip = {&sl_dialect_oip}, openai = {&sl_dialect_openai},
                          tei = {&sl_dialect_tei};
    return strncmp(path, "/v2", 3) == 0 ? &oip : strncmp(path, "/v1/", 4) == 0 ? &openai : &tei;
}

sl_code sl_route_find(sl_http_call *call, const char *method, const char *path,
                      const char **out_allowed) {
    bool posts = strcmp(method, "POST") == 0;
    bool known = posts || strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    size_t size = strlen(path);
    if (size > 1 && path[size - 1] == '/') size--;
    const char *found = NULL;
    for (size_t i = 0; i < SL_COUNT_OF(table); i++) {
        if (found ? strcmp(found, table[i].pattern) != 0
                  : !fits(table[i].pattern, path, size, &call->name))
            continue;
        call->route = table[i].route;
        bool takes_posts = call->route->flags & SL_ROUTE_POST;
        if (known && takes_posts == posts) return SL_OK;
        *out_allowed = found ? "GET, HEAD, POST" : takes_posts ? "POST" : "GET, HEAD";
        found = table[i].pattern;
    }
    call->route = stand_in_for(path);
    sl_text quoted = sl_quoted((sl_string){path, size});
    if (!found) return sl_call_fail(call, SL_NOT_FOUND, "there is no route %s", quoted.text);
    return sl_call_refuse(call, 405, SL_INVALID_INPUT, "%s takes only %s", quoted.text,
                          *out_allowed);
}

sl_code sl_call_find_plan(sl_http_call *call, sl_string name, sl_plan **out_plan) {
    sl_service *service = call->service;
    sl_status ignored;
    if (sl_service_find(service, name, out_plan, &call->failure) == SL_OK) return SL_OK;
    for (size_t i = 0; (*out_plan = service->plan(service, i)); i++) {
        const char *hub_name = (*out_plan)->graph->card.hub_name;
        if (hub_name && sl_string_is(name, hub_name)) break;
    }
    /* A folder does not know who published it, and exports keep the name of their original. */
    const char *slash = name.size ? memrchr(name.data, '/', name.size - 1) : NULL;
    if (!*out_plan && slash)
        sl_service_find(service,
                        (sl_string){slash + 1, (size_t)(name.data + name.size - slash - 1)},
                        out_plan, &ignored);
    return call->failure.code = *out_plan ? SL_OK : SL_NOT_FOUND;
}
