/* What commands share. */
#include "cli/command.h"

#include <omp.h>
#include <stdarg.h>
#include <string.h>

#include "cli/heap.h"
#include "cli/logging.h"
#include "engine/alloc.h"
#include "engine/log.h"

int sl_cli_fail(const sl_status *st) {
    sl_log(SL_LOG_ERROR, "%s", st->text);
    bool wrong = st->code == SL_INVALID_INPUT || st->code == SL_NOT_FOUND ||
                 st->code == SL_UNSUPPORTED || st->code == SL_TOO_LARGE;
    return wrong ? SL_EXIT_WRONG : SL_EXIT_FAILED;
}

int sl_cli_wrong(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = sl_vformat(format, arguments);
    va_end(arguments);
    sl_log(SL_LOG_ERROR, "%s", text ? text : format);
    sl_free(text);
    return SL_EXIT_WRONG;
}

/* As text it has no prefix, so that editors can go to the place. */
static void print_problem(const char *line) {
    if (sl_cli_logs_json())
        sl_log(SL_LOG_ERROR, "%s", line);
    else
        fprintf(stderr, "%s\n", line);
}

int sl_cli_report(sl_problems *problems) {
    size_t count = problems->count;
    SL_EACH (line, problems->lines) print_problem(*line);
    sl_text rest = sl_problems_unlisted(problems);
    if (rest.text[0]) print_problem(rest.text);
    sl_problems_deinit(problems);
    return count ? SL_EXIT_WRONG : SL_EXIT_DONE;
}

int sl_cli_cores(const sl_invocation *call) {
    int chosen = sl_cores_count(&call->scheduler.cores);
    return chosen ? chosen : omp_get_num_procs();
}

void sl_cli_plan_all(const sl_invocation *call, sl_plan *plans[], sl_problems *problems) {
    for (size_t i = 0; i < call->operands.count; i++) {
        plans[i] = sl_target_plan(call->operands.items[i], &call->target, problems);
        for (size_t other = 0; plans[i] && other < i; other++)
            if (plans[other] && strcmp(plans[other]->graph->name, plans[i]->graph->name) == 0)
                sl_problem(problems, (sl_place){call->operands.items[i]},
                           "another target is named '%s' too; write NAME=TARGET",
                           plans[i]->graph->name);
    }
}

static void release_plans(const sl_invocation *call, sl_plan **plans) {
    for (size_t i = 0; i < call->operands.count; i++) sl_plan_release(plans[i]);
    sl_free(plans);
}

int sl_cli_load(const sl_invocation *call, sl_plan ***out_plans) {
    *out_plans = sl_calloc(call->operands.count, sizeof(sl_plan *));
    if (!*out_plans) return sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
    sl_problems problems = {0};
    sl_cli_plan_all(call, *out_plans, &problems);
    int exit_status = sl_cli_report(&problems);
    if (exit_status == SL_EXIT_DONE) return exit_status;
    release_plans(call, *out_plans);
    *out_plans = NULL;
    return exit_status;
}

int sl_cli_schedule(const sl_invocation *call, sl_plan **plans, struct uv_loop_s *loop,
                    sl_scheduler **out_scheduler) {
    sl_status st;
    sl_code code = sl_scheduler_create(loop, &call->scheduler, plans, call->operands.count,
                                       out_scheduler, &st);
    release_plans(call, plans);
    sl_heap_settle();
    return code == SL_OK ? SL_EXIT_DONE : sl_cli_fail(&st);
}

int sl_cli_start(const sl_invocation *call, struct uv_loop_s *loop, sl_scheduler **out_scheduler) {
    sl_plan **plans;
    int exit_status = sl_cli_load(call, &plans);
    return plans ? sl_cli_schedule(call, plans, loop, out_scheduler) : exit_status;
}
