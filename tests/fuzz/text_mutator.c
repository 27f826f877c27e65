/* Changes a text by whole words, numbers and brackets, so that it mostly stays JSON or YAML. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/mutator.h"

enum { MOST_BYTES = 512, TRIES = 24 };

typedef struct {
    size_t start, size;
} span;

static bool is_letter(uint8_t c) { return isalnum(c) || c == '_' || c == '.' || c == '-'; }

/* The word around a random byte, or all that a bracket there encloses; else it is empty. */
static span any_span(const uint8_t *data, size_t size, unsigned *seed) {
    size_t start = (size_t)rand_r(seed) % size, end = start;
    if (data[start] == '[' || data[start] == '{') {
        int depth = 0;
        do {
            depth +=
                (data[end] == '[' || data[end] == '{') - (data[end] == ']' || data[end] == '}');
        } while (++end < size && depth > 0);
    } else if (is_letter(data[start])) {
        while (start > 0 && is_letter(data[start - 1])) start--;
        while (end < size && is_letter(data[end])) end++;
    }
    return (span){start, end - start};
}

/* One that begins with one of those characters, if it is found soon. */
static span choose(const uint8_t *data, size_t size, const char *firsts, unsigned *seed) {
    span s = {0};
    for (int i = 0; i < TRIES && (s.size == 0 || (firsts && !strchr(firsts, data[s.start]))); i++)
        s = any_span(data, size, seed);
    return s;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    if (size == 0 || size > room || sl_one_in(3, &seed))
        return LLVMFuzzerMutate(data, size < room ? size : room, room);
    bool numeric = sl_one_in(2, &seed);
    span old = choose(data, size, numeric ? "-0123456789" : NULL, &seed);
    char text[MOST_BYTES];
    size_t text_size;
    if (numeric) {
        text_size =
            (size_t)snprintf(text, sizeof text, "%" PRId64, (int64_t)sl_telling_number(&seed));
    } else {
        span other = choose(data, size, NULL, &seed);
        text_size = other.size < sizeof text ? other.size : 0;
        memcpy(text, data + other.start, text_size);
    }
    if (text_size < sizeof text && sl_one_in(6, &seed)) { /* a list's new item */
        text[text_size++] = ',';
        old.size = 0;
    }
    if (size - old.size + text_size > room) return LLVMFuzzerMutate(data, size, room);
    memmove(data + old.start + text_size, data + old.start + old.size, size - old.start - old.size);
    memcpy(data + old.start, text, text_size);
    return size - old.size + text_size;
}
