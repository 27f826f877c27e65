/* Streaming files through a pipeline: in order, in bounded memory, and with enough requests open to
 * keep every core busy. */
#pragma once

#include "engine/service.h"
#include "io/files/output.h"

typedef struct sl_stream_outcome {
    int64_t rows; /* written, bad ones included */
    bool refused; /* the failure is the pipeline's answer to a request, not a fault of a file */
    /* Optional, and the caller's to set. Called whenever more rows have been written. */
    void (*advanced)(struct sl_stream_outcome *self);
} sl_stream_outcome;

/* Runs the service's loop until every row has gone through its first pipeline and is written. If
 * the output has no way to mark a bad row, the first is the failure. The rows before a failure are
 * still written. It does not finish the output. `cores` is how many the service computes on. The
 * outcome's counts start out zeroed. */
sl_code sl_stream_files(sl_service *service, int cores, sl_inputs *inputs, sl_output *output,
                        sl_stream_outcome *outcome, sl_status *st);
