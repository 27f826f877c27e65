/* Changes one field of a Protocol Buffers message, at any depth, and mends the lengths around it.
 * libFuzzer's own changes of size would break them. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutator.h"

enum { VARINT = 0, FIXED_64 = 1, SIZED = 2, FIXED_32 = 5, VARINT_BYTES = 10, TRIES = 8 };

/* Offsets: of its key, of what follows that, of what follows a SIZED one's length, and its end. */
typedef struct {
    size_t start, value, body, end;
    unsigned kind;
} field;

static bool read_varint(const uint8_t *data, size_t size, size_t *at, uint64_t *out_number) {
    *out_number = 0;
    for (int shift = 0; *at < size && shift < 64; shift += 7) {
        *out_number |= (uint64_t)(data[*at] & 0x7F) << shift;
        if (data[(*at)++] < 0x80) return true;
    }
    return false;
}

static size_t write_varint(uint8_t *out, uint64_t number) {
    size_t size = 0;
    for (; number >= 0x80; number >>= 7) out[size++] = (uint8_t)(number | 0x80);
    out[size] = (uint8_t)number;
    return size + 1;
}

static bool read_field(const uint8_t *data, size_t size, size_t at, field *f) {
    uint64_t key, number = 0;
    f->start = at;
    if (!read_varint(data, size, &at, &key) || key < 8) return false;
    f->kind = key & 7;
    f->value = at;
    if (f->kind == FIXED_32 || f->kind == FIXED_64)
        number = f->kind == FIXED_32 ? 4 : 8;
    else if ((f->kind != VARINT && f->kind != SIZED) || !read_varint(data, size, &at, &number))
        return false;
    if (f->kind == VARINT) number = 0;
    f->body = at;
    f->end = at + number;
    return number <= size - at;
}

/* Fails unless the bytes are a message. Larger fields are likelier. */
static bool choose_field(const uint8_t *data, size_t size, unsigned *seed, field *out_field) {
    size_t wanted = size ? (size_t)rand_r(seed) % size : 0;
    field f = {0};
    while (f.end < size) {
        if (!read_field(data, size, f.end, &f)) return false;
        if (f.start <= wanted) *out_field = f;
    }
    return size > 0;
}

static size_t mutate(uint8_t *data, size_t size, size_t room, unsigned *seed);

/* Writes what follows the field's key, within `room`, and gives its size. */
static size_t mutate_sized(uint8_t *out, const uint8_t *body, size_t size, size_t room,
                           unsigned *seed) {
    uint8_t *copy = memcpy(out + VARINT_BYTES, body, size);
    size = mutate(copy, size, room - VARINT_BYTES, seed);
    size_t length_bytes = write_varint(out, size);
    memmove(out + length_bytes, copy, size);
    return length_bytes + size;
}

static size_t mutate_field(uint8_t *data, size_t size, size_t room, field f, unsigned *seed) {
    size_t spare = room - size, tail = size - f.end, at = f.value;
    uint8_t *old = malloc(size);
    SL_REQUIRE(old);
    memcpy(old, data, size);
    if (sl_one_in(32, seed)) {
        at = f.start;
    } else if (sl_one_in(32, seed) && f.end - f.start <= spare) {
        memcpy(data + f.end, old + f.start, f.end - f.start);
        at = f.end + (f.end - f.start);
    } else if (f.kind == VARINT) {
        at += write_varint(data + at, sl_telling_number(seed));
    } else if (f.kind == SIZED) {
        at += mutate_sized(data + at, old + f.body, f.end - f.body, room - tail - at, seed);
    } else {
        LLVMFuzzerMutate(data + at, f.end - at, f.end - at);
        at = f.end;
    }
    memcpy(data + at, old + f.end, tail);
    free(old);
    return at + tail;
}

static size_t mutate(uint8_t *data, size_t size, size_t room, unsigned *seed) {
    field f = {0};
    if (room - size > VARINT_BYTES && !sl_one_in(64, seed) && choose_field(data, size, seed, &f))
        return mutate_field(data, size, room, f, seed);
    /* A changed name mostly just fails to be found. */
    if (size > 0 && isalpha(data[0]) && !sl_one_in(4, seed)) return size;
    /* Shapes, axes and indices are raw data, of int64. */
    uint64_t number = sl_telling_number(seed);
    if (size == 0 || size % sizeof number || sl_one_in(3, seed))
        return LLVMFuzzerMutate(data, size, room);
    memcpy(data + rand_r(seed) % (size / sizeof number) * sizeof number, &number, sizeof number);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    if (size == 0 || size > room) return LLVMFuzzerMutate(data, SL_MIN(size, room), room);
    uint8_t *before = malloc(size);
    SL_REQUIRE(before);
    memcpy(before, data, size);
    size_t new_size = size;
    for (int i = 0; i < TRIES && new_size == size && memcmp(data, before, size) == 0; i++)
        new_size = mutate(data, size, room, &seed);
    free(before);
    return new_size;
}
