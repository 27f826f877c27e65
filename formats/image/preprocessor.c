#include "formats/image/preprocessor.h"

#include <string.h>

#include "formats/image/picture.h"
#include "formats/json.h"

const sl_preprocessor sl_preprocessor_defaults = {
    .filter = "bilinear", .scale = 1.0 / 255, .std = {1, 1, 1}};

/* By Pillow's numbers. */
static const char *const filters[] = {NULL, "lanczos", "bilinear", "bicubic"};

/* What a `size` of one number means, which each of transformers' classes decides for itself. */
typedef enum { SQUARE, SHORTER_SIDE, CROP_OF_SHORTER_SIDE } size_meaning;

static const struct {
    const char *name; /* before "ImageProcessor" or "FeatureExtractor" */
    size_meaning meaning;
} processors[] = {
    {"ViT", SQUARE},
    {"DeiT", SQUARE},
    {"Beit", SQUARE},
    {"Siglip", SQUARE},
    {"Bit", SHORTER_SIDE},
    {"CLIP", SHORTER_SIDE},
    {"MobileNetV1", SHORTER_SIDE},
    {"MobileNetV2", SHORTER_SIDE},
    {"ConvNext", CROP_OF_SHORTER_SIDE},
};

static sl_code refuse(const char *key, const char *expected, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "'%s' must be %s", key, expected);
}

static int64_t side_of(const json_t *number) {
    const int32_t side = sl_json_index(number);
    return side > 0 && side <= SL_PICTURE_MAX_SIDE ? side : 0;
}

/* One number, [height, width], or a map of those two. */
static sl_code read_size(const json_t *json, const char *key, int64_t out_size[2], sl_status *st) {
    const json_t *size = json_object_get(json, key);
    for (size_t i = 0; i < 2; i++) {
        out_size[i] = side_of(json_is_object(size) ? json_object_get(size, i ? "width" : "height")
                              : json_array_size(size) == 2 ? json_array_get(size, i)
                                                           : size);
        if (!out_size[i]) return refuse(key, "a number of pixels, or a height and a width", st);
    }
    return SL_OK;
}

static sl_code read_channels(const json_t *json, const char *key, double out_values[3],
                             sl_status *st) {
    const json_t *given = json_object_get(json, key);
    const size_t count = json_array_size(given);
    for (size_t i = 0; i < 3; i++) {
        const json_t *value = count == 1 || count == 3 ? json_array_get(given, i % count) : given;
        if (!json_is_number(value)) return refuse(key, "one or three numbers", st);
        out_values[i] = json_number_value(value);
    }
    return SL_OK;
}

/* The side of which `side` is the share that crop_pct states. */
static sl_code side_before_crop(const json_t *json, int64_t side, int64_t *out_side,
                                sl_status *st) {
    const json_t *given = json_object_get(json, "crop_pct");
    const double share = json_is_number(given) ? json_number_value(given) : 0.875;
    if (share < 0.01 || share > (double)side)
        return refuse("crop_pct", "a share, such as 0.875", st);
    *out_side = (int64_t)((double)side / share);
    return SL_OK;
}

static sl_code find_processor(const json_t *json, size_meaning *out_meaning, sl_status *st) {
    /* The oldest files name no class, and are ViT's. */
    const char *type =
        sl_json_text(json, "image_processor_type",
                     sl_json_text(json, "feature_extractor_type", "ViTImageProcessor"));
    const char *end = strstr(type, "ImageProcessor");
    if (!end) end = strstr(type, "FeatureExtractor");
    for (size_t i = 0; end && i < SL_COUNT_OF(processors); i++) {
        *out_meaning = processors[i].meaning;
        if (sl_string_is((sl_string){type, (size_t)(end - type)}, processors[i].name)) return SL_OK;
    }
    return sl_fail(st, SL_UNSUPPORTED,
                   "the processor '%.60s' is not implemented; write its steps in a pipeline file, "
                   "as attributes of decode_image and normalize_image",
                   type);
}

static sl_code read_resizing(const json_t *json, size_meaning meaning, sl_preprocessor *steps,
                             sl_status *st) {
    enum { CONVNEXT_SQUEEZES_FROM = 384 };
    const json_t *resample = json_object_get(json, "resample"),
                 *size = json_object_get(json, "size");
    const size_t filter = resample ? (size_t)sl_json_index(resample) : 2;
    if (filter >= SL_COUNT_OF(filters) || !filters[filter])
        return refuse("resample", "1 (Lanczos), 2 (bilinear) or 3 (bicubic)", st);
    steps->filter = filters[filter];
    if (json_is_number(json_object_get(size, "longest_edge")))
        return sl_fail(st, SL_UNSUPPORTED, "'longest_edge' is not implemented");

    int64_t side = side_of(json_object_get(size, "shortest_edge"));
    if (!side && meaning != SQUARE) side = side_of(size);
    if (!side) return read_size(json, "size", steps->resize, st);
    if (meaning != CROP_OF_SHORTER_SIDE) {
        steps->shorter_side = side;
        return SL_OK;
    }
    int64_t *square = side < CONVNEXT_SQUEEZES_FROM ? steps->crop : steps->resize;
    square[0] = square[1] = side;
    return square == steps->crop ? side_before_crop(json, side, &steps->shorter_side, st) : SL_OK;
}

static sl_code read_transformers(const json_t *json, sl_preprocessor *steps, sl_status *st) {
    size_meaning meaning;
    SL_TRY(find_processor(json, &meaning, st));
    if (sl_json_flag(json, "do_pad", false))
        return sl_fail(st, SL_UNSUPPORTED, "'do_pad' is not implemented");
    if (sl_json_flag(json, "do_resize", true)) SL_TRY(read_resizing(json, meaning, steps, st));
    const json_t *crop = json_object_get(json, "crop_size");
    if (sl_json_flag(json, "do_center_crop", crop && !json_is_null(crop)))
        SL_TRY(read_size(json, "crop_size", steps->crop, st));
    const json_t *factor = json_object_get(json, "rescale_factor");
    if (json_is_number(factor)) steps->scale = json_number_value(factor);
    if (!sl_json_flag(json, "do_rescale", true)) steps->scale = 1;
    if (!sl_json_flag(json, "do_normalize", true)) return SL_OK;
    steps->grey = json_array_size(json_object_get(json, "image_mean")) == 1;
    SL_TRY(read_channels(json, "image_mean", steps->mean, st));
    return read_channels(json, "image_std", steps->std, st);
}

static sl_code read_timm(const json_t *json, sl_preprocessor *steps, sl_status *st) {
    const json_t *size = json_object_get(json, "input_size");
    const int64_t channels = side_of(json_array_get(size, 0));
    for (size_t i = 0; i < 2; i++) {
        steps->crop[i] = side_of(json_array_get(size, i + 1));
        if (!steps->crop[i] || (channels != 1 && channels != 3))
            return refuse("input_size", "1 or 3 channels, a height and a width", st);
        SL_TRY(side_before_crop(json, steps->crop[i], &steps->resize[i], st));
    }
    steps->grey = channels == 1;
    steps->crop_to_even = true;
    const char *mode = sl_json_text(json, "crop_mode", "center");
    if (strcmp(mode, "center") == 0 && steps->resize[0] == steps->resize[1]) {
        steps->shorter_side = steps->resize[0];
        steps->resize[0] = steps->resize[1] = 0;
    } else if (strcmp(mode, "squash") != 0) {
        return refuse("crop_mode", "squash, or center with a square size", st);
    }
    const char *filter = sl_json_text(json, "interpolation", "bicubic");
    steps->filter = NULL;
    for (size_t i = 1; i < SL_COUNT_OF(filters); i++)
        if (strcmp(filter, filters[i]) == 0) steps->filter = filters[i];
    if (!steps->filter) return refuse("interpolation", "bilinear, bicubic or lanczos", st);
    SL_TRY(read_channels(json, "mean", steps->mean, st));
    return read_channels(json, "std", steps->std, st);
}

sl_code sl_preprocessor_read(const char *path, sl_preprocessor *out_steps, sl_status *st) {
    json_t *json;
    SL_TRY(sl_json_read(path, &json, st));
    *out_steps = sl_preprocessor_defaults;
    const json_t *timm = json_object_get(json, "pretrained_cfg");
    sl_code code = timm ? read_timm(timm, out_steps, st) : read_transformers(json, out_steps, st);
    json_decref(json);
    return code == SL_OK ? SL_OK : sl_context(st, "%s", path);
}
