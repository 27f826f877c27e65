/* Resampling one axis of a dense tensor, as ONNX's Resize defines it. */
#pragma once

#include "engine/dtype.h"

typedef enum {
    SL_INTERPOLATE_NEAREST,
    SL_INTERPOLATE_LINEAR,
    SL_INTERPOLATE_CUBIC
} sl_interpolation_mode;

/* Where an output lies among the inputs. */
typedef enum {
    SL_GRID_HALF_PIXEL,
    SL_GRID_HALF_PIXEL_SYMMETRIC,
    SL_GRID_PYTORCH_HALF_PIXEL,
    SL_GRID_ALIGN_CORNERS,
    SL_GRID_ASYMMETRIC,
    SL_GRID_TF_HALF_PIXEL_FOR_NN,
    SL_GRID_TF_CROP_AND_RESIZE,
} sl_interpolation_grid;

typedef enum {
    SL_NEAREST_PREFER_FLOOR,
    SL_NEAREST_PREFER_CEIL,
    SL_NEAREST_FLOOR,
    SL_NEAREST_CEIL,
    SL_NEAREST_SIMPLE, /* ceil where the axis shrinks, else floor */
} sl_nearest_rule;

typedef struct {
    sl_interpolation_mode mode;
    sl_interpolation_grid grid;
    sl_nearest_rule nearest;
    bool antialias, exclude_outside;
    double cubic_a, outside; /* the latter is the value past a crop's edge */
} sl_interpolation_method;

typedef struct {
    int64_t in, out; /* both at least 1 */
    /* The scale is grown / from. Kept apart, they put exact ties on the right side. */
    double grown, from;
    double crop_start, crop_end; /* as fractions of the axis */
} sl_interpolation_axis;

/* From [outer, in, inner] to [outer, out, inner]. Unless the mode is nearest, the type is float32
 * or float64. */
typedef struct {
    const sl_interpolation_method *method;
    sl_interpolation_axis axis;
    sl_dtype dtype;
    int64_t outer, inner;
    const void *x;
    void *y;
    int threads;
    void *scratch; /* sl_interpolation_scratch_bytes of it */
} sl_interpolation;

/* Saturates. */
int64_t sl_interpolation_scratch_bytes(const sl_interpolation_method *method,
                                       const sl_interpolation_axis *axis);
void sl_interpolation_run(const sl_interpolation *pass);
