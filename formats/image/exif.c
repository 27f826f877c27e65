/* EXIF is a TIFF file without pixels: a byte order, and a directory of 12-byte entries. */
#include <string.h>

#include "formats/image/codec.h"

enum { HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4 };

static uint32_t number_at(const uint8_t *tiff, size_t at, int count) {
    uint32_t number = sl_big_endian(tiff + at, count);
    return tiff[0] == 'I' ? __builtin_bswap32(number) >> (32 - 8 * count) : number;
}

int sl_exif_orientation(const uint8_t *exif, size_t size) {
    static const char prefix[] = "Exif\0";
    if (size >= sizeof prefix && memcmp(exif, prefix, sizeof prefix) == 0) {
        exif += sizeof prefix;
        size -= sizeof prefix;
    }
    if (size < HEADER_BYTES || (memcmp(exif, "II", 2) != 0 && memcmp(exif, "MM", 2) != 0)) return 1;
    size_t at = number_at(exif, 4, 4);
    if (at > size - 2) return 1;
    uint32_t entries = number_at(exif, at, 2);
    for (at += 2; entries-- > 0 && size - at >= ENTRY_BYTES; at += ENTRY_BYTES) {
        if (number_at(exif, at, 2) != ORIENTATION_TAG) continue;
        uint32_t value = number_at(exif, at + 8, number_at(exif, at + 2, 2) == LONG_TYPE ? 4 : 2);
        return value >= 1 && value <= 8 ? (int)value : 1;
    }
    return 1;
}
