/* Operators on text. */
#pragma once

#include "engine/op.h"

extern const sl_op *const sl_text_ops[]; /* ends with NULL */

/* The inputs of sl_op_tokenize, its attributes, and the bits of a row's `flags`. */
enum { SL_TOKENIZE_TEXT, SL_TOKENIZE_PAIR, SL_TOKENIZE_FLAGS };
enum { SL_TOKENIZE_FILE, SL_TOKENIZE_MAX_TOKENS, SL_TOKENIZE_LOWERCASE };
enum { SL_TOKENIZE_KEEP_END = 1, SL_TOKENIZE_NO_PAIR = 2 };
/* The outputs of sl_op_tokenize, in order. */
enum { SL_TOKENIZE_IDS, SL_TOKENIZE_MASK, SL_TOKENIZE_TYPES, SL_TOKENIZE_OFFSETS };

extern const sl_op sl_op_pad_ragged; /* ragged to dense */
extern const sl_op sl_op_tokenize;
