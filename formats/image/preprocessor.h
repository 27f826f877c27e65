/* How a model wants its pictures: transformers' preprocessor_config.json, or timm's config.json. */
#pragma once

#include "engine/status.h"

/* Sizes are a height and a width, and zeros where the step is left out. */
typedef struct {
    int64_t shorter_side, resize[2]; /* at most one of them */
    int64_t crop[2];
    const char *filter; /* static: bilinear, bicubic or lanczos */
    bool crop_to_even;  /* a margin of so many and a half pixels rounds to even, not down */
    double scale, mean[3], std[3];
    bool grey;
} sl_preprocessor;

extern const sl_preprocessor sl_preprocessor_defaults; /* it only scales to 0..1 */

/* A processor or a step that is not implemented is refused by name. The error names the file. */
sl_code sl_preprocessor_read(const char *path, sl_preprocessor *out_steps, sl_status *st);
