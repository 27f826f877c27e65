/* Steps a stage through some parts row by row. Each step is one batch of the next row of every
 * stream that has any left. The streams' memories change only with the last step. */
#pragma once

#include "scheduler/station.h"

typedef struct sl_scan sl_scan;

/* Borrows the parts, those of one stream in their order. Sets *out_scan even after a failure. */
sl_code sl_scan_create(const sl_station *station, sl_part *const parts[], size_t count,
                       sl_scan **out_scan, sl_status *st);
/* Takes its outputs back from the parts, unless it has finished. Accepts NULL. */
void sl_scan_destroy(sl_scan *scan);

/* Sets in[] for the next step; the caller releases it even after a failure. */
sl_code sl_scan_gather(sl_scan *scan, sl_tensor in[], sl_status *st);
sl_code sl_scan_scatter(sl_scan *scan, const sl_tensor out[], sl_status *st);
bool sl_scan_finished(const sl_scan *scan);
