/* Numbers from decimal text, and into a type that must not change their meaning. */
#pragma once

#include "engine/dtype.h"

typedef enum {
    SL_NUMBER_READ,
    SL_NUMBER_NONE,       /* the text is no number */
    SL_NUMBER_OTHER_MARK, /* it is one with the other decimal mark */
    SL_NUMBER_AMBIGUOUS,  /* as 1.234 is, while the mark is not known */
    SL_NUMBER_UNFIT,      /* for the type */
} sl_number_outcome;

/* Stores one element of a number type or bool. Floats are rounded, and also take nan and inf;
 * integers also take 12.0 and 1e3; bool takes true, false, 0 and 1. *mark is '.' or ','. If it is
 * 0, the first number that can be read in one way only sets it. Thousands marks are never read. */
sl_number_outcome sl_number_read(sl_string text, char *mark, sl_dtype dtype, void *out_element);

/* The same for a value that was read already; false if it does not fit. */
bool sl_number_fit_real(double value, sl_dtype dtype, void *out_element);
bool sl_number_fit_integer(int64_t value, sl_dtype dtype, void *out_element);
