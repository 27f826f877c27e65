/* What the routes that embed share. */
#pragma once

#include "io/http/text/texts.h"

typedef struct {
    sl_texts texts;
    bool raw;           /* not normalised */
    int64_t dimensions; /* 0 for all */
    int output;
} sl_embedding_job;

/* Reads `dimensions`, and fills the request from the texts. */
sl_code sl_embedding_build(sl_embedding_job *job, sl_http_call *call);
/* The vector of one text, cut and then normalised, as float32 of one axis. *vector is absent at
 * first, and is reused for each row; its data lies in the call's region. */
sl_code sl_embedding_row(const sl_embedding_job *job, sl_http_call *call, size_t row,
                         sl_tensor *vector);
