#include "api/evaluate.h"

#include <inttypes.h>
#include <omp.h>
#include <uv.h>

#include "api/target.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/rows.h"

/* A piece is one request. Few are open at once, so working memory does not grow with the rows. */
enum { PIECE_ROWS = 512, UNCUT_PIECE_ROWS = 16, OPEN_PIECES_PER_CORE = 2 };

static const int64_t report_every_ns = INT64_C(5000000000);

typedef struct {
    sl_service *service;
    sl_plan *plan;
    const sl_tensor *in;
    int64_t rows, piece_rows;
    size_t pieces, sent, answered;
    sl_tensor *results; /* the pieces of the first output, then those of the second, and so on */
    sl_status failure;
} evaluation;

static void on_reply(sl_request *request, const sl_status *st) {
    evaluation *e = request->owner;
    for (size_t i = 0; st->code == SL_OK && i < e->plan->graph->outputs.count; i++)
        e->results[i * e->pieces + request->tag] = sl_tensor_share(&request->outputs[i]);
    if (st->code != SL_OK && e->failure.code == SL_OK) e->failure = *st;
    e->answered++;
    uv_stop(e->service->loop);
}

static sl_code send_piece(evaluation *e, sl_status *st) {
    sl_request *request = sl_request_create(e->plan);
    if (!request) return sl_no_memory(st);
    const int64_t first = (int64_t)e->sent * e->piece_rows;
    const int64_t rows = SL_MIN(e->piece_rows, e->rows - first);
    for (size_t i = 0; i < e->plan->graph->inputs.count; i++) {
        if (sl_rows_cut(&e->in[i], 0, first, rows, &request->inputs[i], st) == SL_OK) continue;
        sl_request_destroy(request);
        return st->code;
    }
    request->reply = on_reply;
    request->owner = e;
    request->tag = e->sent++;
    e->service->submit(e->service, request);
    return SL_OK;
}

static sl_code send_all(evaluation *e, sl_status *st) {
    const size_t most_open = OPEN_PIECES_PER_CORE * ((size_t)omp_get_num_procs() + 1);
    int64_t reported_ns = sl_now_ns();
    while (e->answered < e->pieces && e->failure.code == SL_OK) {
        if (e->sent < e->pieces && e->sent - e->answered < most_open)
            SL_TRY(send_piece(e, st));
        else
            uv_run(e->service->loop, UV_RUN_DEFAULT);
        if (sl_now_ns() - reported_ns < report_every_ns) continue;
        reported_ns = sl_now_ns();
        sl_log(SL_LOG_INFO, "node '%s': %" PRId64 " of %" PRId64 " rows", e->plan->graph->name,
               SL_MIN((int64_t)e->answered * e->piece_rows, e->rows), e->rows);
    }
    if (e->failure.code != SL_OK) *st = e->failure;
    return e->failure.code;
}

static void summarise(const evaluation *e, int64_t elapsed_ns) {
    const char *name = e->plan->graph->name;
    const uint64_t cut = e->service->counters(e->service, 0).truncated;
    if (elapsed_ns >= report_every_ns)
        sl_log(SL_LOG_INFO, "node '%s': %" PRId64 " rows in %.1f s", name, e->rows,
               (double)elapsed_ns / 1e9);
    if (cut > 0)
        sl_log(SL_LOG_WARNING, "node '%s': %" PRIu64 " text%s cut to the model's length", name, cut,
               cut == 1 ? " was" : "s were");
}

static sl_code schedule(evaluation *e, const sl_scheduler_settings *settings, sl_status *st) {
    uv_loop_t loop;
    const int error = uv_loop_init(&loop);
    if (error) return sl_fail(st, SL_IO, "cannot start an event loop: %s", uv_strerror(error));
    const int64_t start_ns = sl_now_ns();
    sl_scheduler *scheduler = NULL;
    sl_code code = sl_scheduler_create(&loop, settings, &e->plan, 1, &scheduler, st);
    if (code == SL_OK) {
        e->service = sl_scheduler_service(scheduler);
        code = send_all(e, st);
    }
    if (code == SL_OK) summarise(e, sl_now_ns() - start_ns);
    sl_scheduler_destroy(scheduler);
    while (uv_run(&loop, UV_RUN_DEFAULT)) continue; /* a reply may have stopped it */
    uv_loop_close(&loop);
    return code;
}

static sl_code join_results(const evaluation *e, size_t outputs, sl_tensor out[], sl_status *st) {
    const sl_tensor **pieces = sl_calloc(e->pieces, sizeof(void *));
    sl_code code = pieces ? SL_OK : sl_no_memory(st);
    for (size_t i = 0; code == SL_OK && i < outputs; i++) {
        for (size_t p = 0; p < e->pieces; p++) pieces[p] = &e->results[i * e->pieces + p];
        code = sl_rows_join(pieces, e->pieces, 0, &out[i], st);
    }
    for (size_t i = 0; code != SL_OK && i < outputs; i++) sl_tensor_release(&out[i]);
    sl_free(pieces);
    return code;
}

sl_code sl_target_evaluate(const void *context, sl_graph *graph, const sl_tensor in[],
                           sl_tensor out[], sl_status *st) {
    const sl_target_settings *settings = context;
    const size_t outputs = graph->outputs.count;
    evaluation e = {.in = in, .rows = in[0].shape[0]};
    SL_TRY(sl_target_plan_graph(graph, settings, &e.plan, st));
    e.piece_rows = e.plan->part_rows ? PIECE_ROWS : UNCUT_PIECE_ROWS;
    e.pieces = (size_t)((e.rows + e.piece_rows - 1) / e.piece_rows);
    e.results = sl_calloc(outputs * e.pieces, sizeof *e.results);
    sl_scheduler_settings own =
        settings->scheduler ? *settings->scheduler : (sl_scheduler_settings){0};
    own.trace = NULL; /* a reload's workers share cores with the server's, and may outlive it */
    sl_code code = e.results ? schedule(&e, &own, st) : sl_no_memory(st);
    sl_plan_release(e.plan);
    if (code == SL_OK) code = join_results(&e, outputs, out, st);
    for (size_t i = 0; e.results && i < outputs * e.pieces; i++) sl_tensor_release(&e.results[i]);
    sl_free(e.results);
    return code;
}
