/* The writing half of a sink. It knows no loop, and writing may wait. */
#pragma once

#include "engine/endpoint.h"
#include "io/files/output.h"

typedef struct sl_outlet {
    const sl_endpoint *declared;
    const char *path; /* "-" is standard output */
    bool appends;
    sl_output output;
    bool takes_all; /* of the pipeline's outputs, in their order */
    int stop_fd;
} sl_outlet;

/* Decides what is written where, and opens nothing. Borrows the endpoint, and nothing of the graph.
 * Deinit is due after a failure too, and accepts a zeroed one. */
sl_code sl_outlet_init(sl_outlet *outlet, const sl_endpoint *declared, const sl_graph *graph,
                       sl_status *st);
void sl_outlet_deinit(sl_outlet *outlet);
/* Whether it is to write the results of that source. */

/* Does not wait. Once `stop_fd` is readable, a write to a pipe fails with SL_UNAVAILABLE. */
sl_code sl_outlet_open(sl_outlet *outlet, int stop_fd, sl_status *st);
sl_code sl_outlet_write(sl_outlet *outlet, const sl_results *results, sl_status *st);
sl_code sl_outlet_finish(sl_outlet *outlet, sl_status *st);
