/* The names of a classifier's classes, from its config.json or from a text file. */
#pragma once

#include "engine/region.h"
#include "engine/tensor.h"
#include "formats/json.h"

enum { SL_MAX_LABELS = 1 << 20 };

/* How many it names: in transformers' id2label, or in timm's label_names. */
size_t sl_labels_count(const json_t *config);

/* Fills `count` names, which the JSON or the region holds. A class that has none is LABEL_N. It
 * fails if the file names other classes than these. */
sl_code sl_labels_read(const json_t *config, int64_t count, sl_region *region,
                       sl_string out_names[], sl_status *st);

/* Reads a name from each line that has any text, and fails unless `count` is their number or -1.
 * The caller releases *out_names, also after a failure. The error names the file. */
sl_code sl_labels_load_lines(const char *path, int64_t count, sl_tensor *out_names, sl_status *st);
