#include "cli/tracing.h"

#include <inttypes.h>
#include <signal.h>

#include "engine/log.h"
#include "io/stats/timeline.h"

enum { MAX_EVENTS = 10000000 };

/* Open all along only for a pipe or a device. A file's draft would outlive a process that is
 * killed.
 */
static sl_draft draft;

int sl_cli_begin_trace(sl_invocation *call) {
    if (!call->trace_path) return SL_EXIT_DONE;
    if (call->operands.count == 0)
        return sl_cli_wrong(
            "--trace needs a TARGET; give it to the process that runs the pipeline");
    if (!*call->trace_path) return sl_cli_wrong("--trace needs a file's name");
    if (call->trace_limit > MAX_EVENTS)
        return sl_cli_wrong("--trace-limit is at most %d", MAX_EVENTS);
    sl_status st;
    sl_code code = sl_timeline_open(&draft, call->trace_path, &st);
    if (draft.temporary) sl_draft_close(&draft);
    if (code == SL_OK) call->scheduler.trace = sl_trace_create((size_t)call->trace_limit);
    if (call->scheduler.trace) return SL_EXIT_DONE;
    if (code == SL_OK) sl_no_memory(&st);
    sl_context(&st, "--trace");
    return sl_cli_fail(&st);
}

static sl_code save(const char *path, const sl_trace *trace, sl_status *st) {
    signal(SIGXFSZ, SIG_IGN);
    if (!draft.name) SL_TRY(sl_timeline_open(&draft, path, st));
    SL_TRY(sl_timeline_write(&draft, trace, st));
    uint64_t forgotten = sl_trace_forgotten(trace);
    if (forgotten > 0)
        sl_log(SL_LOG_INFO, "the trace leaves out the first %" PRIu64 " events; see --trace-limit",
               forgotten);
    return SL_OK;
}

int sl_cli_end_trace(const sl_invocation *call, int exit_status) {
    sl_trace *trace = call->scheduler.trace;
    sl_status st;
    if (trace && sl_trace_has_stages(trace) && save(call->trace_path, trace, &st) != SL_OK) {
        sl_log(SL_LOG_ERROR, "--trace: %s", st.text);
        if (exit_status == SL_EXIT_DONE) exit_status = SL_EXIT_FAILED;
    }
    sl_draft_close(&draft);
    sl_trace_destroy(trace);
    return exit_status;
}
