#include "io/endpoints/intake.h"
#include "io/endpoints/kind.h"

static sl_code bind_stdin(sl_intake *intake, sl_status *st) {
    return sl_intake_bind(intake, NULL, "-", NULL, st);
}

static const sl_option options[] = {SL_SOURCE_OPTIONS, SL_TABLE_OPTIONS, {0}};

const sl_endpoint_kind sl_source_stdin = {"stdin", options, .bind = bind_stdin};
