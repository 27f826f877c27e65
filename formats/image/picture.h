/* JPEG and PNG files as RGB pixels. Any thread may call these functions. */
#pragma once

#include "engine/dtype.h"

enum { SL_PICTURE_MAX_SIDE = 65500 }; /* libjpeg's, which PNG files are held to as well */

/* What a file says of itself. It borrows the file's bytes. */
typedef struct {
    sl_string file;
    const struct sl_codec *codec;
    int64_t width, height; /* as stored */
    int orientation;       /* EXIF's 1 to 8; 1 where the file has none */
    int channels;          /* bytes that a pixel takes while it is decoded: 3, or 4 */
    int64_t codec_bytes;   /* about the most that the library allocates to decode it */
} sl_picture;

/* Fails in a build that decodes no pictures. */
sl_code sl_pictures_check_build(sl_status *st);

/* Reads the file's outline, in time that follows its size, and allocates nothing. It refuses other
 * formats by name, a file that is cut short, and more than max_pixels with SL_TOO_LARGE. */
sl_code sl_picture_inspect(sl_string file, int64_t max_pixels, sl_picture *out_picture,
                           sl_status *st);

/* Writes rows of red, green and blue bytes, as stored and without gaps. `pixels` has room for
 * width * height * channels bytes. What is transparent is blended with the three bytes of
 * `background`; if that is NULL, transparency is ignored. */
sl_code sl_picture_decode(const sl_picture *picture, const uint8_t *background, uint8_t *pixels,
                          sl_status *st);
