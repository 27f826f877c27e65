#include "api/report.h"
#include "cli/command.h"

typedef struct {
    bool json, dot, yaml;
} settings;

static int print_plan(const sl_invocation *call, const sl_plan *plan) {
    const settings *own = call->settings;
    sl_status st;
    json_t *report;
    if (sl_report_create(plan, &call->scheduler, &report, &st) != SL_OK) return sl_cli_fail(&st);
    if (own->json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        printf("\n");
    } else {
        (own->dot ? sl_report_write_dot : sl_report_write_text)(report, stdout);
    }
    json_decref(report);
    return SL_EXIT_DONE;
}

static int explain(const sl_invocation *call) {
    const settings *own = call->settings;
    const char *target = call->operands.items[0];
    sl_problems problems = {0};
    if (own->json + own->dot + own->yaml > 1)
        return sl_cli_wrong("choose one of --json, --dot and --yaml");
    if (own->yaml) {
        sl_target_write_yaml(target, &call->target, stdout, &problems);
        return sl_cli_report(&problems);
    }
    sl_plan *plan = sl_target_plan(target, &call->target, &problems);
    int exit_status = plan ? print_plan(call, plan) : sl_cli_report(&problems);
    sl_plan_release(plan);
    return exit_status;
}

const sl_command sl_command_explain = {
    .name = "explain",
    .usage = "TARGET [--json | --dot | --yaml]",
    .summary = "Show what fused, the stages, their places and the memory bound",
    .min_operands = 1,
    .max_operands = 1,
    .flags =
        (const sl_flag[]){
            {"json", SL_FLAG_SWITCH, offsetof(settings, json), .summary = "As JSON"},
            {"dot", SL_FLAG_SWITCH, offsetof(settings, dot), .summary = "As a Graphviz graph"},
            {"yaml", SL_FLAG_SWITCH, offsetof(settings, yaml),
             .summary = "As a pipeline file that equals the target"},
            {0},
        },
    .settings_size = sizeof(settings),
    .loads = true,
    .main = explain,
};
