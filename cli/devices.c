#include "api/report.h"
#include "api/report_devices.h"
#include "cli/command.h"

typedef struct {
    bool json, bridges;
} settings;

static int devices(const sl_invocation *call) {
    const settings *own = call->settings;
    json_t *report = sl_report_devices(!own->bridges || own->json);
    bool written = report;
    if (report && own->json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        printf("\n");
    } else if (report && own->bridges) {
        written = sl_report_write_bridges(report, stdout);
    } else if (report) {
        sl_report_write_devices(report, stdout);
    }
    json_decref(report);
    return written ? SL_EXIT_DONE : sl_cli_fail(&(sl_status){SL_NO_MEMORY, "out of memory"});
}

const sl_command sl_command_devices = {
    .name = "devices",
    .usage = "[--bridges | --json]",
    .summary = "List the devices found, and say why a back end is missing",
    .flags =
        (const sl_flag[]){
            {"bridges", SL_FLAG_SWITCH, offsetof(settings, bridges),
             .summary = "List the operators and types that each back end runs"},
            {"json", SL_FLAG_SWITCH, offsetof(settings, json), .summary = "Both, as JSON"},
            {0},
        },
    .settings_size = sizeof(settings),
    .main = devices,
};
