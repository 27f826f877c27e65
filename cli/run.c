/* sluice run: files in, files out. */
#include <inttypes.h>
#include <signal.h>
#include <uv.h>

#include "cli/command.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "io/files/stream.h"

typedef struct {
    sl_words inputs;
    const char *output;
} settings;

static const sl_flag flags[] = {
    {"input", SL_FLAG_TEXTS, offsetof(settings, inputs), "[NAME=]FILE", NULL,
     "lines of text, an .npy array or a WAV file, once for each input; - is standard input"},
    {"output", SL_FLAG_TEXT, offsetof(settings, output), "PATH", "-",
     "a .jsonl or .csv file, a folder for NAME.npy, or - for JSON Lines on standard output"},
    {0},
};

static const sl_output *_Atomic unfinished;

/* A plain handler, because the process may be waiting for a pipe instead of running its loop. */
static void on_interrupt(int number) {
    const sl_output *output = unfinished;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): it calls only unlink and rmdir */
    if (output) sl_output_discard(output);
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_signals(void) {
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < SL_COUNT_OF(interrupts); i++)
        if (signal(interrupts[i], on_interrupt) == SIG_IGN) signal(interrupts[i], SIG_IGN);
    /* These become errors of the write that caused them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static void summarise(int64_t rows, int64_t elapsed_ns, uint64_t texts_cut) {
    double seconds = (double)SL_MAX(elapsed_ns, 1) / 1e9;
    sl_log(SL_LOG_INFO, "%" PRId64 " row%s in %.2f s, %.0f rows/s", rows, rows == 1 ? "" : "s",
           seconds, (double)rows / seconds);
    if (texts_cut > 0)
        sl_log(SL_LOG_WARNING, "%" PRIu64 " text%s cut to the model's length", texts_cut,
               texts_cut == 1 ? " was" : "s were");
}

static int stream(const sl_invocation *call, sl_service *service, sl_inputs *inputs,
                  sl_output *output) {
    int64_t start_ns = sl_now_ns();
    sl_stream_outcome outcome;
    sl_status st;
    unfinished = output;
    sl_code code = sl_stream_files(service, sl_cli_cores(call), inputs, output, &outcome, &st);
    if (code == SL_OK) code = sl_output_commit(output, &st);
    unfinished = NULL;
    if (code != SL_OK) {
        int status = sl_cli_fail(&st);
        return outcome.refused ? SL_EXIT_FAILED : status;
    }
    summarise(outcome.rows, sl_now_ns() - start_ns, service->counters(service, 0).truncated);
    return SL_EXIT_DONE;
}

static int run_files(const sl_invocation *call, sl_service *service) {
    const settings *given = call->settings;
    const sl_graph *graph = service->plan(service, 0)->graph;
    sl_input_type *types = sl_input_types(graph);
    sl_inputs inputs = {0};
    sl_output output = {0};
    sl_status st;
    sl_code code = types ? sl_inputs_open(&inputs, types, graph->inputs.count, given->inputs.items,
                                          given->inputs.count, &st)
                         : sl_no_memory(&st);
    if (code == SL_OK) code = sl_output_open(&output, given->output, graph, &inputs, &st);
    int status = code == SL_OK ? stream(call, service, &inputs, &output) : sl_cli_fail(&st);
    sl_output_close(&output);
    sl_inputs_close(&inputs);
    sl_free(types);
    return status;
}

static int run(const sl_invocation *typed) {
    /* The operands after the target are further files of one --input. */
    settings *given = typed->settings;
    for (size_t i = 1; i < typed->operands.count; i++)
        if (!sl_array_push(&given->inputs, typed->operands.items[i]))
            return sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
    sl_invocation call = *typed;
    call.operands.count = 1;

    uv_loop_t *loop = uv_default_loop();
    sl_scheduler *scheduler = NULL;
    int status = sl_cli_start(&call, loop, &scheduler);
    if (status == SL_EXIT_DONE) {
        handle_signals();
        status = run_files(&call, sl_scheduler_service(scheduler));
    }
    sl_scheduler_destroy(scheduler);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return status;
}

const sl_command sl_command_run = {
    .name = "run",
    .usage = "TARGET --input [NAME=]FILE... [--output PATH]",
    .summary = "Stream files through a pipeline",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .settings_size = sizeof(settings),
    .loads = true,
    .computes = true,
    .main = run,
};
