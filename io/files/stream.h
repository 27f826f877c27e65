/* Streaming files through a pipeline: in order, in bounded memory, and with enough requests open to
 * keep every core busy. */
#pragma once

#include "engine/service.h"
#include "io/files/output.h"

typedef struct {
    int64_t rows; /* written */
    bool refused; /* the failure is the pipeline's answer to a request, not a fault of a file */
} sl_stream_outcome;

/* Runs the service's loop until, through its first pipeline, every row is written or one has
 * failed; the rows before that one are still written. It does not commit the output. `cores` is how
 * many the service computes on. */
sl_code sl_stream_files(sl_service *service, int cores, sl_inputs *inputs, sl_output *output,
                        sl_stream_outcome *out_outcome, sl_status *st);
