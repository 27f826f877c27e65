/* Which waiting parts make a batch, and how their tensors become one and come apart again. */
#pragma once

#include "scheduler/flight.h"

enum { SL_MOST_CONSIDERED = 512 }; /* parts that a batch is chosen from */

/* Sets what sl_batch_choose reads of a part. */
void sl_batch_measure(const sl_stage *stage, sl_part *part);

typedef struct {
    size_t count;
    bool full; /* waiting could not make it larger */
} sl_choice;

/* Writes to out_chosen[] the indices of at most `most` parts that may run together. waiting[] is in
 * the order of turns, and its first part is chosen. Where the stage pads, its mates are those
 * nearest to it in length. Parts of stopped flights come before all others, and by themselves;
 * next, likewise, those without rows. */
sl_choice sl_batch_choose(const sl_stage *stage, sl_part *const waiting[], size_t count,
                          size_t most, size_t out_chosen[]);

/* A batch that grows part by part. A zeroed one is empty. */
typedef struct {
    const sl_part *model; /* that further parts must be like */
    int64_t rows, tokens, longest, bytes;
    bool full;
} sl_load;

/* Adds the part if it may run with those before it. */
bool sl_batch_add(const sl_stage *stage, sl_load *load, const sl_part *part);

/* Sets in[], the stage's inputs, which the caller releases even after a failure. */
sl_code sl_batch_join(const sl_stage *stage, sl_part *const parts[], size_t count, sl_tensor in[],
                      sl_status *st);
/* Gives each part its rows of out[], the stage's outputs. */
void sl_batch_share_out(const sl_stage *stage, sl_part *const parts[], size_t count,
                        const sl_tensor out[]);
/* Drops the values that no later stage reads. */
void sl_batch_release_spent(const sl_stage *stage, sl_part *const parts[], size_t count);
