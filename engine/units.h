/* Sizes, durations and core lists, as configs and flags write them. */
#pragma once

#include "engine/status.h"

enum { SL_MAX_CORES = 1024 };

/* A set of the operating system's CPU numbers. A zeroed one is empty. */
typedef struct {
    uint64_t bits[SL_MAX_CORES / 64];
} sl_cores;

static inline bool sl_cores_has(const sl_cores *cores, int core) {
    return cores->bits[core / 64] >> (core % 64) & 1;
}
static inline void sl_cores_add(sl_cores *cores, int core) {
    cores->bits[core / 64] |= UINT64_C(1) << (core % 64);
}
static inline void sl_cores_remove(sl_cores *cores, int core) {
    cores->bits[core / 64] &= ~(UINT64_C(1) << (core % 64));
}
int sl_cores_count(const sl_cores *cores);

sl_code sl_parse_cores(const char *text, sl_cores *out_cores, sl_status *st); /* 0-3,8 */
sl_code sl_parse_size(const char *text, int64_t *out_bytes, sl_status *st);   /* 64MiB, 1.5GB */
sl_code sl_parse_duration(const char *text, int64_t *out_ns, sl_status *st);  /* 250us, 2s */

/* Short text returned by value, for use inside one printf call: sl_size_text(n).text */
typedef struct {
    char text[160];
} sl_text;

void sl_text_append(sl_text *text, const char *format, ...) SL_PRINTF(2, 3); /* as far as it fits */
sl_text sl_cores_text(const sl_cores *cores);
sl_text sl_size_text(int64_t bytes);

int64_t sl_now_ns(void); /* monotonic */
