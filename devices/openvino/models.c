/* A stage's compiled models, the latest used first, and their requests. */
#include <string.h>

#include "devices/openvino/stage.h"
#include "engine/alloc.h"
#include "engine/log.h"

/* Each model may have its own copy of the weights, so large ones are kept in smaller numbers. */
enum { MOST_MODELS = 32, FEWEST_MODELS = 4 };
static const int64_t most_constant_bytes = INT64_C(2) << 30;

void sl_ov_request_destroy(sl_ov_request *request) {
    if (request && request->handle) sl_ov.infer_request_free(request->handle);
    sl_free(request);
}

void sl_ov_models_destroy(sl_ov_model *model) {
    for (sl_ov_model *next; model; model = next) {
        next = model->next;
        for (sl_ov_request *request; (request = model->idle); sl_ov_request_destroy(request))
            model->idle = request->next;
        if (model->compiled) sl_ov.compiled_model_free(model->compiled);
        sl_free(model->inputs.items);
        sl_free(model->measurements.items);
        sl_free(model->key);
        sl_free(model);
    }
}

void sl_ov_model_key(const sl_ov_stage *stage, const sl_ov_pass *pass, int64_t out_key[]) {
    memset(out_key, 0, stage->key_length * sizeof *out_key);
    SL_EACH (input, stage->stage->span.inputs) {
        const sl_tensor *tensor = sl_ov_tensor(pass, *input);
        *out_key++ = tensor->dtype;
        for (int a = 0; stage->device->static_shapes && a < tensor->rank; a++)
            out_key[a] = tensor->shape[a];
        out_key += SL_MAX_RANK;
    }
}

sl_ov_model *sl_ov_model_find(sl_ov_stage *stage, const int64_t key[]) {
    pthread_mutex_lock(&stage->lock);
    sl_ov_model **link = &stage->models;
    while (*link && memcmp((*link)->key, key, stage->key_length * sizeof *key) != 0)
        link = &(*link)->next;
    sl_ov_model *model = *link;
    if (model) {
        *link = model->next;
        model->next = stage->models;
        stage->models = model;
        model->users++;
    }
    pthread_mutex_unlock(&stage->lock);
    return model;
}

/* Returns the list of those that it displaces. Models in use stay, which are at most one for each
 * replica. */
static sl_ov_model *keep(sl_ov_stage *stage, sl_ov_model *model) {
    const int64_t affordable = most_constant_bytes / SL_MAX(model->constant_bytes, 1);
    int64_t room = SL_MAX(FEWEST_MODELS, SL_MIN(MOST_MODELS, affordable));
    sl_ov_model *displaced = NULL;
    pthread_mutex_lock(&stage->lock);
    model->next = stage->models;
    stage->models = model;
    for (sl_ov_model **link = &stage->models, *old; (old = *link);) {
        if (room-- > 0 || old->users) {
            link = &old->next;
            continue;
        }
        *link = old->next;
        old->next = displaced;
        displaced = old;
    }
    pthread_mutex_unlock(&stage->lock);
    return displaced;
}

/* For the plan's shapes, and the inputs that the pass has. */
static sl_code write_open(const sl_ov_stage *stage, const sl_ov_pass *pass, sl_draft *g,
                          sl_ov_model *model, sl_status *st) {
    sl_ov_pass plan;
    bool ready = sl_ov_pass_init(&plan, stage->graph, stage->stage);
    plan.symbols = sl_symbols_clone(stage->graph->symbols); /* bridges add expressions */
    ready = ready && plan.symbols;
    SL_EACH (input, stage->stage->span.inputs) {
        if (ready) sl_ov_tensor(&plan, *input)->dtype = sl_ov_tensor(pass, *input)->dtype;
    }
    const sl_code code =
        ready ? sl_ov_write(&plan, &stage->results, g, &model->measurements, st) : sl_no_memory(st);
    sl_symbols_destroy(plan.symbols);
    sl_ov_pass_deinit(&plan);
    return code;
}

static sl_code compile(const sl_ov_stage *stage, const sl_ov_pass *pass, sl_ov_model *model,
                       sl_status *st) {
    const sl_ov_device *device = stage->device;
    const int replicas = stage->stage->settings.replicas;
    sl_draft g = {.by_address = device->by_address};
    sl_code code = device->static_shapes
                       ? sl_ov_write(pass, &stage->results, &g, &model->measurements, st)
                       : write_open(stage, pass, &g, model, st);
    sched_setaffinity(0, sizeof stage->cores, &stage->cores);
    if (code == SL_OK)
        code = sl_ov_compile(device, &g, SL_MAX(CPU_COUNT(&stage->cores), 1),
                             replicas ? replicas : device->device.streams, &model->compiled,
                             &model->inputs, st);
    model->constant_bytes = g.constant_bytes;
    sl_draft_deinit(&g);
    return code;
}

static void log_compiled(const sl_ov_stage *stage, const sl_ov_pass *pass, int64_t elapsed_ns) {
    sl_text shapes = {""};
    SL_EACH (input, stage->stage->span.inputs) {
        if (stage->device->static_shapes)
            sl_text_append(&shapes, " %s", sl_shape_text(NULL, sl_ov_tensor(pass, *input)).text);
    }
    sl_log(SL_LOG_DEBUG, "pipeline '%s', stage '%s': compiled in %.0f ms on %s for%s",
           stage->graph->name, stage->stage->name, (double)elapsed_ns / 1e6,
           stage->device->device.name, shapes.text[0] ? shapes.text : " any shapes");
}

sl_code sl_ov_model_compile(sl_ov_stage *stage, const sl_ov_pass *pass, const int64_t key[],
                            sl_ov_model **out_model, sl_status *st) {
    if ((*out_model = sl_ov_model_find(stage, key))) return SL_OK;
    const int64_t start_ns = sl_now_ns();
    sl_ov_model *model = sl_calloc(1, sizeof *model);
    if (!model) return sl_no_memory(st);
    model->users = 1;
    model->key = sl_calloc(stage->key_length, sizeof *key);
    if (model->key) memcpy(model->key, key, stage->key_length * sizeof *key);
    const sl_code code = model->key ? compile(stage, pass, model, st) : sl_no_memory(st);
    if (code != SL_OK) {
        sl_ov_models_destroy(model);
        return code;
    }
    log_compiled(stage, pass, sl_now_ns() - start_ns);
    sl_ov_models_destroy(keep(stage, model));
    *out_model = model;
    return SL_OK;
}

sl_code sl_ov_request_take(sl_ov_stage *stage, sl_ov_model *model, sl_ov_request **out_request,
                           sl_status *st) {
    pthread_mutex_lock(&stage->lock);
    sl_ov_request *request = *out_request = model->idle;
    if (request) model->idle = request->next;
    pthread_mutex_unlock(&stage->lock);
    if (request) return SL_OK;
    request = *out_request = sl_calloc(1, sizeof *request);
    if (!request) return sl_no_memory(st);
    return SL_OV_CALL(st, compiled_model_create_infer_request, model->compiled, &request->handle);
}

void sl_ov_model_release(sl_ov_stage *stage, sl_ov_model *model, sl_ov_request *request) {
    pthread_mutex_lock(&stage->lock);
    if (request) {
        request->next = model->idle;
        model->idle = request;
    }
    model->users--;
    pthread_mutex_unlock(&stage->lock);
}
