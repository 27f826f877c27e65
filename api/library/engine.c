/* An engine's life. It loads on its own thread too, so that nothing depends on the caller's stack,
 * signals, locale or rounding mode, and nothing of the caller's changes. */
#include "api/library/engine.h"

#include <fenv.h>
#include <locale.h>
#include <string.h>

#include "api/target.h"
#include "engine/log.h"
#include "engine/thread.h"

enum { DEFAULT_MAX_OPEN = 1024 };

/* On the stack of sluice_open, which waits for `done`. */
typedef struct {
    sluice_engine *engine;
    const char *const *targets;
    sluice_settings settings;
    sl_problems problems;
    sl_code code;
    bool done;
} opening;

static sl_plan *plan_at(sl_service *catalog, size_t index) {
    const sluice_engine *engine = SL_CONTAINER_OF(catalog, sluice_engine, catalog);
    return index < engine->pipeline_count ? engine->plans[index] : NULL;
}

static sl_code read_settings(const sluice_settings *given, sl_scheduler_settings *out,
                             sl_status *st) {
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {
        {"memory_bytes", given->memory_bytes},
        {"team", given->team},
        {"max_streams", given->max_streams},
        {"stream_timeout_ns", given->stream_timeout_ns},
        {"max_open_requests", given->max_open_requests},
        {"max_open_bytes", given->max_open_bytes},
    };
    for (size_t i = 0; i < SL_COUNT_OF(numbers); i++)
        if (numbers[i].value < 0)
            return sl_fail(st, SL_INVALID_INPUT, "%s is negative; 0 means the default",
                           numbers[i].name);
    *out = (sl_scheduler_settings){.memory_bytes = given->memory_bytes,
                                   .max_team = given->team,
                                   .max_streams = given->max_streams,
                                   .stream_idle_ns = given->stream_timeout_ns};
    if (given->cores && sl_parse_cores(given->cores, &out->cores, st) != SL_OK)
        return sl_context(st, "cores");
    return SL_OK;
}

static void plan_all(opening *o, const sl_scheduler_settings *scheduler) {
    const sl_target_settings settings = {.device = o->settings.device,
                                         .precision = o->settings.precision,
                                         .pooling = o->settings.pooling,
                                         .scheduler = scheduler};
    sl_plan **plans = o->engine->plans;
    for (size_t i = 0; i < o->engine->pipeline_count; i++) {
        if (!(plans[i] = sl_target_plan(o->targets[i], &settings, &o->problems))) continue;
        const sl_graph *graph = plans[i]->graph;
        for (size_t other = 0; other < i; other++)
            if (plans[other] && strcmp(plans[other]->graph->name, graph->name) == 0)
                sl_problem(&o->problems, (sl_place){o->targets[i]},
                           "another target is named '%s' too; write NAME=TARGET", graph->name);
        if (graph->sources.count || graph->sinks.count)
            sl_log(SL_LOG_WARNING, "'%s': only `sluice serve` runs sources and sinks", graph->name);
    }
}

static void on_bell(sl_bell *bell) {
    sluice_engine *engine = SL_CONTAINER_OF(bell, sluice_engine, bell);
    if (sl_engine_attend(engine)) uv_stop(&engine->loop);
}

static sl_code start(opening *o, sl_status *st) {
    sluice_engine *engine = o->engine;
    const size_t count = engine->pipeline_count;
    sl_scheduler_settings settings;
    SL_TRY(read_settings(&o->settings, &settings, st));
    engine->plans = sl_region_alloc(&engine->region, count, sizeof(sl_plan *));
    engine->pipelines = sl_region_alloc(&engine->region, count, sizeof(sluice_pipeline));
    if (!engine->plans || !engine->pipelines) return sl_no_memory(st);
    plan_all(o, &settings);
    if (o->problems.count) return SL_INVALID_INPUT;
    for (size_t i = 0; i < count; i++)
        if (!sl_describe_plan(engine->plans[i], &engine->region, &engine->pipelines[i]))
            return sl_no_memory(st);
    SL_TRY(sl_scheduler_create(&engine->loop, &settings, engine->plans, count, &engine->scheduler,
                               st));
    const int64_t bytes = o->settings.max_open_bytes, requests = o->settings.max_open_requests;
    engine->max_open = requests ? requests : DEFAULT_MAX_OPEN;
    engine->max_open_bytes =
        bytes ? bytes : sl_scheduler_service(engine->scheduler)->buffer_limit_bytes;
    engine->max_open_bytes = SL_MAX(SL_MIN(engine->max_open_bytes, INT64_C(1) << 46), 1);
    int error = sl_bell_open(&engine->bell, &engine->loop, on_bell);
    return error ? sl_fail(st, SL_IO, "cannot start the engine: %s", uv_strerror(error)) : SL_OK;
}

/* `o` ends with this. */
static void report(opening *o, sl_code code, const sl_status *st) {
    sluice_engine *engine = o->engine;
    if (code != SL_OK && o->problems.count == 0)
        sl_problem(&o->problems, (sl_place){0}, "%s", st->text);
    uv_mutex_lock(&engine->lock);
    o->code = code;
    o->done = true;
    uv_cond_broadcast(&engine->progress);
    uv_mutex_unlock(&engine->lock);
}

static void load_and_serve(opening *o) {
    sluice_engine *engine = o->engine;
    sl_status st;
    const sl_code code = start(o, &st);
    report(o, code, &st);
    if (code == SL_OK) {
        uv_run(&engine->loop, UV_RUN_DEFAULT);
        sl_service *service = sl_scheduler_service(engine->scheduler);
        service->forget(service, &engine->client);
        sl_bell_close(&engine->bell, NULL);
    }
    sl_scheduler_destroy(engine->scheduler);
    uv_run(&engine->loop, UV_RUN_DEFAULT);
    uv_loop_close(&engine->loop);
    for (size_t i = 0; engine->plans && i < engine->pipeline_count; i++)
        sl_plan_release(engine->plans[i]);
}

static void *live(void *context) {
    opening *o = context;
    o->engine->loop_thread = pthread_self();
    pthread_setname_np(pthread_self(), "sluice-loop");
    fesetenv(FE_DFL_ENV);                               /* the workers inherit it */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* in which 0.5 has a point */
    locale_t before = uselocale(plain);
    int error = plain ? uv_loop_init(&o->engine->loop) : UV_ENOMEM;
    sl_status st;
    if (error)
        report(o, sl_fail(&st, SL_IO, "cannot start an event loop: %s", uv_strerror(error)), &st);
    else
        load_and_serve(o);
    uselocale(before);
    if (plain) freelocale(plain);
    return NULL;
}

static sluice_engine *create(size_t pipeline_count) {
    sluice_engine *engine = sl_calloc(1, sizeof *engine);
    if (!engine) return NULL;
    engine->catalog.plan = plan_at;
    engine->pipeline_count = pipeline_count;
    engine->cut_off_ns = INT64_MAX;
    STAILQ_INIT(&engine->submitted);
    STAILQ_INIT(&engine->results);
    /* On Linux these take no resources, and cannot fail. */
    uv_mutex_init(&engine->lock);
    uv_cond_init(&engine->room);
    uv_cond_init(&engine->arrival);
    uv_cond_init(&engine->progress);
    return engine;
}

static void destroy(sluice_engine *engine) {
    for (sl_ticket *ticket = STAILQ_FIRST(&engine->results), *next; ticket; ticket = next) {
        next = STAILQ_NEXT(ticket, link);
        sluice_result_free(&ticket->result);
    }
    uv_cond_destroy(&engine->room);
    uv_cond_destroy(&engine->arrival);
    uv_cond_destroy(&engine->progress);
    uv_mutex_destroy(&engine->lock);
    sl_region_deinit(&engine->region);
    sl_free(engine);
}

static sl_code launch(opening *o) {
    sluice_engine *engine = o->engine;
    int error = sl_thread_start(&engine->thread, live, o);
    if (error) {
        sl_problem(&o->problems, (sl_place){0}, "cannot start a thread: %s", strerror(error));
        return SL_IO;
    }
    uv_mutex_lock(&engine->lock);
    while (!o->done) uv_cond_wait(&engine->progress, &engine->lock);
    uv_mutex_unlock(&engine->lock);
    if (o->code != SL_OK) pthread_join(engine->thread, NULL);
    return o->code;
}

/* What is wrong with the arguments, or NULL. */
static const char *misuse(opening *o, size_t count, const sluice_settings *settings) {
    if (!o->targets || count == 0) return "there is no target";
    for (size_t i = 0; i < count; i++)
        if (!o->targets[i]) return "a target is NULL";
    if (settings && !sl_read_sized(&o->settings, sizeof o->settings,
                                   SL_SIZE_UP_TO(sluice_settings, max_open_bytes), settings))
        return "the settings' size is not sizeof(sluice_settings), or they set a field that "
               "Sluice " SL_VERSION " does not know";
    return NULL;
}

static char *join_lines(const sl_problems *problems) {
    sl_text rest = sl_problems_unlisted(problems);
    if (rest.text[0]) sl_text_append(&rest, "\n");
    size_t size = strlen(rest.text) + 1;
    SL_EACH (line, problems->lines) size += strlen(*line) + 1;
    char *text = sl_alloc(size), *end = text;
    if (!text) return NULL;
    SL_EACH (line, problems->lines) end = stpcpy(stpcpy(end, *line), "\n");
    stpcpy(end, rest.text);
    return text;
}

sluice_code sluice_open(const char *const targets[], size_t target_count,
                        const sluice_settings *settings, sluice_engine **out_engine,
                        char **out_problems) {
    opening o = {.targets = targets};
    const char *wrong = out_engine ? misuse(&o, target_count, settings) : "out_engine is NULL";
    sluice_code code = wrong ? SLUICE_MISUSE : SLUICE_OVERLOADED;
    if (!wrong && (o.engine = create(target_count)))
        code = sl_public_code(launch(&o));
    else
        sl_problem(&o.problems, (sl_place){0}, "%s", wrong ? wrong : "out of memory");
    if (out_engine) *out_engine = code == SLUICE_OK ? o.engine : NULL;
    if (out_problems) *out_problems = code == SLUICE_OK ? NULL : join_lines(&o.problems);
    if (code != SLUICE_OK && o.engine) destroy(o.engine);
    sl_problems_deinit(&o.problems);
    return code;
}

void sluice_close(sluice_engine *engine) {
    if (!engine) return;
    sluice_drain(engine, 0);
    if (sl_engine_on_loop(engine)) {
        sl_log(SL_LOG_ERROR, "sluice_close was called from a callback; the engine only drains");
        return;
    }
    uv_mutex_lock(&engine->lock);
    engine->stopping = true;
    sl_bell_ring(&engine->bell);
    uv_mutex_unlock(&engine->lock);
    pthread_join(engine->thread, NULL);
    destroy(engine);
}
