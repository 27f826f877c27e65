/* Sound, whatever its file is called, as fast as it is taken or as fast as it would play. */
#include "io/endpoints/intake.h"
#include "io/endpoints/kind.h"

static sl_code bind_wav(sl_intake *intake, sl_status *st) {
    intake->paced = sl_endpoint_has(intake->declared, "pace", "natural");
    return sl_intake_bind(intake, NULL, sl_endpoint_get(intake->declared, "path"), &sl_reader_wav,
                          st);
}

static const char *const paces[] = {"full", "natural", NULL};
static const sl_option options[] = {
    {"path", SL_OPTION_PATH, true},
    {"pace", SL_OPTION_CHOICE, .choices = paces},
    SL_SOURCE_OPTIONS,
    {0},
};

const sl_endpoint_kind sl_source_wav = {"wav", options, .bind = bind_wav};
