#include "io/files/pump.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/rows.h"

/* The window holds all pieces between adding and retiring. */
enum {
    PIECE_ROWS = 1024, /* as the outputs count them */
    PIECE_BYTES = 512 << 10,
    WINDOW_PIECES = 8,          /* of full size, */
    WINDOW_PIECES_PER_CORE = 4, /* and this many more for each core */
    /* After this many failed rows in a run, the fault is taken to lie in the stream's state. */
    MOST_FAILURES = 16,
    SHARDS = 32,      /* into which a failed piece is cut, where they can all be sent at once */
    MOST_SCOUTS = 64, /* lone rows on their way while none has succeeded */
};
static const int64_t timely_ns = 500000000;

struct sl_pump {
    sl_pump_settings settings;
    sl_client client;
    sl_input_type *inputs;
    size_t input_count;
    sl_columns columns; /* its region also holds the inputs' names */
    sl_manner manner;   /* of the last request's plan */

    sl_piece *first, **end;             /* unfinished, in the order of their rows */
    sl_piece *finished, **finished_end; /* likewise, and not yet collected */
    sl_piece *closing;                  /* no rows, in the shapes of the last ones */
    int64_t pieces, rows, bytes, open, waiting;
    int64_t broken; /* pieces that have failed and are still to be cut */
    int64_t window_pieces, timely_rows, scouts;
    int64_t input_row_bytes, output_row_bytes; /* recent sizes; 0 before the first answer */
    int64_t note_row_bytes;                    /* of what the last haul has beside its inputs */
    int64_t failures;                          /* rows, one after another */
    bool forgot;                               /* and has warned of that for the last time */
    bool starved; /* a run of a file has lost its state for want of memory */
};

static sl_code learn_pipeline(sl_pump *pump, const sl_plan *plan, sl_status *st) {
    SL_TRY(sl_columns_init(&pump->columns, plan->graph, NULL, 0, st));
    pump->manner = sl_manner_of(plan);
    pump->inputs = sl_input_types(plan->graph);
    if (!pump->inputs) return sl_no_memory(st);
    for (; pump->input_count < plan->graph->inputs.count; pump->input_count++) {
        if (!sl_region_keep(&pump->columns.region, &pump->inputs[pump->input_count].name))
            return sl_no_memory(st);
    }
    return SL_OK;
}

sl_code sl_pump_create(const sl_pump_settings *settings, sl_pump **out_pump, sl_status *st) {
    sl_pump *pump = sl_alloc(sizeof *pump);
    if (!pump) return sl_no_memory(st);
    *pump = (sl_pump){.settings = *settings,
                      .client = {.patient = true},
                      .end = &pump->first,
                      .finished_end = &pump->finished,
                      .window_pieces =
                          WINDOW_PIECES + WINDOW_PIECES_PER_CORE * (int64_t)settings->cores,
                      .timely_rows = 1};
    sl_code code =
        learn_pipeline(pump, settings->service->plan(settings->service, settings->pipeline), st);
    if (code == SL_OK)
        *out_pump = pump;
    else
        sl_pump_destroy(pump);
    return code;
}

const sl_input_type *sl_pump_inputs(const sl_pump *pump, size_t *out_count) {
    *out_count = pump->input_count;
    return pump->inputs;
}

static void destroy_piece(sl_piece *p) {
    if (!p) return;
    for (size_t i = 0; i < p->pump->input_count + p->pump->columns.count; i++)
        sl_tensor_release(&p->tensors[i]);
    sl_buffer_release(p->results.encoded);
    sl_haul_release(p->results.haul);
    sl_plan_release(p->plan);
    sl_free(p);
}

/* A piece of `rows` rows of `whole`, from its row `first`. */
static sl_code cut(sl_pump *pump, const sl_results *whole, int64_t first, int64_t rows,
                   sl_piece **out_piece, sl_status *st) {
    size_t count = pump->input_count;
    sl_piece *p = sl_calloc(1, sizeof *p + (count + pump->columns.count) * sizeof(sl_tensor));
    if (!p) return sl_no_memory(st);
    p->pump = pump;
    p->results = (sl_results){.tensors = p->tensors + count,
                              .first_row = whole->first_row + first,
                              .rows = rows,
                              .inputs = p->tensors,
                              .haul = sl_haul_retain(whole->haul)};
    p->added_ns = sl_now_ns();
    for (size_t i = 0; i < count; i++) {
        const sl_tensor *input = &whole->inputs[i];
        bool has_rows = input->dtype && sl_input_has_rows(&pump->inputs[i]);
        sl_code code = SL_OK;
        if (!has_rows || rows == whole->rows)
            p->tensors[i] = sl_tensor_share(input);
        else
            code = sl_rows_cut(input, 0, first, rows, &p->tensors[i], st);
        if (code != SL_OK) {
            destroy_piece(p);
            return code;
        }
        if (has_rows) p->bytes += sl_tensor_footprint(&p->tensors[i]);
    }
    p->bytes += rows * pump->note_row_bytes;
    if (rows > 0) pump->input_row_bytes = p->bytes / rows;
    p->bytes += rows * pump->output_row_bytes + (int64_t)sizeof *p;
    *out_piece = p;
    return SL_OK;
}

static void enter(sl_pump *pump, sl_piece **place, sl_piece *p) {
    p->next = *place;
    *place = p;
    if (!p->next) pump->end = &p->next;
    pump->pieces++;
    pump->waiting += p->state == SL_PIECE_WAITING;
    pump->rows += p->results.rows;
    pump->bytes += p->bytes;
}

static sl_piece *take_out(sl_pump *pump, sl_piece **place) {
    sl_piece *p = *place;
    *place = p->next;
    if (!p->next) pump->end = place;
    p->next = NULL;
    return p;
}

void sl_pump_retire(sl_pump *pump, sl_piece *list) {
    for (sl_piece *next; list; list = next) {
        next = list->next;
        pump->pieces--;
        pump->rows -= list->results.rows;
        pump->bytes -= list->bytes;
        destroy_piece(list);
    }
}

void sl_pump_destroy(sl_pump *pump) {
    if (!pump) return;
    sl_service *service = pump->settings.service;
    pump->settings.wake = NULL;
    for (sl_piece *p = pump->first; p; p = p->next)
        if (p->request) service->abandon(service, p->request);
    service->forget(service, &pump->client);
    sl_pump_retire(pump, pump->first);
    sl_pump_retire(pump, pump->finished);
    destroy_piece(pump->closing);
    sl_free(pump->inputs);
    sl_columns_deinit(&pump->columns);
    sl_free(pump);
}

static int64_t window_rows(const sl_pump *pump) {
    int64_t rows = pump->window_pieces * PIECE_ROWS * pump->manner.stride;
    return pump->settings.live || pump->manner.paced ? SL_MIN(rows, pump->timely_rows) : rows;
}

static int64_t window_bytes(const sl_pump *pump) { return pump->window_pieces * PIECE_BYTES; }

static int64_t row_bytes(const sl_pump *pump) {
    return SL_MAX(pump->input_row_bytes + pump->output_row_bytes, 1);
}

/* With one request open at a time, that has to fill the cores. Another waits, and a third is being
 * written. */
static int64_t piece_rows(const sl_pump *pump) {
    int64_t pieces = pump->manner.serial ? 3 : pump->window_pieces;
    return SL_MAX(SL_MIN(window_rows(pump), window_bytes(pump) / row_bytes(pump)) / pieces, 1);
}

/* Until a first row has shown how large rows are, it travels alone, or with one more for every
 * one that has failed. */
int64_t sl_pump_wanted(const sl_pump *pump) {
    if (pump->output_row_bytes == 0) return pump->pieces <= pump->scouts;
    int64_t least_pieces = pump->manner.serial ? 2 : 2 * (int64_t)pump->settings.cores;
    bool full = pump->rows >= window_rows(pump) || pump->bytes >= window_bytes(pump);
    return full && pump->pieces >= least_pieces ? 0 : piece_rows(pump);
}

int64_t sl_pump_room(const sl_pump *pump) {
    int64_t piece = sl_pump_wanted(pump);
    if (piece == 0 || pump->output_row_bytes == 0) return piece;
    int64_t rows = SL_MIN(window_rows(pump) - pump->rows,
                          (window_bytes(pump) - pump->bytes) / row_bytes(pump));
    return SL_MAX(rows - rows % piece, piece);
}

static sl_code add_bad_row(sl_pump *pump, const sl_results *whole, int64_t at, sl_status *st) {
    sl_piece *p;
    SL_TRY(cut(pump, whole, at, 1, &p, st));
    sl_status_set(&p->answer, SL_INVALID_INPUT, "%s",
                  sl_haul_error(whole->haul, p->results.first_row));
    p->state = SL_PIECE_ANSWERED;
    p->unread = true;
    enter(pump, pump->end, p);
    return SL_OK;
}

/* Puts rows `first` to `end` of `whole` at *place in pieces of `step`; without rows, one piece. */
static sl_code add_pieces(sl_pump *pump, sl_piece **place, const sl_results *whole, int64_t first,
                          int64_t end, int64_t step, sl_status *st) {
    do {
        sl_piece *p;
        SL_TRY(cut(pump, whole, first, SL_MIN(step, end - first), &p, st));
        enter(pump, place, p);
        place = &p->next;
    } while ((first += step) < end);
    return SL_OK;
}

sl_code sl_pump_add(sl_pump *pump, sl_haul *haul, sl_status *st) {
    sl_results whole = {
        .first_row = haul->first_row, .rows = haul->rows, .inputs = haul->tensors, .haul = haul};
    bool uncut = pump->settings.uncut;
    bool single = pump->settings.single || (!uncut && pump->manner.padding_shows);
    int64_t step = single ? 1 : uncut ? haul->rows : piece_rows(pump), done = 0, note_bytes = 0;
    for (size_t i = haul->input_count; i < haul->count; i++)
        if (haul->tensors[i].dtype) note_bytes += sl_tensor_footprint(&haul->tensors[i]);
    pump->note_row_bytes = note_bytes / SL_MAX(haul->rows, 1);
    do {
        int64_t good = sl_haul_good_rows(haul, haul->first_row + done);
        SL_TRY(good == 0 && haul->rows > 0
                   ? add_bad_row(pump, &whole, done, st)
                   : add_pieces(pump, pump->end, &whole, done, done + good, step, st));
        done += SL_MAX(good, 1);
    } while (done < haul->rows);
    destroy_piece(pump->closing);
    pump->closing = NULL;
    whole.first_row += haul->rows;
    return cut(pump, &whole, 0, 0, &pump->closing, st);
}

/* The end is a message of its own, since one that fails would end the stream all the same. Rows
 * that must stay together carry it themselves, if they are still to be sent. */
void sl_pump_end(sl_pump *pump) {
    if (!pump->manner.ordered || !pump->closing) return;
    sl_piece *last = pump->first;
    while (last && last->next) last = last->next;
    if (!last || last->state != SL_PIECE_WAITING || !pump->settings.uncut) {
        enter(pump, pump->end, last = pump->closing);
        pump->closing = NULL;
    }
    last->results.ends = true;
}

/* The estimate rises at once and falls slowly, since too low a one costs memory. */
static void keep_results(sl_pump *pump, sl_piece *p, const sl_request *request) {
    int64_t bytes = request->encoded ? (int64_t)request->encoded->bytes : 0;
    p->plan = sl_plan_retain(request->plan);
    p->results.encoded = sl_buffer_retain(request->encoded);
    for (size_t i = 0; i < pump->columns.count; i++) {
        p->results.tensors[i] = sl_tensor_share(&request->outputs[i]);
        bytes += sl_tensor_footprint(&request->outputs[i]);
    }
    int64_t each = SL_MAX(bytes / SL_MAX(p->results.rows, 1), pump->manner.least_bytes) + 1;
    pump->output_row_bytes = SL_MAX(each, pump->output_row_bytes - pump->output_row_bytes / 16);
}

/* As TCP's does, a window in use doubles with each timely round, and halves with each late one. */
static void follow_speed(sl_pump *pump, const sl_piece *p) {
    if (sl_now_ns() - p->added_ns > timely_ns)
        pump->timely_rows = SL_MAX(pump->timely_rows - (p->results.rows + 1) / 2, 1);
    else if (2 * pump->rows >= pump->timely_rows)
        pump->timely_rows += p->results.rows;
}

/* It has failed for some of its rows. */
static bool is_broken(const sl_piece *p) {
    return p->state == SL_PIECE_ANSWERED && p->answer.code != SL_OK &&
           p->answer.code != SL_STREAM_RESET && p->results.rows > 1 && !p->pump->settings.uncut;
}

static void on_reply(sl_request *request, const sl_status *st) {
    sl_piece *p = request->owner;
    sl_pump *pump = p->pump;
    pump->open--;
    p->request = NULL;
    p->answer = *st;
    p->state = SL_PIECE_ANSWERED;
    if (st->code == SL_OK) keep_results(pump, p, request);
    follow_speed(pump, p);
    pump->broken += is_broken(p);
    pump->starved |=
        st->code == SL_NO_MEMORY && request->plan->memory_count && !pump->settings.live;
    if (st->code == SL_STREAM_RESET) {
        sl_log(SL_LOG_WARNING, "'%s': the stream '%s' goes on with a fresh state",
               request->plan->graph->name, pump->settings.key);
        p->state = SL_PIECE_WAITING;
        pump->waiting++;
    }
    if (pump->settings.wake) pump->settings.wake(pump->settings.context);
}

static sl_string key_of(const sl_pump *pump) {
    return (sl_string){pump->settings.key, strlen(pump->settings.key)};
}

static sl_plan *choose_plan(sl_pump *pump) {
    sl_service *service = pump->settings.service;
    sl_plan *plan = service->plan(service, pump->settings.pipeline), *old = NULL;
    const sl_string name = {plan->graph->name, strlen(plan->graph->name)};
    if (service->has_old_plans) old = service->old_plan(service, &pump->client, name, key_of(pump));
    pump->manner = sl_manner_of(old ? old : plan);
    return old ? old : plan;
}

static sl_code submit(sl_pump *pump, sl_piece *p, sl_status *st) {
    sl_request *request = sl_request_create(choose_plan(pump));
    if (!request) return sl_no_memory(st);
    for (size_t i = 0; i < pump->input_count; i++)
        request->inputs[i] = sl_tensor_share(&p->tensors[i]);
    /* Where each row has shapes of its own, the service's refusal is that row's alone. */
    if (!p->results.haul->shapes_vary && sl_request_check(request, st) != SL_OK) {
        sl_request_destroy(request);
        return st->code;
    }
    request->client = &pump->client;
    request->stream = key_of(pump);
    request->ends = p->results.ends;
    request->encode = pump->settings.encode;
    request->reply = on_reply;
    request->owner = p;
    p->request = request;
    p->state = SL_PIECE_OPEN;
    pump->waiting--;
    pump->open++;
    pump->settings.service->submit(pump->settings.service, request);
    return SL_OK;
}

/* A failed request is sent again in parts until the row that fails stands alone: in halves if they
 * must go one after another. The first piece cannot wait for room, since it is what makes room. */
static sl_code cut_broken(sl_pump *pump, sl_status *st) {
    int64_t parts = pump->manner.serial ? 2 : SHARDS;
    for (sl_piece **place = &pump->first; *place && pump->broken > 0; place = &(*place)->next) {
        if (place != &pump->first && pump->bytes > 2 * window_bytes(pump)) break;
        if (!is_broken(*place)) continue;
        sl_piece *p = take_out(pump, place);
        int64_t rows = p->results.rows;
        sl_code code = add_pieces(pump, place, &p->results, 0, rows, (rows - 1) / parts + 1, st);
        pump->broken--;
        sl_pump_retire(pump, p);
        SL_TRY(code);
    }
    return SL_OK;
}

/* Not from the reply, since those do not always come in the order of their rows. */
static void show(const sl_pump *pump, const sl_piece *p) {
    const sl_service *service = pump->settings.service;
    sl_request *request = service->observe ? sl_request_create(p->plan) : NULL;
    if (!request) return;
    for (size_t i = 0; i < pump->columns.count; i++)
        request->outputs[i] = sl_tensor_share(&p->results.tensors[i]);
    request->stream = key_of(pump);
    request->ends = p->results.ends;
    request->pipeline = pump->settings.pipeline;
    service->observe(service->observer, request);
    sl_request_destroy(request);
}

/* A run of a file starts anew only where nothing else gets a bad row out of a window. */
static void count_failure(sl_pump *pump) {
    bool may_forget = pump->settings.live ? pump->manner.serial : pump->manner.holds_rows;
    if (++pump->failures < MOST_FAILURES || !may_forget || pump->open > 0) return;
    sl_log(pump->forgot ? SL_LOG_DEBUG : SL_LOG_WARNING,
           "%d rows failed one after another, so the stream '%s' goes on with a fresh state",
           MOST_FAILURES, pump->settings.key);
    pump->settings.service->forget(pump->settings.service, &pump->client);
    pump->forgot = !pump->settings.live;
    pump->failures = 0;
}

static void finish_answered(sl_pump *pump) {
    while (pump->first && pump->first->state == SL_PIECE_ANSWERED && !is_broken(pump->first)) {
        sl_piece *p = take_out(pump, &pump->first);
        if (p->answer.code == SL_OK) {
            pump->failures = 0;
            show(pump, p);
        } else if (!p->unread) {
            count_failure(pump);
        }
        pump->scouts = SL_MIN(pump->scouts + 1, MOST_SCOUTS);
        sl_plan_release(p->plan);
        p->plan = NULL;
        *pump->finished_end = p;
        pump->finished_end = &p->next;
    }
}

sl_code sl_pump_advance(sl_pump *pump, sl_status *st) {
    if (pump->starved) return sl_no_memory(st);
    finish_answered(pump);
    SL_TRY(cut_broken(pump, st));
    for (sl_piece *p = pump->first; p && pump->waiting > 0; p = p->next) {
        if (pump->manner.serial && p != pump->first) break;
        if (p->state == SL_PIECE_WAITING) SL_TRY(submit(pump, p, st));
    }
    return SL_OK;
}

sl_piece *sl_pump_collect(sl_pump *pump) {
    sl_piece *list = pump->finished;
    pump->finished = NULL;
    pump->finished_end = &pump->finished;
    return list;
}

int64_t sl_pump_rows(const sl_pump *pump) { return pump->rows; }

bool sl_pump_is_empty(const sl_pump *pump) { return pump->pieces == 0; }
