/* A file or a named pipe. */
#include "io/endpoints/kind.h"
#include "io/endpoints/outlet.h"

static sl_code aim_at_file(sl_outlet *outlet, sl_status *st) {
    outlet->path = sl_endpoint_get(outlet->declared, "path");
    outlet->appends = sl_endpoint_has(outlet->declared, "append", "true");
    if (!sl_path_ends_with(outlet->path, ".npy")) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s: a sink writes JSON Lines or CSV; `sluice run` writes .npy", outlet->path);
}

static const sl_option options[] = {
    {"path", SL_OPTION_PATH, true},
    {"append", SL_OPTION_FLAG},
    SL_SINK_OPTIONS,
    {0},
};

const sl_endpoint_kind sl_sink_file = {"file", options, .aim = aim_at_file};
