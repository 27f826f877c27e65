#include "io/endpoints/kind.h"
#include "io/endpoints/outlet.h"

static sl_code aim_at_stdout(sl_outlet *outlet, sl_status *st) {
    (void)st;
    outlet->path = "-";
    return SL_OK;
}

static const sl_option options[] = {SL_SINK_OPTIONS, {0}};

const sl_endpoint_kind sl_sink_stdout = {"stdout", options, .aim = aim_at_stdout};
