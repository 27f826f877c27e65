/* The program of an `elementwise` node, which computes several float32 nodes in one pass. */
#pragma once

#include "nodes/math/step.h"
#include "nodes/math/tiling.h"

enum { SL_CHAIN_OPERANDS = SL_TILED_OPERANDS, SL_CHAIN_LENGTH = 32 };

/* Values are numbered: operand k is k, and instruction i gives SL_CHAIN_OPERANDS + i. */
enum { SL_CHAIN_NONE = -1, SL_CHAIN_VALUES = SL_CHAIN_OPERANDS + SL_CHAIN_LENGTH };

typedef struct {
    sl_step step;
    int64_t a, b; /* values; b is SL_CHAIN_NONE unless the step is binary and has no scalar */
    int64_t slot; /* the buffer for its result; the last instruction writes the output instead */
} sl_instruction;

/* How an operand is transposed: for each axis as it is read, the stored one. Past the operand's
 * rank, each axis is itself. */
typedef struct {
    int64_t axes[SL_MAX_RANK];
} sl_permutation;

/* The node's attributes hold arrays of those two structs, as integers. */
enum { SL_CHAIN_PROGRAM, SL_CHAIN_PERMS };

static inline const sl_instruction *sl_chain_program(const sl_attr attr[], int *out_length) {
    *out_length = attr[SL_CHAIN_PROGRAM].count / (int)(sizeof(sl_instruction) / sizeof(int64_t));
    return (const sl_instruction *)attr[SL_CHAIN_PROGRAM].integers;
}

/* Whether no step has a later kind or function than these: all that some back end knows. */
bool sl_chain_keeps_to(const sl_attr attr[], sl_step_kind kind, sl_unary unary, sl_binary binary);

static inline const sl_permutation *sl_chain_perms(const sl_attr attr[]) {
    return (const sl_permutation *)attr[SL_CHAIN_PERMS].integers;
}
