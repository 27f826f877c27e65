/* One file, or one for each of several inputs, in the formats that `sluice run` reads. */
#include <string.h>

#include "io/endpoints/intake.h"
#include "io/endpoints/kind.h"

static sl_code bind_files(sl_intake *intake, sl_status *st) {
    SL_EACH (setting, intake->declared->settings) {
        if (strcmp(setting->key, "path") != 0) continue;
        const char *input = *setting->entry ? setting->entry : NULL;
        if (input && sl_endpoint_get(intake->declared, "input"))
            return sl_fail(st, SL_INVALID_INPUT, "'path' names the inputs, so leave out 'input'");
        SL_TRY(sl_intake_bind(intake, input, setting->text, NULL, st));
    }
    return SL_OK;
}

static const sl_option options[] = {
    {"path", SL_OPTION_INPUT_PATHS, true}, SL_SOURCE_OPTIONS, SL_TABLE_OPTIONS, {0}};

const sl_endpoint_kind sl_source_file = {"file", options, .bind = bind_files};
