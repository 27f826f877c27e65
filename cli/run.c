/* sluice run: files in, files out. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "cli/file_flags.h"
#include "cli/progress.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "io/files/stream.h"

typedef struct {
    sl_file_choices choices;
    const char *output;
} settings;

static const sl_flag flags[] = {
    {"input", SL_FLAG_TEXTS, SL_FILE_FLAG(files), "[NAME=]FILE", NULL,
     "text, CSV, TSV, JSON Lines, .npy, WAV or a folder of pictures; - is standard input"},
    {"output", SL_FLAG_TEXT, offsetof(settings, output), "PATH", "-",
     "a .jsonl or .csv file, a folder for NAME.npy, or - for JSON Lines on standard output"},
    {"keep", SL_FLAG_TEXTS, SL_FILE_FLAG(keep), "[NEW=]COLUMN", NULL,
     "copy a column or field, such as an id, to the output; may be repeated"},
    SL_FILE_FLAGS,
    {0},
};

static const sl_output *_Atomic unfinished;
/* The first of the handler and the commit to claim the output decides its fate, so that a folder
 * gets all its new files or none. */
static atomic_int owner;
enum { NOBODY, HANDLER, COMMIT };

static bool claim(int claimant) {
    int before = NOBODY;
    return atomic_compare_exchange_strong(&owner, &before, claimant) || before == claimant;
}

/* A plain handler, because the process may be waiting for a pipe instead of running its loop. */
static void on_interrupt(int number) {
    /* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): only atomics, unlink and rmdir */
    if (!claim(HANDLER)) return;
    const sl_output *output = unfinished;
    if (output) sl_output_discard(output);
    /* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */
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

typedef struct {
    sl_stream_outcome outcome;
    sl_inputs inputs;
    sl_output output;
} job;

static void show_progress(sl_stream_outcome *outcome) {
    const job *j = SL_CONTAINER_OF(outcome, job, outcome);
    sl_progress_show(outcome->rows, j->output.bad_rows, sl_inputs_expected_rows(&j->inputs));
}

/* A bar would be drawn through what is typed there, or printed by us or the next in a pipe. */
static bool uses_terminal(const job *j) {
    SL_EACH (source, j->inputs.sources) {
        if (source->feed.name && isatty(source->feed.fd)) return true;
    }
    int fd = j->output.drafts->fd;
    struct stat file;
    return isatty(fd) || (fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode));
}

static int summarise(const job *j, int64_t elapsed_ns, uint64_t texts_cut) {
    double seconds = (double)SL_MAX(elapsed_ns, 1) / 1e9;
    int64_t rows = j->outcome.rows, bad = j->output.bad_rows;
    sl_log(SL_LOG_INFO, "%" PRId64 " row%s in %.2f s, %.0f rows/s", rows, rows == 1 ? "" : "s",
           seconds, (double)rows / seconds);
    if (texts_cut > 0)
        sl_log(SL_LOG_WARNING, "%" PRIu64 " text%s cut to the model's length", texts_cut,
               texts_cut == 1 ? " was" : "s were");
    if (bad == 0) return SL_EXIT_DONE;
    sl_log(SL_LOG_ERROR, "%" PRId64 " of them %s bad; see '%s' in %s", bad,
           bad == 1 ? "was" : "were", j->output.error_name, j->output.drafts->name);
    return SL_EXIT_FAILED;
}

static int stream(const sl_invocation *call, sl_service *service, job *j) {
    int64_t start_ns = sl_now_ns();
    sl_status st;
    if (!uses_terminal(j)) sl_progress_begin();
    sl_code code =
        sl_stream_files(service, sl_cli_cores(call), &j->inputs, &j->output, &j->outcome, &st);
    if (code == SL_OK) code = sl_output_finish(&j->output, &st);
    sl_progress_end();
    while (code == SL_OK && !claim(COMMIT)) pause(); /* the handler is ending the process */
    if (code == SL_OK) code = sl_output_commit(&j->output, &st);
    owner = NOBODY;
    if (code != SL_OK) {
        int status = sl_cli_fail(&st);
        return j->outcome.refused ? SL_EXIT_FAILED : status;
    }
    return summarise(j, sl_now_ns() - start_ns, service->counters(service, 0).truncated);
}

static bool has_room_for_names(const sl_graph *graph) {
    bool aligned = false;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (strcmp(graph->outputs.items[i].name, "file") == 0) return false;
        aligned |= sl_output_is_aligned(graph, i);
    }
    return aligned;
}

static int run_files(const sl_invocation *call, sl_service *service) {
    settings *given = call->settings;
    const sl_graph *graph = service->plan(service, 0)->graph;
    sl_input_type *types = sl_input_types(graph);
    job j = {.outcome.advanced = show_progress};
    sl_status st;
    given->choices.keeps_names = has_room_for_names(graph);
    sl_code code = types
                       ? sl_inputs_open(&j.inputs, types, graph->inputs.count, &given->choices, &st)
                       : sl_no_memory(&st);
    if (code == SL_OK) code = sl_output_open(&j.output, given->output, graph, &j.inputs, &st);
    unfinished = &j.output;
    int status = code == SL_OK ? stream(call, service, &j) : sl_cli_fail(&st);
    sl_output_discard(&j.output);
    unfinished = NULL;
    sl_output_close(&j.output);
    sl_inputs_close(&j.inputs);
    sl_free(types);
    return status;
}

static int run(const sl_invocation *typed) {
    /* The operands after the target are further files of one --input. */
    settings *given = typed->settings;
    for (size_t i = 1; i < typed->operands.count; i++)
        if (!sl_array_push(&given->choices.files, typed->operands.items[i]))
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
    .usage = "TARGET --input [NAME=]FILE... [--column COLUMN] [--keep COLUMN] [--output PATH]",
    .summary = "Stream files through a pipeline",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .settings_size = sizeof(settings),
    .loads = true,
    .computes = true,
    .main = run,
};
