/* The texts of a request to a text route, on their way into the pipeline. */
#pragma once

#include "io/http/text/model.h"

enum { SL_MOST_TEXTS = 16384 };

/* A zeroed one is empty. The lists lie in the call's region, and their strings in its JSON. */
typedef struct {
    size_t count;
    sl_string *first;
    sl_string *second; /* NULL without pairs; a row without one has no data */
    bool one_first;    /* first[0] stands for every row's */
    sl_string prompt;  /* goes before each first text */
    bool whole;        /* a text that is too long is refused, not cut */
    bool keep_ends;    /* it loses its start */
    bool counts;       /* whether to count... */
    int64_t tokens;    /* ...these, as the model reads them */
} sl_texts;

/* Makes room for the `count` rows that the field `key` holds, from 1 to `most`. */
sl_code sl_texts_init(sl_texts *texts, sl_http_call *call, const char *key, size_t count,
                      size_t most, bool pairs);
/* Reads a field that is a string or a list of them. */
sl_code sl_texts_read(sl_texts *texts, sl_http_call *call, const char *key, size_t most);
/* Reads `truncate`, `truncation_direction` and `prompt_name` from an object, which may be NULL. */
sl_code sl_texts_read_options(sl_texts *texts, sl_http_call *call, const json_t *object);
/* The first texts with their prompt, as a tensor of their own. */
sl_code sl_texts_gather(const sl_texts *texts, sl_tensor *out_tensor, sl_status *st);
/* Fills the request's inputs, and leaves every output unwanted. */
sl_code sl_texts_fill(sl_texts *texts, sl_http_call *call, const sl_text_model *model);

/* These two accept SL_ABSENT. The second fails unless the output has one row for each text. */
void sl_texts_want(sl_http_call *call, int output);
sl_code sl_texts_result(const sl_texts *texts, sl_http_call *call, int output,
                        const sl_tensor **out_tensor);
