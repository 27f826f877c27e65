/* A target is linked with at most one mutator, which knows more of its format than libFuzzer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Only libFuzzer has the first, and only it calls the second. Both give the new size. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static inline bool sl_one_in(int n, unsigned *seed) { return rand_r(seed) % n == 0; }

/* A small number, or one at a power of two; of either sign. */
static inline uint64_t sl_telling_number(unsigned *seed) {
    uint64_t number = sl_one_in(3, seed) ? (UINT64_C(1) << rand_r(seed) % 64) - rand_r(seed) % 2
                                         : (uint64_t)rand_r(seed) % (sl_one_in(2, seed) ? 5 : 26);
    return sl_one_in(5, seed) ? -number : number;
}
