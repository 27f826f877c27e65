#include <inttypes.h>
#include <string.h>

#include "formats/image/codec.h"

static const sl_codec *const codecs[] = {&sl_codec_jpeg, &sl_codec_png};

/* What else people send, so that a refusal can name it. The first that fits is meant. */
static const struct {
    const char *name;
    size_t at;
    const char *mark;
} others[] = {
    {"a WebP picture", 8, "WEBP"},
    {"a GIF picture", 0, "GIF8"},
    {"an AVIF picture", 4, "ftypavi"},
    {"a HEIC picture", 4, "ftyphe"},
    {"a HEIF picture", 4, "ftypmif1"},
    {"a video", 4, "ftyp"},
    {"a JPEG XL picture", 0, "\xff\x0a"},
    {"a JPEG XL picture", 4, "JXL "},
    {"a JPEG 2000 picture", 4, "jP  "},
    {"a JPEG 2000 picture", 0, "\xff\x4f\xff\x51"},
    {"a TIFF picture", 0, "II*"},
    {"a TIFF picture", 0, "MM"},
    {"a BMP picture", 0, "BM"},
    {"a Photoshop file", 0, "8BPS"},
    {"a PDF file", 0, "%PDF"},
    {"an SVG picture", 0, "<svg"},
    {"a web page or an XML file", 0, "<"},
    {"a JPEG file as base64 text", 0, "/9j/"},
    {"a PNG file as base64 text", 0, "iVBORw0K"},
    {"a multipart form", 0, "--"},
    {"a URL", 0, "data:"},
    {"a URL", 0, "http"},
};

static bool has_mark(sl_string file, size_t at, sl_string mark) {
    return file.size >= at + mark.size && memcmp(file.data + at, mark.data, mark.size) == 0;
}

static sl_code refuse_format(sl_string file, sl_status *st) {
    const char *found = file.size ? "in no known picture format" : "empty";
    for (size_t i = SL_COUNT_OF(others); i-- > 0;)
        if (has_mark(file, others[i].at, (sl_string){others[i].mark, strlen(others[i].mark)}))
            found = others[i].name;
    return sl_fail(st, SL_INVALID_INPUT, "the data is %s; expected the bytes of a JPEG or PNG file",
                   found);
}

sl_code sl_pictures_check_build(sl_status *st) {
    if (sl_codec_jpeg.decode) return SL_OK;
    return sl_fail(
        st, SL_UNSUPPORTED,
        "this build decodes no pictures; install libturbojpeg and libspng and build again");
}

sl_code sl_picture_cut_short(const sl_picture *picture, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "the %s file is cut short, after %zu bytes",
                   picture->codec->name, picture->file.size);
}

sl_code sl_picture_damaged(const sl_picture *picture, const char *why, sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "the %s file is damaged: %s", picture->codec->name, why);
}

static sl_code check_size(const sl_picture *picture, int64_t max_pixels, sl_status *st) {
    const int64_t width = picture->width, height = picture->height;
    if (width == 0 || height == 0) return sl_picture_damaged(picture, "it states no size", st);
    const bool too_long = SL_MAX(width, height) > SL_PICTURE_MAX_SIDE;
    if (!too_long && width * height <= max_pixels) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE,
                   "the picture has %" PRId64 " x %" PRId64 " pixels, and %s %" PRId64, width,
                   height, too_long ? "a side may have" : "max_pixels is",
                   too_long ? SL_PICTURE_MAX_SIDE : max_pixels);
}

sl_code sl_picture_inspect(sl_string file, int64_t max_pixels, sl_picture *out_picture,
                           sl_status *st) {
    SL_TRY(sl_pictures_check_build(st));
    for (size_t i = 0; i < SL_COUNT_OF(codecs); i++) {
        if (!has_mark(file, 0, codecs[i]->signature)) continue;
        *out_picture = (sl_picture){file, codecs[i], .orientation = 1};
        SL_TRY(codecs[i]->inspect(out_picture, st));
        return check_size(out_picture, max_pixels, st);
    }
    return refuse_format(file, st);
}

sl_code sl_picture_decode(const sl_picture *picture, const uint8_t *background, uint8_t *pixels,
                          sl_status *st) {
    return picture->codec->decode(picture, background, pixels, st);
}
