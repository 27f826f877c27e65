/* Operators on text. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_text_ops[]; /* ends with NULL */

/* The outputs of sl_op_tokenize, in order. */
enum { SL_TOKENIZE_IDS, SL_TOKENIZE_MASK, SL_TOKENIZE_TYPES, SL_TOKENIZE_OFFSETS };

extern const sl_op sl_op_pad_ragged; /* ragged to dense */
extern const sl_op sl_op_tokenize;
