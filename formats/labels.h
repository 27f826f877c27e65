/* The names of a classifier's classes, as its config.json gives them. */
#pragma once

#include "engine/dtype.h"
#include "engine/region.h"
#include "formats/json.h"

enum { SL_MAX_LABELS = 1 << 20 };

/* How many it names: in transformers' id2label, or in timm's label_names. */
size_t sl_labels_count(const json_t *config);

/* Fills `count` names, which the JSON or the region holds. A class that has none is LABEL_N. It
 * fails if the file names other classes than these. */
sl_code sl_labels_read(const json_t *config, int64_t count, sl_region *region,
                       sl_string out_names[], sl_status *st);
