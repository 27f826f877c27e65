/* Streaming files through two plans of one pipeline, to see how their answers differ. */
#pragma once

#include <stdio.h>

#include "io/files/stream.h"

/* Runs the service's plans 0 and 1 on every row, in bounded memory, and prints how each output of
 * the second differs from the first's. Rows are numbered from 1. Otherwise as sl_stream_files. */
sl_code sl_compare_files(sl_service *service, int cores, sl_inputs *inputs, FILE *out,
                         sl_stream_outcome *out_outcome, sl_status *st);
