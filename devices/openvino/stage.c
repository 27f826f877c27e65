#include "devices/openvino/stage.h"

#include <semaphore.h>

#include "engine/alloc.h"

static bool add_result(sl_ov_stage *self, const sl_ov_pass *plan, const sl_value *value) {
    SL_EACH (result, self->results) {
        if (*result == value) return true;
    }
    return !sl_ov_makes(plan, value) || sl_array_push(&self->results, value);
}

static bool list_results(sl_ov_stage *self, const sl_ov_pass *plan) {
    bool listed = true;
    SL_EACH (output, self->stage->span.outputs) listed = listed && add_result(self, plan, *output);
    SL_EACH (node, self->stage->span.nodes) {
        for (int i = 0; sl_ov_computes(plan, *node) && i < (*node)->in_count; i++)
            if (sl_ov_is_checked(self->stage, *node, i))
                listed = listed && add_result(self, plan, (*node)->in[i]);
    }
    return listed;
}

/* The stage's own, as far as the process may use them, or else all that it may. */
static void choose_cores(sl_ov_stage *self) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    for (int core = 0; core < SL_MIN(SL_MAX_CORES, CPU_SETSIZE); core++)
        if (CPU_ISSET(core, &allowed) && sl_cores_has(&self->stage->settings.cores, core))
            CPU_SET(core, &self->cores);
    if (CPU_COUNT(&self->cores) == 0) self->cores = allowed;
}

typedef struct {
    sl_errand errand;
    sl_ov_stage *stage;
    const sl_ov_pass *plan;
    sl_status *st;
    sl_code code;
    sem_t done;
} first_model;

static void compile_first(sl_errand *errand) {
    first_model *job = SL_CONTAINER_OF(errand, first_model, errand);
    sl_ov_model *model = NULL;
    int64_t *key = sl_calloc(job->stage->key_length, sizeof *key);
    if (key) sl_ov_model_key(job->stage, job->plan, key);
    job->code = key ? sl_ov_model_compile(job->stage, job->plan, key, &model, job->st)
                    : sl_no_memory(job->st);
    if (model) sl_ov_model_release(job->stage, model, NULL);
    sl_free(key);
    sem_post(&job->done);
}

/* With open shapes the model is known now, so what the device refuses is an error at the start. */
static sl_code prepare(sl_ov_stage *self, const sl_ov_pass *plan, sl_status *st) {
    if (!list_results(self, plan)) return sl_no_memory(st);
    SL_TRY(sl_ov_chores_create(self->graph, self->stage, &self->chores, st));
    if (self->device->static_shapes || self->results.count == 0) return SL_OK;
    first_model job = {.stage = self, .plan = plan, .st = st};
    sem_init(&job.done, 0, 0);
    sl_errands_post(&self->device->compiler, &job.errand, compile_first);
    while (sem_wait(&job.done) != 0) continue;
    sem_destroy(&job.done);
    return job.code;
}

sl_code sl_ov_stage_build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                          void **out_built, sl_status *st) {
    sl_ov_stage *self = sl_alloc(sizeof *self);
    if (!self) return sl_no_memory(st);
    *self = (sl_ov_stage){device->context, graph, stage,
                          .key_length = 1 + stage->span.inputs.count * (1 + SL_MAX_RANK),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    choose_cores(self);
    sl_ov_pass plan;
    const sl_code code =
        sl_ov_pass_init(&plan, graph, stage) ? prepare(self, &plan, st) : sl_no_memory(st);
    sl_ov_pass_deinit(&plan);
    if (code == SL_OK)
        *out_built = self;
    else
        sl_ov_stage_destroy(self);
    return code;
}

void sl_ov_stage_destroy(void *built) {
    sl_ov_stage *self = built;
    sl_ov_models_destroy(self->models);
    sl_ov_chores_destroy(self->chores);
    sl_program_destroy(self->program);
    pthread_mutex_destroy(&self->lock);
    sl_free(self->results.items);
    sl_free(self);
}

int64_t sl_ov_stage_arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context) {
    const sl_ov_stage *self = built;
    return sl_ov_peak_bytes(&(sl_ov_pass){self->graph, self->stage}, lookup, context);
}
