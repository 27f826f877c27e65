/* Replies and threads only wake the loop, where `step` then does whatever has become possible. */
#include "io/endpoints/endpoints.h"

#include <inttypes.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "io/endpoints/errand.h"
#include "io/endpoints/intake.h"
#include "io/endpoints/outlet.h"
#include "io/files/pump.h"
#include "io/nats/declared.h"

typedef struct {
    sl_errand errand;
    sl_intake intake; /* these three are the errand's */
    int64_t wanted;
    sl_status outcome;

    size_t pipeline;
    const sl_endpoint *declared;
    sl_pump *pump;            /* NULL once it has ended */
    const sl_writer *encoder; /* whose text the workers prepare, or NULL */
    bool read_all;
    int64_t answered, refused; /* rows */
} source;

/* Finished pieces on their way to the sinks. */
typedef struct {
    source *from;
    sl_piece *pieces;
    size_t holders;
} parcel;

typedef SL_ARRAY(parcel *) parcels;

typedef struct {
    sl_errand errand;
    sl_outlet outlet; /* these four are the errand's */
    parcels writing;  /* if there are none, it finishes the file */
    sl_status outcome;
    bool finished;

    size_t pipeline;
    const sl_endpoint *declared;
    parcels waiting;
} sink;

struct sl_endpoints {
    sl_service *service;
    sl_region region; /* holds the two lists and the declarations, which outlast the plans */
    SL_ARRAY(source) sources;
    SL_ARRAY(sink) sinks;
    uv_async_t wake;
    uv_timer_t deadline;
    void (*ended)(void *context);
    void *context;
    bool failed;
};

static void read_rows(sl_errand *errand) {
    source *s = SL_CONTAINER_OF(errand, source, errand);
    s->outcome.code = sl_intake_read(&s->intake, s->wanted, &s->outcome);
}

static sl_code write_parcel(sink *k, const parcel *given, sl_status *st) {
    bool prepared = k->outlet.takes_all && k->outlet.output.writer == given->from->encoder;
    for (const sl_piece *p = given->pieces; p; p = p->next) {
        sl_results results = p->results;
        if (!prepared) results.encoded = NULL;
        if (p->answer.code == SL_OK) SL_TRY(sl_outlet_write(&k->outlet, &results, st));
    }
    return sl_output_flush(&k->outlet.output, st);
}

static void write_rows(sl_errand *errand) {
    sink *k = SL_CONTAINER_OF(errand, sink, errand);
    k->finished = k->writing.count == 0;
    sl_code code = k->finished ? sl_outlet_finish(&k->outlet, &k->outcome) : SL_OK;
    for (size_t i = 0; code == SL_OK && i < k->writing.count; i++)
        code = write_parcel(k, k->writing.items[i], &k->outcome);
    k->outcome.code = code;
}

static void release(parcel *held) {
    if (--held->holders > 0) return;
    sl_pump_retire(held->from->pump, held->pieces);
    sl_free(held);
}

static void release_all(parcels *list) {
    SL_EACH (held, *list) release(*held);
    list->count = 0;
}

static void fail(sl_endpoints *self, const char *what, const sl_endpoint *declared,
                 const char *why) {
    sl_log(SL_LOG_ERROR, "%s '%s': %s", what, declared->name, why);
    self->failed = true;
}

static bool feeds(const source *s, const sink *k) {
    return s->pump && s->pipeline == k->pipeline && sl_sink_takes(k->declared, s->declared);
}

static void close_sink(sink *k) {
    sl_errand_close(&k->errand);
    release_all(&k->writing);
    release_all(&k->waiting);
    sl_free(k->writing.items);
    sl_free(k->waiting.items);
    k->writing = k->waiting = (parcels){0};
    sl_outlet_deinit(&k->outlet);
}

/* Its sources stop too, rather than read rows whose results would go nowhere. */
static void fail_sink(sl_endpoints *self, sink *k, const char *why) {
    fail(self, "sink", k->declared, why);
    SL_EACH (s, self->sources) {
        if (feeds(s, k)) sl_errand_stop(&s->errand);
    }
    close_sink(k);
}

static void hear_from_sink(sl_endpoints *self, sink *k) {
    if (!k->errand.open || !sl_errand_has_returned(&k->errand)) return;
    release_all(&k->writing);
    if (k->outcome.code != SL_OK)
        fail_sink(self, k, k->outcome.text);
    else if (k->finished)
        close_sink(k);
}

static void send_sink(const sl_endpoints *self, sink *k) {
    if (!k->errand.open || k->errand.away) return;
    bool more = false;
    SL_EACH (s, self->sources) more = more || feeds(s, k);
    if (more && k->waiting.count == 0) return;
    parcels emptied = k->writing;
    k->writing = k->waiting;
    k->waiting = emptied;
    sl_errand_send(&k->errand);
}

static void count_rows(source *s, const sl_piece *pieces) {
    for (const sl_piece *p = pieces; p; p = p->next) {
        *(p->answer.code == SL_OK ? &s->answered : &s->refused) += p->results.rows;
        if (p->answer.code == SL_OK) continue;
        /* The names that this reads were settled before the first row. */
        sl_status st = p->answer;
        if (!p->unread)
            sl_inputs_blame(&s->intake.inputs, p->results.rows ? p->results.haul : NULL,
                            p->results.first_row, &st);
        sl_log(SL_LOG_WARNING, "source '%s' skips a row: %s", s->declared->name, st.text);
    }
}

static sl_code deliver(sl_endpoints *self, source *s, sl_status *st) {
    sl_piece *pieces = sl_pump_collect(s->pump);
    if (!pieces) return SL_OK;
    count_rows(s, pieces);
    parcel *made = sl_alloc(sizeof *made);
    if (!made) {
        sl_pump_retire(s->pump, pieces);
        return sl_no_memory(st);
    }
    *made = (parcel){s, pieces, 1};
    SL_EACH (k, self->sinks) {
        if (!k->errand.open || !feeds(s, k)) continue;
        if (sl_array_push(&k->waiting, made))
            made->holders++;
        else
            fail_sink(self, k, "out of memory");
    }
    release(made);
    return SL_OK;
}

static sl_code hear_from_source(sl_endpoints *self, source *s, sl_status *st) {
    if (!sl_errand_has_returned(&s->errand)) return SL_OK;
    if (s->intake.haul) SL_TRY(sl_pump_add(s->pump, s->intake.haul, st));
    sl_haul_release(s->intake.haul);
    s->intake.haul = NULL;
    if (s->outcome.code != SL_OK) fail(self, "source", s->declared, s->outcome.text);
    s->read_all = s->intake.ended;
    if (s->read_all) sl_pump_end(s->pump);
    return SL_OK;
}

/* No sink may hold a parcel of it. */
static void close_source(source *s) {
    sl_errand_close(&s->errand);
    sl_intake_deinit(&s->intake);
    sl_pump_destroy(s->pump);
    s->pump = NULL;
}

static void end_source(sl_endpoints *self, source *s) {
    int64_t skipped = s->refused;
    sl_log(skipped ? SL_LOG_WARNING : SL_LOG_INFO,
           "source '%s' ended: %" PRId64 " row(s) answered, %" PRId64 " skipped", s->declared->name,
           s->answered, skipped);
    if (skipped > 0 && s->answered == 0) fail(self, "source", s->declared, "every row was bad");
    close_source(s);
}

static sl_code step_source(sl_endpoints *self, source *s, sl_status *st) {
    SL_TRY(hear_from_source(self, s, st));
    SL_TRY(sl_pump_advance(s->pump, st));
    SL_TRY(deliver(self, s, st));
    if (s->read_all && sl_pump_is_empty(s->pump)) end_source(self, s);
    if (s->read_all || s->errand.away) return SL_OK;
    s->wanted = sl_pump_room(s->pump);
    if (s->wanted > 0) sl_errand_send(&s->errand);
    return SL_OK;
}

static void close_all(sl_endpoints *self) {
    SL_EACH (k, self->sinks) close_sink(k);
    SL_EACH (s, self->sources) close_source(s);
}

static void tell_of_end(sl_endpoints *self) {
    void (*ended)(void *) = self->ended;
    self->ended = NULL;
    uv_timer_stop(&self->deadline);
    uv_unref((uv_handle_t *)&self->wake);
    if (ended) ended(self->context);
}

static void give_up(sl_endpoints *self) {
    SL_EACH (s, self->sources) {
        if (!s->pump) continue;
        sl_errand_close(&s->errand);
        int64_t rows = sl_pump_rows(s->pump) + (s->intake.haul ? s->intake.haul->rows : 0);
        if (sl_pump_is_empty(s->pump) && rows == 0) continue;
        sl_log(SL_LOG_ERROR,
               "source '%s': gave up; at most %" PRId64 " row(s) that it read are unwritten",
               s->declared->name, rows);
        self->failed = true;
    }
    close_all(self);
    tell_of_end(self);
}

static void step(uv_async_t *wake) {
    sl_endpoints *self = wake->data;
    bool running = false;
    SL_EACH (k, self->sinks) hear_from_sink(self, k);
    SL_EACH (s, self->sources) {
        sl_status st;
        if (s->pump && step_source(self, s, &st) != SL_OK) {
            fail(self, "source", s->declared, st.text);
            give_up(self);
            return;
        }
        running |= s->pump != NULL;
    }
    SL_EACH (k, self->sinks) {
        send_sink(self, k);
        running |= k->errand.open;
    }
    if (!running) tell_of_end(self);
}

static void wake_up(void *context) { uv_async_send(context); }

static sl_code add_sinks(sl_endpoints *self, size_t pipeline, const sl_graph *graph,
                         sl_status *st) {
    sl_endpoint_list list = graph->sinks;
    if (!sl_endpoints_keep(&list, &self->region)) return sl_no_memory(st);
    SL_EACH (declared, list) {
        sink *k = &self->sinks.items[self->sinks.count++];
        *k = (sink){.pipeline = pipeline, .declared = declared};
        if (sl_outlet_init(&k->outlet, declared, graph, st) != SL_OK ||
            sl_errand_open(&k->errand, write_rows, &self->wake, st) != SL_OK)
            return sl_context(st, "sink '%s'", declared->name);
    }
    return SL_OK;
}

static sl_code open_source(sl_endpoints *self, source *s, int cores, sl_status *st) {
    SL_EACH (k, self->sinks) {
        if (k->pipeline == s->pipeline && k->outlet.takes_all &&
            sl_sink_takes(k->declared, s->declared))
            s->encoder = k->outlet.output.writer;
    }
    /* Where rows depend on each other, results must not depend on which ones arrived together. */
    bool alone = !sl_plan_takes_any_cut(self->service->plan(self->service, s->pipeline));
    sl_pump_settings settings = {.service = self->service,
                                 .pipeline = s->pipeline,
                                 .key = s->declared->name,
                                 .cores = cores,
                                 .single = alone,
                                 .live = true,
                                 .encode = s->encoder ? s->encoder->encode : NULL,
                                 .wake = wake_up,
                                 .context = &self->wake};
    SL_TRY(sl_pump_create(&settings, &s->pump, st));
    size_t count;
    const sl_input_type *types = sl_pump_inputs(s->pump, &count);
    SL_TRY(sl_intake_init(&s->intake, s->declared, types, count, st));
    SL_TRY(sl_errand_open(&s->errand, read_rows, &self->wake, st));
    return sl_intake_open(&s->intake, s->errand.stop_fd, st);
}

static sl_code add_sources(sl_endpoints *self, size_t pipeline, const sl_graph *graph, int cores,
                           sl_status *st) {
    sl_endpoint_list list = graph->sources;
    if (!sl_endpoints_keep(&list, &self->region)) return sl_no_memory(st);
    SL_EACH (declared, list) {
        source *s = &self->sources.items[self->sources.count++];
        *s = (source){.pipeline = pipeline, .declared = declared};
        if (open_source(self, s, cores, st) != SL_OK)
            return sl_context(st, "source '%s'", declared->name);
    }
    return SL_OK;
}

static sl_code open_all(sl_endpoints *self, int cores, sl_status *st) {
    const sl_plan *plan;
    size_t sources = 1, sinks = 1;
    for (size_t i = 0; (plan = self->service->plan(self->service, i)); i++) {
        sources += plan->graph->sources.count;
        sinks += plan->graph->sinks.count;
    }
    self->sources.items = sl_region_alloc(&self->region, sources, sizeof(source));
    self->sinks.items = sl_region_alloc(&self->region, sinks, sizeof(sink));
    if (!self->sources.items || !self->sinks.items) return sl_no_memory(st);
    for (size_t i = 0; (plan = self->service->plan(self->service, i)); i++) {
        if (sl_graph_takes_jobs(plan->graph)) continue;
        SL_TRY(add_sinks(self, i, plan->graph, st));
        SL_TRY(add_sources(self, i, plan->graph, cores, st));
    }
    /* Last, since it empties files. */
    SL_EACH (k, self->sinks) {
        if (sl_outlet_open(&k->outlet, k->errand.stop_fd, st) != SL_OK)
            return sl_context(st, "sink '%s'", k->declared->name);
    }
    return SL_OK;
}

sl_code sl_endpoints_start(sl_service *service, int cores, void (*ended)(void *context),
                           void *context, sl_endpoints **out_endpoints, sl_status *st) {
    sl_endpoints *self = sl_calloc(1, sizeof *self);
    if (!self) return sl_no_memory(st);
    int error = uv_async_init(service->loop, &self->wake, step);
    if (error) {
        sl_free(self);
        return sl_fail(st, SL_IO, "cannot start the sources: %s", uv_strerror(error));
    }
    uv_timer_init(service->loop, &self->deadline);
    self->wake.data = self->deadline.data = *out_endpoints = self;
    self->service = service;
    SL_TRY(open_all(self, cores, st));
    self->ended = ended;
    self->context = context;
    uv_async_send(&self->wake);
    return SL_OK;
}

static void on_deadline(uv_timer_t *timer) { give_up(timer->data); }

void sl_endpoints_stop(sl_endpoints *endpoints, int64_t timeout_ns) {
    if (!endpoints->ended) return;
    SL_EACH (s, endpoints->sources) sl_errand_stop(&s->errand);
    uv_timer_start(&endpoints->deadline, on_deadline, (uint64_t)timeout_ns / 1000000, 0);
}

bool sl_endpoints_failed(const sl_endpoints *endpoints) { return endpoints->failed; }

static void on_closed(uv_handle_t *handle) {
    sl_endpoints *self = handle->data;
    sl_region_deinit(&self->region);
    sl_free(self);
}

static void on_wake_closed(uv_handle_t *handle) {
    uv_close((uv_handle_t *)&((sl_endpoints *)handle->data)->deadline, on_closed);
}

void sl_endpoints_destroy(sl_endpoints *endpoints) {
    if (!endpoints) return;
    close_all(endpoints);
    uv_timer_stop(&endpoints->deadline);
    uv_close((uv_handle_t *)&endpoints->wake, on_wake_closed);
}
