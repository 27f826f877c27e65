/* What a pipeline has done. At all times accepted = answered + failed + dropped + in_flight. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t accepted, answered;
    uint64_t failed;  /* wrong input, or an error while running */
    uint64_t dropped; /* overloaded, expired, displaced or abandoned */
    uint64_t in_flight;
    uint64_t rows;      /* of answered requests */
    uint64_t batches;   /* run by the last stage */
    uint64_t tokens;    /* made by tokenizers */
    uint64_t truncated; /* texts cut to the model's length */
    uint64_t streams;   /* that hold state now */
    uint64_t reloads;   /* that succeeded */
    uint64_t old_plans; /* that those replaced, and that are still in use */
} sl_counters;
