/* sluice check: what is wrong with a target, and what a lower precision does to its answers. */
#include <inttypes.h>
#include <uv.h>

#include "cli/file_flags.h"
#include "engine/alloc.h"
#include "engine/log.h"
#include "io/endpoints/check.h"
#include "io/files/compare.h"
#include "scheduler/machine.h"

static const sl_flag flags[] = {
    {"input", SL_FLAG_TEXTS, SL_FILE_FLAG(files), "[NAME=]FILE", NULL,
     "data, as for run, on which to compare --precision with f32"},
    SL_FILE_FLAGS,
    {0},
};

static void check_target(const char *target, const sl_invocation *call, const sl_machine *machine,
                         sl_problems *problems) {
    size_t known = problems->count;
    sl_plan *plan = sl_target_plan(target, &call->target, problems);
    if (!plan) return;
    SL_EACH (stage, plan->stages) {
        sl_status st;
        sl_placement placement;
        if (sl_machine_place(machine, stage, &placement, &st) != SL_OK)
            sl_problem(problems, stage->settings.place, "%s", st.text);
    }
    sl_endpoints_check(&plan, 1, problems);
    if (problems->count == known) printf("%s: ok\n", target);
    sl_plan_release(plan);
}

static bool has_narrow_node(const sl_graph *graph) {
    SL_EACH_NODE (node, graph) {
        if (node->precision != SL_PRECISION_F32) return true;
    }
    return false;
}

static int compare_files(const sl_invocation *call, sl_service *service) {
    const sl_graph *graph = service->plan(service, 1)->graph;
    sl_input_type *types = sl_input_types(graph);
    sl_inputs inputs = {0};
    sl_stream_outcome outcome = {0};
    sl_status st;
    if (!has_narrow_node(graph))
        sl_log(SL_LOG_WARNING, "no node computes in bf16 or int8, so this compares f32 with f32");
    sl_code code = types ? sl_inputs_open(&inputs, types, graph->inputs.count, call->settings, &st)
                         : sl_no_memory(&st);
    if (code == SL_OK)
        code = sl_compare_files(service, sl_cli_cores(call), &inputs, stdout, &outcome, &st);
    sl_inputs_close(&inputs);
    sl_free(types);
    if (code != SL_OK) {
        const int status = sl_cli_fail(&st);
        return outcome.refused ? SL_EXIT_FAILED : status;
    }
    sl_log(SL_LOG_INFO, "compared %" PRId64 " row%s with f32", outcome.rows,
           outcome.rows == 1 ? "" : "s");
    return SL_EXIT_DONE;
}

static int compare_plans(const sl_invocation *call, sl_plan *plans[2]) {
    uv_loop_t *loop = uv_default_loop();
    sl_scheduler *scheduler = NULL;
    sl_status st;
    const int status =
        sl_scheduler_create(loop, &call->scheduler, plans, 2, &scheduler, &st) == SL_OK
            ? compare_files(call, sl_scheduler_service(scheduler))
            : sl_cli_fail(&st);
    sl_scheduler_destroy(scheduler);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    return status;
}

/* As for run, the operands after the target are further files. */
static int compare(const sl_invocation *call) {
    sl_words *files = &((sl_file_choices *)call->settings)->files;
    sl_problems problems = {0};
    for (size_t i = 1; i < call->operands.count; i++)
        if (!sl_array_push(files, call->operands.items[i]))
            return sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
    sl_target_settings exact = call->target;
    exact.all_f32 = true;
    sl_plan *plans[2] = {sl_target_plan(call->operands.items[0], &exact, &problems)};
    if (plans[0]) plans[1] = sl_target_plan(call->operands.items[0], &call->target, &problems);
    const int status = plans[1] ? compare_plans(call, plans) : sl_cli_report(&problems);
    sl_plan_release(plans[0]);
    sl_plan_release(plans[1]);
    return status;
}

static int check(const sl_invocation *call) {
    if (((const sl_file_choices *)call->settings)->files.count) return compare(call);
    sl_status st;
    sl_machine machine;
    sl_problems problems = {0};
    sl_code code = sl_machine_init(&machine, &call->scheduler, &st);
    SL_EACH (target, call->operands) {
        if (code == SL_OK) check_target(*target, call, &machine, &problems);
    }
    sl_machine_deinit(&machine);
    return code == SL_OK ? sl_cli_report(&problems) : sl_cli_fail(&st);
}

const sl_command sl_command_check = {
    .name = "check",
    .usage = "TARGET... | TARGET --precision P --input [NAME=]FILE...",
    .summary = "Report every problem of a target at once, or what a lower precision changes",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .settings_size = sizeof(sl_file_choices),
    .loads = true,
    .computes = true,
    .main = check,
};
