/* sluice pull: downloads models ahead of time. */
#include <stdio.h>
#include <string.h>

#include "cli/command.h"
#include "engine/alloc.h"
#include "io/hub/hub.h"

static int pull(const char *model) {
    sl_status st;
    char *folder;
    if (sl_hub_fetch(model + strlen("hf:"), true, true, &folder, &st) != SL_OK)
        return sl_cli_fail(&st);
    puts(folder);
    sl_free(folder);
    return SL_EXIT_DONE;
}

static int pull_main(const sl_invocation *call) {
    SL_EACH (model, call->operands) {
        if (strncmp(*model, "hf:", strlen("hf:")) != 0)
            return sl_cli_wrong("cannot pull '%s': expected hf:ORG/NAME[@REVISION]", *model);
    }
    int worst = SL_EXIT_DONE;
    SL_EACH (model, call->operands) {
        int status = pull(*model);
        worst = SL_MAX(worst, status);
    }
    return worst;
}

const sl_command sl_command_pull = {
    .name = "pull",
    .usage = "hf:ORG/NAME[@REVISION]...",
    .summary = "Download models, or update and verify cached ones, and print their folders.",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .main = pull_main,
};
