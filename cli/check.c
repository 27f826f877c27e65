#include "cli/command.h"
#include "scheduler/machine.h"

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
    if (problems->count == known) printf("%s: ok\n", target);
    sl_plan_release(plan);
}

static int check(const sl_invocation *call) {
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
    .usage = "TARGET...",
    .summary = "Load and plan a target, and report every problem at once",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .loads = true,
    .main = check,
};
