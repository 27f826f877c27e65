/* Callbacks here only take notes and stop the loop. The work is done between its turns, where it
 * does not matter that a reply may come from inside `submit`. */
#include "io/files/stream.h"

#include <fcntl.h>
#include <uv.h>

#include "io/files/pump.h"
#include "io/files/whole.h"

typedef struct {
    sl_service *service;
    sl_pump *pump;
    sl_inputs *inputs;
    sl_output *output;
    sl_stream_outcome *outcome;
    bool whole;     /* everything is one request */
    sl_haul *holed; /* then: all rows, if bad ones had to be left out of it */

    bool read_all;
    sl_status read_failure; /* reported once the rows before it are written */
    const sl_feed *awaited;
    uv_poll_t watch; /* of that pipe */
} stream;

static void wake(void *loop) { uv_stop(loop); }

static void on_readable(uv_poll_t *watch, int status, int events) {
    (void)status, (void)events; /* reading will tell */
    uv_poll_stop(watch);
    uv_stop(watch->loop);
}

static void on_unwatched(uv_handle_t *watch) {
    SL_CONTAINER_OF(watch, stream, watch)->awaited = NULL;
    uv_stop(watch->loop);
}

static void unwatch(stream *s) {
    if (s->awaited) uv_close((uv_handle_t *)&s->watch, on_unwatched);
    while (s->awaited) uv_run(s->service->loop, UV_RUN_NOWAIT);
    uv_stop(s->service->loop); /* replies may have come meanwhile */
}

static sl_code watch(stream *s, const sl_feed *feed, sl_status *st) {
    int error = 0, fd = feed->fd;
    if (s->awaited != feed) {
        unwatch(s);
        /* libuv makes the descriptor non-blocking, which whoever shares it does not expect. */
        int flags = fcntl(fd, F_GETFL);
        error = uv_poll_init(s->service->loop, &s->watch, fd);
        fcntl(fd, F_SETFL, flags);
        if (!error) s->awaited = feed;
    }
    if (!error) error = uv_poll_start(&s->watch, UV_READABLE, on_readable);
    if (!error) return SL_OK;
    return sl_fail(st, SL_IO, "cannot wait for %s: %s", feed->name, uv_strerror(error));
}

/* Rows that must stay together are sent without the bad ones. */
static sl_code add_good_rows(stream *s, sl_haul *haul, sl_status *st) {
    if (!s->output->writer->write_error)
        return sl_fail(st, SL_INVALID_INPUT, "%s", sl_haul_error(haul, sl_haul_good_rows(haul, 0)));
    sl_haul *good;
    SL_TRY(sl_whole_without_bad(s->inputs, haul, &good, st));
    s->holed = sl_haul_retain(haul);
    sl_code code =
        good->rows > 0 ? sl_pump_add(s->pump, good, st) : sl_whole_write(s->output, haul, NULL, st);
    s->outcome->rows += haul->rows - good->rows;
    sl_haul_release(good);
    return code;
}

static sl_code add_rows(stream *s, int64_t rows, sl_status *st) {
    sl_haul *haul;
    SL_TRY(sl_inputs_take(s->inputs, rows, &haul, st));
    sl_code code =
        s->whole && haul->errors ? add_good_rows(s, haul, st) : sl_pump_add(s->pump, haul, st);
    sl_haul_release(haul);
    return code;
}

static sl_code fill_pump(stream *s, sl_status *st) {
    for (int64_t wanted, rows; !s->read_all && (wanted = sl_pump_wanted(s->pump)) > 0;) {
        const sl_feed *awaited = NULL;
        SL_TRY(s->whole ? sl_inputs_await_all(s->inputs, &rows, st)
                        : sl_inputs_poll(s->inputs, wanted, &rows, &awaited, st));
        if (awaited) return watch(s, awaited, st);
        /* Empty files make a request too, which gives the outputs their types and shapes. */
        if (rows > 0 || s->inputs->taken == 0) SL_TRY(add_rows(s, rows, st));
        s->read_all = s->whole || rows == 0;
        if (s->read_all) sl_pump_end(s->pump);
    }
    return SL_OK;
}

/* A failure of the only request leaves nothing to write. */
static sl_code write_failure(stream *s, const sl_piece *p, sl_status *st) {
    const sl_results *results = &p->results;
    bool one_row = !s->whole && results->rows == 1;
    *st = p->answer;
    if (!p->unread)
        sl_inputs_blame(s->inputs, one_row ? results->haul : NULL, results->first_row, st);
    if (s->whole || s->inputs->taken == 0 || !s->output->writer->write_error) {
        s->outcome->refused = !p->unread;
        return st->code;
    }
    const sl_status why = *st;
    return sl_output_write_error(s->output, results, why.text, st);
}

static sl_code write_piece(stream *s, const sl_piece *p, sl_status *st) {
    SL_TRY(p->answer.code != SL_OK ? write_failure(s, p, st)
           : s->holed              ? sl_whole_write(s->output, s->holed, &p->results, st)
                                   : sl_output_write(s->output, &p->results, st));
    s->outcome->rows += p->results.rows;
    return SL_OK;
}

static sl_code advance(stream *s, sl_status *st) {
    if (sl_pump_advance(s->pump, st) != SL_OK) return sl_inputs_blame(s->inputs, NULL, 0, st);
    sl_piece *finished = sl_pump_collect(s->pump);
    if (!finished) return SL_OK;
    sl_code code = SL_OK;
    for (const sl_piece *p = finished; p && code == SL_OK; p = p->next)
        code = write_piece(s, p, st);
    sl_pump_retire(s->pump, finished);
    uv_stop(s->service->loop); /* there is room to read again */
    sl_status later;
    sl_code flushed = sl_output_flush(s->output, code == SL_OK ? st : &later);
    if (s->outcome->advanced) s->outcome->advanced(s->outcome);
    return code == SL_OK ? flushed : code;
}

static sl_code pump_all(stream *s, sl_status *st) {
    for (;;) {
        sl_status fault;
        if (fill_pump(s, &fault) != SL_OK) s->read_all = true, s->read_failure = fault;
        SL_TRY(advance(s, st));
        if (s->read_all && sl_pump_is_empty(s->pump)) break;
        uv_run(s->service->loop, UV_RUN_ONCE);
    }
    if (s->read_failure.code != SL_OK) *st = s->read_failure;
    return s->read_failure.code;
}

sl_code sl_stream_files(sl_service *service, int cores, sl_inputs *inputs, sl_output *output,
                        sl_stream_outcome *outcome, sl_status *st) {
    const sl_plan *plan = service->plan(service, 0);
    const bool any_cut = sl_plan_takes_any_cut(plan);
    stream s = {.service = service,
                .inputs = inputs,
                .output = output,
                .outcome = outcome,
                .whole =
                    !sl_inputs_stream(inputs) || !(any_cut || sl_plan_takes_single_rows(plan))};
    sl_pump_settings settings = {.service = service,
                                 .key = "files",
                                 .cores = cores,
                                 .uncut = s.whole,
                                 .single = !s.whole && !any_cut,
                                 .encode = output->writer->encode,
                                 .wake = wake,
                                 .context = service->loop};
    sl_code code = sl_pump_create(&settings, &s.pump, st);
    if (code == SL_OK) code = pump_all(&s, st);
    sl_pump_destroy(s.pump);
    sl_haul_release(s.holed);
    unwatch(&s);
    uv_run(service->loop, UV_RUN_NOWAIT); /* uses up the stop, which would end the caller's run */
    return code;
}
