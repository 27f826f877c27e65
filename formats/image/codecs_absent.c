/* In place of jpeg.c and png.c in a build without their libraries. */
#include "formats/image/codec.h"

const sl_codec sl_codec_jpeg = {0}, sl_codec_png = {0};
