/* Callbacks here only take notes and stop the loop. The work is done between its turns, where it
 * does not matter that a reply may come from inside `submit`. */
#include "io/files/stream.h"

#include <fcntl.h>
#include <uv.h>

#include "engine/alloc.h"
#include "io/files/pump.h"

typedef struct {
    sl_service *service;
    sl_pump *pump;
    sl_inputs *inputs;
    sl_output *output;
    sl_stream_outcome *outcome;
    bool whole;         /* everything is one request */
    sl_tensor *tensors; /* on their way from the inputs to the pump */

    bool read_all;
    sl_status read_failure; /* reported once the rows before it are written */
    const sl_input *awaited;
    uv_poll_t watch; /* of that input's pipe */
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

static sl_code watch(stream *s, const sl_input *input, sl_status *st) {
    int error = 0, fd = input->source.feed.fd;
    if (s->awaited != input) {
        unwatch(s);
        /* libuv makes the descriptor non-blocking, which whoever shares it does not expect. */
        int flags = fcntl(fd, F_GETFL);
        error = uv_poll_init(s->service->loop, &s->watch, fd);
        fcntl(fd, F_SETFL, flags);
        if (!error) s->awaited = input;
    }
    if (!error) error = uv_poll_start(&s->watch, UV_READABLE, on_readable);
    if (!error) return SL_OK;
    return sl_fail(st, SL_IO, "cannot wait for %s: %s", input->source.feed.name,
                   uv_strerror(error));
}

static sl_code add_rows(stream *s, int64_t rows, sl_status *st) {
    int64_t first = s->inputs->taken;
    sl_code code = sl_inputs_take(s->inputs, rows, s->tensors, st);
    if (code == SL_OK) code = sl_pump_add(s->pump, s->tensors, first, rows, st);
    for (size_t i = 0; i < s->inputs->count; i++) sl_tensor_release(&s->tensors[i]);
    return code;
}

static sl_code fill_pump(stream *s, sl_status *st) {
    for (int64_t wanted, rows; !s->read_all && (wanted = sl_pump_wanted(s->pump)) > 0;) {
        const sl_input *awaited = NULL;
        if (s->whole)
            rows = sl_inputs_whole_rows(s->inputs);
        else
            SL_TRY(sl_inputs_poll(s->inputs, 1, wanted, &rows, &awaited, st));
        if (awaited) return watch(s, awaited, st);
        /* Empty files make a request too, which gives the outputs their types and shapes. */
        if (rows > 0 || s->inputs->taken == 0) SL_TRY(add_rows(s, rows, st));
        s->read_all = s->whole || rows == 0;
        if (s->read_all) sl_pump_end(s->pump);
    }
    return SL_OK;
}

static sl_code write_piece(stream *s, const sl_piece *p, sl_status *st) {
    if (p->answer.code != SL_OK) {
        *st = p->answer;
        s->outcome->refused = true;
        bool one_row = !s->whole && p->results.rows == 1;
        return sl_inputs_blame(s->inputs, one_row ? p->results.first_row : -1, st);
    }
    SL_TRY(sl_output_write(s->output, &p->results, st));
    s->outcome->rows += p->results.rows;
    return SL_OK;
}

static sl_code advance(stream *s, sl_status *st) {
    if (sl_pump_advance(s->pump, st) != SL_OK) return sl_inputs_blame(s->inputs, -1, st);
    sl_piece *finished = sl_pump_collect(s->pump);
    sl_code code = SL_OK;
    for (const sl_piece *p = finished; p && code == SL_OK; p = p->next)
        code = write_piece(s, p, st);
    sl_pump_retire(s->pump, finished);
    if (finished) uv_stop(s->service->loop); /* there is room to read again */
    return code;
}

static sl_code pump_all(stream *s, sl_status *st) {
    if (s->whole) SL_TRY(sl_inputs_load(s->inputs, st));
    for (;;) {
        if (fill_pump(s, &s->read_failure) != SL_OK) s->read_all = true;
        SL_TRY(advance(s, st));
        if (s->read_all && sl_pump_is_empty(s->pump)) break;
        uv_run(s->service->loop, UV_RUN_ONCE);
    }
    if (s->read_failure.code != SL_OK) *st = s->read_failure;
    return s->read_failure.code;
}

static bool must_run_whole(const sl_plan *plan, const sl_inputs *inputs) {
    bool streams = false;
    for (size_t i = 0; i < inputs->count; i++) streams |= sl_input_streams(&inputs->items[i]);
    return !streams || !sl_plan_takes_any_cut(plan);
}

sl_code sl_stream_files(sl_service *service, int cores, sl_inputs *inputs, sl_output *output,
                        sl_stream_outcome *out_outcome, sl_status *st) {
    *out_outcome = (sl_stream_outcome){0};
    stream s = {.service = service,
                .inputs = inputs,
                .output = output,
                .outcome = out_outcome,
                .whole = must_run_whole(service->plan(service, 0), inputs),
                .tensors = sl_calloc(inputs->count + 1, sizeof(sl_tensor))};
    sl_pump_settings settings = {.service = service,
                                 .key = "files",
                                 .cores = cores,
                                 .uncut = s.whole,
                                 .encode = output->writer->encode,
                                 .wake = wake,
                                 .context = service->loop};
    sl_code code = s.tensors ? sl_pump_create(&settings, &s.pump, st) : sl_no_memory(st);
    if (code == SL_OK) code = pump_all(&s, st);
    sl_pump_destroy(s.pump);
    sl_free(s.tensors);
    unwatch(&s);
    uv_run(service->loop, UV_RUN_NOWAIT); /* uses up the stop, which would end the caller's run */
    return code;
}
