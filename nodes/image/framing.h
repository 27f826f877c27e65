/* What decode_image and resize_image share: the attributes that say how a picture is resized and
 * cropped, and what those mean for a picture of some size. */
#pragma once

#include "engine/op.h"
#include "formats/image/preprocessor.h"
#include "kernels/image/resample.h"

enum {
    SL_FRAMING_PREPROCESSOR,
    SL_FRAMING_RESIZE,
    SL_FRAMING_FILTER,
    SL_FRAMING_CROP,
    SL_FRAMING_CROP_ROUNDING,
    SL_FRAMING_END,
};

extern const char *const sl_filter_names[], *const sl_crop_roundings[];

/* clang-format off */
#define SL_PREPROCESSOR_ATTRIBUTE                                                                  \
    {"preprocessor", SL_ATTR_PATH,                                                                 \
     "A preprocessor_config.json, or timm's config.json, for the attributes that are not given."}

#define SL_FRAMING_ATTRIBUTES                                                                      \
    SL_PREPROCESSOR_ATTRIBUTE,                                                                     \
    {"resize", SL_ATTR_INTEGERS, "The shorter side's new length, or [height, width]."},            \
    {"filter", SL_ATTR_CHOICE, "Pillow's filter of that name.", .choices = sl_filter_names},       \
    {"crop", SL_ATTR_INTEGERS, "The side, or [height, width], to keep of the middle after that."}, \
    {"crop_rounding", SL_ATTR_CHOICE,                                                              \
     "Of a crop's margin: down as in transformers, or to even as in torchvision.",                 \
     .choices = sl_crop_roundings}
/* clang-format on */

typedef struct {
    sl_preprocessor steps;
    sl_filter filter;
} sl_framing;

/* The steps of the file that attribute 0 names, else the defaults. */
sl_code sl_preprocessor_of(const sl_call *call, sl_preprocessor *out_steps);
/* Fails unless input 0 is [rows, height, width, 3]. */
sl_code sl_check_pictures(const sl_call *call);

/* From the call's state if it has one, else from its attributes. */
sl_code sl_framing_of(const sl_call *call, sl_framing *out_framing);
/* A `prepare` for that state, which sl_free ends. */
sl_code sl_framing_prepare(sl_call *call);

/* The height and width that every picture gets, or NULL if they depend on the picture. */
const int64_t *sl_framing_size(const sl_framing *framing);
/* For a picture that is stored with this size and EXIF orientation. */
sl_resampling sl_framing_apply(const sl_framing *framing, int64_t height, int64_t width,
                               int orientation);
/* Shapes output 0 as that many pictures of that size. */
void sl_shape_pictures(sl_call *call, sl_dim rows, sl_dim height, sl_dim width);
/* map_axis for an operator that works on each picture alone. */
int sl_pictures_map_axis(const sl_call *call, int input, int axis);
