/* What picture.c needs of each format. */
#pragma once

#include "formats/image/picture.h"

typedef struct sl_codec {
    const char *name;
    sl_string signature;
    /* Fills in all that follows `file` and `codec`. */
    sl_code (*inspect)(sl_picture *picture, sl_status *st);
    sl_code (*decode)(const sl_picture *picture, const uint8_t *background, uint8_t *pixels,
                      sl_status *st);
} sl_codec;

extern const sl_codec sl_codec_jpeg, sl_codec_png; /* zeroed in a build without the libraries */

/* These fail with SL_INVALID_INPUT. */
sl_code sl_picture_cut_short(const sl_picture *picture, sl_status *st);
sl_code sl_picture_damaged(const sl_picture *picture, const char *why, sl_status *st);

/* The orientation in an EXIF block, with or without its "Exif" prefix; 1 if it has no valid one. */
int sl_exif_orientation(const uint8_t *exif, size_t size);

static inline uint32_t sl_big_endian(const uint8_t *bytes, int count) {
    uint32_t number = 0;
    for (int i = 0; i < count; i++) number = number << 8 | bytes[i];
    return number;
}

/* Rounded to the nearest. */
static inline uint8_t sl_divide_by_255(unsigned product) {
    return (uint8_t)((product + 127) / 255);
}
