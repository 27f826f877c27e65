/* JPEG, through TurboJPEG. That tells neither a file's orientation nor the memory that it will
 * take, and reports only its first flaw, so the markers are walked here. */
#include <string.h>
#include <turbojpeg.h>

#include "formats/image/codec.h"

enum { TEM = 0x01, SOF0 = 0xc0, SOF_PROGRESSIVE = 2, DHT = 0xc4, JPG = 0xc8, DAC = 0xcc };
enum { RST0 = 0xd0, SOI = 0xd8, EOI = 0xd9, SOS = 0xda, APP1 = 0xe1 };
enum {
    FRAME_BYTES = 6,  /* of a frame's header, before its components */
    MOST_SCANS = 100, /* each may cost a pass over the picture; encoders write about ten */
    BLOCK_ROWS = 32,  /* the tallest row of blocks */
};

typedef struct {
    const uint8_t *at, *end;
    int components, scans;
    bool progressive;
} walk;

/* Passes over compressed data, and over anything else that is no marker. 0 at the file's end. */
static int next_marker(walk *w) {
    while (w->end - w->at >= 2) {
        const uint8_t *found = memchr(w->at, 0xff, (size_t)(w->end - w->at - 1));
        if (!found) break;
        const int marker = found[1];
        w->at = found + 1;
        if (marker <= TEM || marker == 0xff || (marker >= RST0 && marker < SOI)) continue;
        w->at++;
        return marker;
    }
    return 0;
}

static bool starts_frame(int marker) {
    return (marker & 0xf0) == SOF0 && marker != DHT && marker != JPG && marker != DAC;
}

static sl_code read_frame(sl_picture *picture, walk *w, int marker, size_t size, sl_status *st) {
    if (size < FRAME_BYTES || w->components)
        return sl_picture_damaged(picture, "its frame header is short or repeated", st);
    if (w->at[0] != 8)
        return sl_fail(st, SL_UNSUPPORTED, "the JPEG file has %d bits per sample; expected 8",
                       w->at[0]);
    if ((marker & 7) > SOF_PROGRESSIVE)
        return sl_fail(
            st, SL_UNSUPPORTED,
            "the JPEG file is lossless or hierarchical; expected baseline or progressive");
    picture->height = sl_big_endian(w->at + 1, 2);
    picture->width = sl_big_endian(w->at + 3, 2);
    w->components = w->at[5];
    w->progressive = (marker & 7) == SOF_PROGRESSIVE;
    return SL_OK;
}

static sl_code read_segment(sl_picture *picture, walk *w, int marker, sl_status *st) {
    if (w->end - w->at < 2 || sl_big_endian(w->at, 2) > w->end - w->at)
        return sl_picture_cut_short(picture, st);
    size_t size = sl_big_endian(w->at, 2);
    if (size < 2) return sl_picture_damaged(picture, "a segment has no length", st);
    w->at += 2;
    size -= 2;
    if (starts_frame(marker)) SL_TRY(read_frame(picture, w, marker, size, st));
    if (marker == APP1 && picture->orientation == 1)
        picture->orientation = sl_exif_orientation(w->at, size);
    w->at += size;
    if (marker != SOS || ++w->scans <= MOST_SCANS) return SL_OK;
    return sl_fail(st, SL_TOO_LARGE, "the JPEG file has more than %d scans", MOST_SCANS);
}

static sl_code inspect(sl_picture *picture, sl_status *st) {
    const uint8_t *bytes = (const uint8_t *)picture->file.data;
    walk w = {bytes + 2, bytes + picture->file.size};
    for (int marker; (marker = next_marker(&w)) != EOI;) {
        if (!marker) return sl_picture_cut_short(picture, st);
        if (marker == SOI) return sl_picture_damaged(picture, "it starts twice", st);
        SL_TRY(read_segment(picture, &w, marker, st));
    }
    if (!w.scans) return sl_picture_damaged(picture, "it has no pixels", st);
    picture->channels = w.components == 4 ? 4 : 3;
    /* Where there are several scans, libjpeg holds a 16-bit coefficient for every sample. */
    const int64_t rows = BLOCK_ROWS + (w.progressive || w.scans > 1 ? picture->height : 0);
    picture->codec_bytes = rows * (picture->width + BLOCK_ROWS) * w.components * 2;
    return SL_OK;
}

/* Cameras and editors write files that earn these warnings, and whose pixels are all there. */
static bool is_harmless(const char *message) {
    static const char *const warnings[] = {"extraneous bytes", "unknown JFIF revision",
                                           "Unknown Adobe color transform",
                                           "Invalid SOS parameters"};
    for (size_t i = 0; i < SL_COUNT_OF(warnings); i++)
        if (strstr(message, warnings[i])) return true;
    return false;
}

/* Files hold each ink inverted, so that 255 is none. */
static void convert_inks(uint8_t *pixels, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const unsigned black = pixels[4 * i + 3];
        for (int c = 0; c < 3; c++) pixels[3 * i + c] = sl_divide_by_255(pixels[4 * i + c] * black);
    }
}

static sl_code decode(const sl_picture *picture, const uint8_t *background, uint8_t *pixels,
                      sl_status *st) {
    (void)background;
    tjhandle decoder = tjInitDecompress();
    if (!decoder) return sl_no_memory(st);
    const bool inks = picture->channels == 4;
    sl_code code = SL_OK;
    if (tjDecompress2(decoder, (const uint8_t *)picture->file.data, picture->file.size, pixels,
                      (int)picture->width, 0, (int)picture->height, inks ? TJPF_CMYK : TJPF_RGB,
                      TJFLAG_ACCURATEDCT) != 0) {
        const char *message = tjGetErrorStr2(decoder);
        if (!is_harmless(message)) code = sl_picture_damaged(picture, message, st);
    }
    tjDestroy(decoder);
    if (code == SL_OK && inks) convert_inks(pixels, picture->width * picture->height);
    return code;
}

const sl_codec sl_codec_jpeg = {"JPEG", {"\xff\xd8\xff", 3}, inspect, decode};
