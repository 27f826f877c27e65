/* A JPEG or PNG file: its outline and EXIF, then decoding, turning and resizing by a pipeline. The
 * checksums of a PNG file are mended first, or hardly any change would reach its decoder. */
#include "formats/image/picture.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "engine/executor.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_PIXELS = 1 << 16 }; /* as in picture.yaml */
enum { SIGNATURE_BYTES = 8, FIELD_BYTES = 4, CHUNK_BYTES = 3 * FIELD_BYTES };

static sl_plan *plan;

static void mend_checksums(uint8_t *file, size_t size) {
    if (size < SIGNATURE_BYTES || memcmp(file, "\x89PNG", 4) != 0) return;
    for (size_t at = SIGNATURE_BYTES, length; size - at >= CHUNK_BYTES;
         at += CHUNK_BYTES + length) {
        uint32_t field;
        memcpy(&field, file + at, FIELD_BYTES);
        length = ntohl(field);
        if (length > size - at - CHUNK_BYTES) return;
        field = htonl((uint32_t)crc32_z(0, file + at + FIELD_BYTES, FIELD_BYTES + length));
        memcpy(file + at + length + CHUNK_BYTES - FIELD_BYTES, &field, FIELD_BYTES);
    }
}

static void run_pipeline(sl_string file) {
    sl_tensor in = sl_tensor_shaped(SL_BYTES, 1, &(sl_dim){1}), out[2];
    sl_tensor_attach(&in, &file);
    sl_status st = {0};
    if (!sl_fuzz_ok(sl_graph_run(plan->graph, &in, out, 1, &st), &st)) return;
    for (size_t i = 0; i < SL_COUNT_OF(out); i++) {
        SL_REQUIRE(sl_tensor_count(&out[i]) > 0);
        sl_tensor_release(&out[i]);
    }
}

void sl_fuzz_prepare(void) {
    sl_status st;
    if (sl_pictures_check_build(&st) != SL_OK) return;
    sl_fuzz_copy_fixtures();
    plan = sl_fuzz_plan("picture.yaml");
    SL_REQUIRE(plan && plan->graph->outputs.count == 2);
}

void sl_fuzz_one(sl_string input) {
    uint8_t *copy = malloc(input.size);
    SL_REQUIRE(copy);
    mend_checksums(memcpy(copy, input.data, input.size), input.size);
    sl_string file = {(const char *)copy, input.size};
    sl_picture picture;
    sl_status st = {0};
    if (sl_fuzz_ok(sl_picture_inspect(file, MAX_PIXELS, &picture, &st), &st)) {
        SL_REQUIRE(picture.width > 0 && picture.height > 0);
        SL_REQUIRE(picture.width * picture.height <= MAX_PIXELS);
        SL_REQUIRE(picture.orientation >= 1 && picture.orientation <= 8);
        run_pipeline(file);
    }
    free(copy);
}
