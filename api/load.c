/* From a TARGET to a graph. */
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "api/evaluate.h"
#include "api/target.h"
#include "io/config/config.h"
#include "io/onnx/import.h"

typedef struct {
    enum { PIPELINE, ONNX, MODEL } kind;
    const char *source; /* the target without NAME= */
    char name[NAME_MAX + 1];
    sl_config_settings settings;
} parsed_target;

static bool on_hub(const char *source) { return strncmp(source, "hf:", 3) == 0; }

static bool exists(const char *source) {
    struct stat status;
    return on_hub(source) || stat(source, &status) == 0;
}

/* Paths such as runs/lr=0.1/model.onnx hold an equals sign too. */
static const char *end_of_name(const char *target) {
    const char *equals = strchr(target, '=');
    if (!equals || exists(target)) return NULL;
    return exists(equals + 1) || !memchr(target, '/', (size_t)(equals - target)) ? equals : NULL;
}

static sl_code take_name(parsed_target *t, const char *target, size_t size, sl_problems *problems) {
    bool valid = size > 0 && size < sizeof t->name;
    for (size_t i = 0; i < size; i++) valid &= !iscntrl((unsigned char)target[i]);
    if (!valid)
        return sl_problem(problems, (sl_place){target},
                          "the NAME of NAME=TARGET must be 1 to %zu bytes long, without control "
                          "characters",
                          sizeof t->name - 1);
    snprintf(t->name, sizeof t->name, "%.*s", (int)size, target);
    t->settings.name = t->name;
    return SL_OK;
}

static void derive_name(parsed_target *t) {
    const char *path = t->source;
    size_t end = on_hub(path) ? strcspn(path, "@") : strlen(path);
    while (end > 1 && path[end - 1] == '/') end--;
    char resolved[PATH_MAX];
    if (path[end - 1] == '.' && !on_hub(path) && realpath(path, resolved)) {
        path = resolved;
        end = strlen(resolved);
    }
    const char *slash = memrchr(path, '/', end - 1), *first = slash ? slash + 1 : path;
    snprintf(t->name, sizeof t->name, "%.*s", (int)(path + end - first), first);
    char *dot = strrchr(t->name, '.');
    if (t->kind != MODEL && dot && dot > t->name) *dot = 0;
}

static sl_code find_kind(parsed_target *t, sl_problems *problems) {
    t->kind = MODEL;
    if (on_hub(t->source)) return SL_OK;
    struct stat status;
    if (stat(t->source, &status) != 0)
        return sl_problem(problems, (sl_place){*t->source ? t->source : "''"},
                          "%s; a target is a pipeline file, an .onnx file, a model folder or "
                          "hf:ORG/NAME",
                          strerror(errno));
    const char *dot = strrchr(t->source, '.');
    if (!S_ISDIR(status.st_mode)) t->kind = dot && strcasecmp(dot, ".onnx") == 0 ? ONNX : PIPELINE;
    return SL_OK;
}

static sl_code parse_target(parsed_target *t, const char *target,
                            const sl_target_settings *settings, sl_problems *problems) {
    const char *equals = end_of_name(target);
    *t = (parsed_target){.source = equals ? equals + 1 : target};
    t->settings.default_name = t->name;
    t->settings.model =
        (sl_model_settings){settings->pooling, settings->progress, sl_config_inline_builtin};
    if (equals) SL_TRY(take_name(t, target, (size_t)(equals - target), problems));
    SL_TRY(find_kind(t, problems));
    if (!equals) derive_name(t);
    return SL_OK;
}

static sl_graph *load(const parsed_target *t, sl_problems *problems) {
    if (t->kind == ONNX) return sl_onnx_load(t->source, t->name, problems);
    if (t->kind == MODEL) return sl_model_load(t->source, t->name, &t->settings.model, problems);
    return sl_config_load(t->source, &t->settings, problems);
}

sl_graph *sl_target_load(const char *target, const sl_target_settings *settings,
                         sl_problems *problems) {
    parsed_target t;
    if (parse_target(&t, target, settings, problems) != SL_OK) return NULL;
    t.settings.evaluate = sl_target_evaluate;
    t.settings.context = settings;
    return load(&t, problems);
}

sl_code sl_target_write_yaml(const char *target, const sl_target_settings *settings, FILE *out,
                             sl_problems *problems) {
    parsed_target t;
    SL_TRY(parse_target(&t, target, settings, problems));
    if (t.kind == PIPELINE) return sl_config_write(t.source, &t.settings, out, problems);
    sl_graph *graph = load(&t, problems);
    if (!graph) return SL_INVALID_INPUT;
    const char *op = t.kind == ONNX ? "onnx" : "model";
    sl_code code = sl_config_write_wrapper(graph, op, t.source, out, problems);
    sl_graph_destroy(graph);
    return code;
}
