/* Callbacks here only take notes and stop the loop. The work is done between its turns, where it
 * does not matter that a reply may come from inside `submit`. */
#include "io/files/stream.h"

#include <fcntl.h>
#include <uv.h>

#include "engine/alloc.h"
#include "engine/rows.h"

/* A piece is one request. The window holds all pieces between reading and writing. */
enum {
    PIECE_ROWS = 1024,
    PIECE_BYTES = 512 << 10,
    WINDOW_PIECES = 8,         /* of full size, */
    WINDOW_PIECES_PER_CORE = 4 /* and this many more for each core */
};

typedef enum { WAITING, OPEN, ANSWERED } piece_state;

typedef struct piece {
    struct piece *next;
    struct stream *stream;
    piece_state state;
    sl_request *request; /* while it is open */
    sl_status answer;
    int64_t bytes; /* charged to the window */
    sl_results results;
    sl_tensor tensors[]; /* the inputs, kept in case it must be sent again; then the outputs */
} piece;

typedef struct stream {
    sl_service *service;
    sl_plan *plan;
    sl_inputs *inputs;
    sl_output *output;
    sl_stream_outcome *outcome;
    bool whole;       /* everything is one request */
    int64_t max_rows; /* of a piece */

    piece *first, **end; /* in the order of their rows */
    int64_t pieces, rows, bytes;
    int64_t window_pieces, min_pieces;
    int64_t input_row_bytes, output_row_bytes; /* recent sizes; 0 before the first answer */
    int64_t open, max_open, waiting;

    bool read_all;
    sl_status read_failure; /* reported once the rows before it are written */
    const sl_input *awaited;
    uv_poll_t watch; /* of that input's pipe */
} stream;

static size_t tensor_count(const stream *s) {
    return s->inputs->count + s->plan->graph->outputs.count;
}

static piece *piece_create(stream *s, int64_t first_row, int64_t rows) {
    piece *p = sl_calloc(1, sizeof *p + tensor_count(s) * sizeof(sl_tensor));
    if (!p) return NULL;
    p->stream = s;
    p->results = (sl_results){p->tensors + s->inputs->count, NULL, first_row, rows, p->tensors};
    return p;
}

static void piece_destroy(piece *p) {
    if (!p) return;
    for (size_t i = 0; i < tensor_count(p->stream); i++) sl_tensor_release(&p->tensors[i]);
    sl_buffer_release(p->results.encoded);
    sl_free(p);
}

static void enter(stream *s, piece **place, piece *p) {
    p->next = *place;
    *place = p;
    if (!p->next) s->end = &p->next;
    s->pieces++;
    s->waiting++;
    s->rows += p->results.rows;
    s->bytes += p->bytes;
}

static void remove_first(stream *s) {
    piece *p = s->first;
    s->first = p->next;
    if (!s->first) s->end = &s->first;
    s->pieces--;
    s->rows -= p->results.rows;
    s->bytes -= p->bytes;
    piece_destroy(p);
}

static void keep_results(stream *s, piece *p, const sl_request *request) {
    int64_t bytes = request->encoded ? (int64_t)request->encoded->bytes : 0;
    p->results.encoded = sl_buffer_retain(request->encoded);
    for (size_t i = 0; i < s->plan->graph->outputs.count; i++) {
        p->results.tensors[i] = sl_tensor_share(&request->outputs[i]);
        bytes += sl_tensor_footprint(&request->outputs[i]);
    }
    /* The estimate rises at once and falls slowly, since too low a one costs memory. */
    int64_t row_bytes = bytes / SL_MAX(p->results.rows, 1) + 1;
    s->output_row_bytes = SL_MAX(row_bytes, s->output_row_bytes - s->output_row_bytes / 16);
}

static void on_reply(sl_request *request, const sl_status *st) {
    piece *p = request->owner;
    stream *s = p->stream;
    bool crowded_out = (st->code == SL_OVERLOADED || st->code == SL_DROPPED) && s->max_open > 1;
    s->open--;
    p->request = NULL;
    p->answer = *st;
    p->state = crowded_out ? WAITING : ANSWERED;
    if (st->code == SL_OK) keep_results(s, p, request);
    /* A queue that rejects or drops when it is full must not cost a file any rows. */
    if (crowded_out) {
        s->waiting++;
        s->max_open = SL_MAX(SL_MIN(s->open, s->max_open - 1), 1);
    }
    uv_stop(s->service->loop);
}

static sl_code submit(stream *s, piece *p, sl_status *st) {
    sl_request *request = sl_request_create(s->plan);
    if (!request) return sl_no_memory(st);
    for (size_t i = 0; i < s->inputs->count; i++)
        request->inputs[i] = sl_tensor_share(&p->tensors[i]);
    if (sl_request_check(request, st) != SL_OK) {
        sl_request_destroy(request);
        return sl_inputs_blame(s->inputs, -1, st);
    }
    if (s->whole) p->results.rows = request->rows;
    request->encode = s->output->writer->encode;
    request->reply = on_reply;
    request->owner = p;
    p->request = request;
    p->state = OPEN;
    s->waiting--;
    s->open++;
    s->service->submit(s->service, request);
    return SL_OK;
}

static sl_code submit_waiting(stream *s, sl_status *st) {
    for (piece *p = s->first; p && s->waiting > 0 && s->open < s->max_open; p = p->next)
        if (p->state == WAITING) SL_TRY(submit(s, p, st));
    return SL_OK;
}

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

/* Until a first row has shown how large rows are, it travels alone. */
static int64_t rows_wanted(const stream *s) {
    if (s->waiting > 0 || s->open >= s->max_open) return 0;
    if (s->output_row_bytes == 0) return s->first ? 0 : 1;
    bool full =
        s->rows >= s->window_pieces * PIECE_ROWS || s->bytes >= s->window_pieces * PIECE_BYTES;
    if (full && s->pieces >= s->min_pieces) return 0;
    int64_t rows = PIECE_BYTES / (s->input_row_bytes + s->output_row_bytes);
    return SL_MAX(SL_MIN(rows, s->max_rows), 1);
}

static sl_code read_piece(stream *s, int64_t rows, piece **out_piece, sl_status *st) {
    piece *p = piece_create(s, s->inputs->taken, rows);
    if (!p) return sl_no_memory(st);
    if (sl_inputs_take(s->inputs, rows, p->tensors, st) != SL_OK) {
        piece_destroy(p);
        return st->code;
    }
    for (size_t i = 0; i < s->inputs->count; i++)
        if (sl_input_streams(&s->inputs->items[i])) p->bytes += sl_tensor_footprint(&p->tensors[i]);
    s->input_row_bytes = p->bytes / SL_MAX(rows, 1);
    p->bytes += rows * s->output_row_bytes + (int64_t)sizeof *p;
    *out_piece = p;
    return SL_OK;
}

/* Leaves *out_piece alone if there is nothing to send now. */
static sl_code read_next(stream *s, int64_t wanted, piece **out_piece, sl_status *st) {
    int64_t rows = 0;
    const sl_input *awaited = NULL;
    if (!s->whole) SL_TRY(sl_inputs_poll(s->inputs, wanted, &rows, &awaited, st));
    if (awaited) return watch(s, awaited, st);
    s->read_all = rows == 0;
    /* Empty files make a request too, which gives the outputs their types and shapes. */
    return rows > 0 || s->inputs->taken == 0 ? read_piece(s, rows, out_piece, st) : SL_OK;
}

static sl_code fill_window(stream *s, sl_status *st) {
    SL_TRY(submit_waiting(s, st));
    for (int64_t wanted; !s->read_all && (wanted = rows_wanted(s)) > 0;) {
        piece *p = NULL;
        if (read_next(s, wanted, &p, &s->read_failure) != SL_OK) s->read_all = true;
        if (!p) break;
        enter(s, s->end, p);
        SL_TRY(submit(s, p, st));
    }
    return SL_OK;
}

static sl_code cut(stream *s, const piece *from, int64_t first, int64_t rows, piece **out_piece,
                   sl_status *st) {
    piece *p = *out_piece = piece_create(s, from->results.first_row + first, rows);
    if (!p) return sl_no_memory(st);
    p->bytes = from->bytes / 2;
    for (size_t i = 0; i < s->inputs->count; i++) {
        if (sl_input_streams(&s->inputs->items[i]))
            SL_TRY(sl_rows_cut(&from->tensors[i], 0, first, rows, &p->tensors[i], st));
        else
            p->tensors[i] = sl_tensor_share(&from->tensors[i]);
    }
    return SL_OK;
}

/* A failed request is sent again in halves until the row that fails stands alone. */
static sl_code halve_first(stream *s, sl_status *st) {
    int64_t rows = s->first->results.rows;
    piece *front = NULL, *back = NULL;
    if (cut(s, s->first, 0, rows / 2, &front, st) != SL_OK ||
        cut(s, s->first, rows / 2, rows - rows / 2, &back, st) != SL_OK) {
        piece_destroy(front);
        piece_destroy(back);
        return st->code;
    }
    remove_first(s);
    enter(s, &s->first, back);
    enter(s, &s->first, front);
    return SL_OK;
}

static sl_code write_answered(stream *s, sl_status *st) {
    while (s->first && s->first->state == ANSWERED) {
        const piece *p = s->first;
        if (p->answer.code != SL_OK) {
            if (!s->whole && p->results.rows > 1) return halve_first(s, st);
            *st = p->answer;
            s->outcome->refused = true;
            bool one_row = !s->whole && p->results.rows == 1;
            return sl_inputs_blame(s->inputs, one_row ? p->results.first_row : -1, st);
        }
        SL_TRY(sl_output_write(s->output, &p->results, st));
        s->outcome->rows += p->results.rows;
        remove_first(s);
    }
    return SL_OK;
}

static sl_code pump(stream *s, sl_status *st) {
    for (;;) {
        SL_TRY(write_answered(s, st));
        SL_TRY(fill_window(s, st));
        if (s->read_all && !s->first) break;
        uv_run(s->service->loop, UV_RUN_ONCE);
    }
    if (s->read_failure.code != SL_OK) *st = s->read_failure;
    return s->read_failure.code;
}

/* A request's texts are padded to its longest. Where an output can show that, each row is sent on
 * its own, so that its result does not depend on where the file happened to be cut. */
static bool padding_may_show(const sl_graph *graph) {
    bool texts = false, varies = false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        texts |= sl_dtype_in(graph->inputs.items[i].value->tensor.dtype, SL_TEXTS);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const sl_tensor *type = &graph->outputs.items[i].value->tensor;
        for (int axis = 0; axis < type->rank; axis++)
            varies |= axis != sl_output_row_axis(graph, i) &&
                      !sl_dim_known(graph->symbols, type->shape[axis]);
    }
    return texts && varies;
}

static bool must_run_whole(const sl_plan *plan, const sl_inputs *inputs) {
    bool streams = false;
    for (size_t i = 0; i < inputs->count; i++) streams |= sl_input_streams(&inputs->items[i]);
    return !streams || plan->part_rows == 0 || !sl_outputs_have_rows(plan->graph);
}

sl_code sl_stream_files(sl_service *service, sl_plan *plan, int cores, sl_inputs *inputs,
                        sl_output *output, sl_stream_outcome *out_outcome, sl_status *st) {
    *out_outcome = (sl_stream_outcome){0};
    stream s = {
        .service = service,
        .plan = plan,
        .inputs = inputs,
        .output = output,
        .outcome = out_outcome,
        .whole = must_run_whole(plan, inputs),
        .max_rows = padding_may_show(plan->graph) ? 1 : PIECE_ROWS,
        .end = &s.first,
        .window_pieces = WINDOW_PIECES + WINDOW_PIECES_PER_CORE * (int64_t)cores,
        .min_pieces = 2 * (int64_t)cores,
        .max_open = INT64_MAX,
    };
    if (s.whole) SL_TRY(sl_inputs_load(inputs, st));
    sl_code code = pump(&s, st);

    for (piece *p = s.first; p; p = p->next)
        if (p->request) service->abandon(service, p->request);
    while (s.first) remove_first(&s);
    unwatch(&s);
    uv_run(service->loop, UV_RUN_NOWAIT); /* uses up the stop, which would end the caller's run */
    return code;
}
