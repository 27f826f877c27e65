/* Bad rows among rows that must go through a pipeline as one request. */
#pragma once

#include "io/files/output.h"

/* A haul of the inputs' good rows alone, which the caller releases. */
sl_code sl_whole_without_bad(const sl_inputs *inputs, const sl_haul *haul, sl_haul **out_good,
                             sl_status *st);
/* Writes the results of that, with the haul's bad rows back in their places. The results are NULL
 * if no row was good. */
sl_code sl_whole_write(sl_output *output, sl_haul *haul, const sl_results *results, sl_status *st);
