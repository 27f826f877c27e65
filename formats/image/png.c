/* PNG, through libspng. It is shown only the chunks that make pixels, so that texts and profiles
 * cost no memory and a flaw in them loses no picture. */
#include <spng.h>
#include <string.h>

#include "engine/alloc.h"
#include "formats/image/codec.h"

enum {
    SIGNATURE_BYTES = 8,
    FRAMING_BYTES = 12, /* of a chunk: its length and type before the data, and a checksum after */
    HEADER_BYTES = 13,
    HAS_ALPHA = 4,     /* a bit of the header's colour type */
    ANCILLARY = 0x20,  /* a bit of a type's first letter */
    COLUMN_BYTES = 24, /* libspng keeps three rows of up to 8 bytes a pixel */
};

static size_t chunk_bytes(const uint8_t *chunk) {
    return (size_t)sl_big_endian(chunk, 4) + FRAMING_BYTES;
}

static bool chunk_is(const uint8_t *chunk, const char *type) {
    return memcmp(chunk + 4, type, 4) == 0;
}

static void read_chunk(sl_picture *picture, const uint8_t *chunk, bool first) {
    const uint8_t *data = chunk + 8;
    const size_t size = chunk_bytes(chunk) - FRAMING_BYTES;
    if (first && chunk_is(chunk, "IHDR") && size == HEADER_BYTES) {
        picture->width = sl_big_endian(data, 4);
        picture->height = sl_big_endian(data + 4, 4);
        picture->channels = data[9] & HAS_ALPHA ? 4 : 3;
        picture->codec_bytes = picture->width * COLUMN_BYTES;
    }
    if (chunk_is(chunk, "tRNS")) picture->channels = 4;
    if (chunk_is(chunk, "eXIf")) picture->orientation = sl_exif_orientation(data, size);
}

static sl_code inspect(sl_picture *picture, sl_status *st) {
    const uint8_t *bytes = (const uint8_t *)picture->file.data;
    for (size_t at = SIGNATURE_BYTES;; at += chunk_bytes(bytes + at)) {
        const size_t left = picture->file.size - at;
        if (left < FRAMING_BYTES || chunk_bytes(bytes + at) > left)
            return sl_picture_cut_short(picture, st);
        if (chunk_is(bytes + at, "IEND")) return SL_OK;
        read_chunk(picture, bytes + at, at == SIGNATURE_BYTES);
    }
}

/* Reads a file that inspect has found to be whole chunks, up to IEND. */
typedef struct {
    const uint8_t *at, *chunk_end;
    bool ended;
} reader;

static int read_pixel_chunks(spng_ctx *decoder, void *context, void *to, size_t size) {
    (void)decoder;
    reader *r = context;
    for (size_t done = 0, step; done < size; done += step, r->at += step) {
        if (r->at == r->chunk_end) {
            if (r->ended) return SPNG_IO_EOF;
            while (r->at[4] & ANCILLARY && !chunk_is(r->at, "tRNS")) r->at += chunk_bytes(r->at);
            r->chunk_end = r->at + chunk_bytes(r->at);
            r->ended = chunk_is(r->at, "IEND");
        }
        step = SL_MIN(size - done, (size_t)(r->chunk_end - r->at));
        memcpy((uint8_t *)to + done, r->at, step);
    }
    return 0;
}

static void blend(uint8_t *pixels, int64_t count, const uint8_t *background) {
    for (int64_t i = 0; i < count; i++) {
        const unsigned alpha = pixels[4 * i + 3];
        for (int c = 0; c < 3; c++)
            pixels[3 * i + c] =
                sl_divide_by_255(pixels[4 * i + c] * alpha + background[c] * (255 - alpha));
    }
}

/* libspng reports zlib's lack of memory as a flaw in the file. */
static _Thread_local bool starved;

static void *allocate(size_t bytes) {
    void *block = sl_alloc(bytes);
    starved |= !block;
    return block;
}

static sl_code decode(const sl_picture *picture, const uint8_t *background, uint8_t *pixels,
                      sl_status *st) {
    starved = false;
    spng_ctx *decoder =
        spng_ctx_new2(&(struct spng_alloc){allocate, sl_realloc, sl_calloc, sl_free}, 0);
    if (!decoder) return sl_no_memory(st);
    const uint8_t *bytes = (const uint8_t *)picture->file.data;
    const int64_t count = picture->width * picture->height;
    const bool blends = background && picture->channels == 4;
    reader r = {bytes, bytes + SIGNATURE_BYTES};
    int error = spng_set_png_stream(decoder, read_pixel_chunks, &r);
    if (!error)
        error = spng_decode_image(decoder, pixels, (size_t)(count * picture->channels),
                                  blends ? SPNG_FMT_RGBA8 : SPNG_FMT_RGB8,
                                  blends ? SPNG_DECODE_TRNS : 0);
    spng_ctx_free(decoder);
    if (error == SPNG_EMEM || (error && starved)) return sl_no_memory(st);
    if (error) return sl_picture_damaged(picture, spng_strerror(error), st);
    if (blends) blend(pixels, count, background);
    return SL_OK;
}

const sl_codec sl_codec_png = {"PNG", {"\x89PNG\r\n\x1a\n", SIGNATURE_BYTES}, inspect, decode};
