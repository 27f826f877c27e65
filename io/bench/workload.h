/* The requests that a benchmark sends, held in memory so that sending costs next to nothing. */
#pragma once

#include "io/files/inputs.h"

typedef struct {
    struct sl_workload_input *inputs;
    sl_tensor *request; /* one tensor per input, borrowed from `inputs` */
    size_t count;
    int64_t records, next; /* how many different requests there are, and whose turn it is */
    int64_t rows, bytes;   /* of a request; its bytes on average */
} sl_workload;

/* `words` are [NAME=]FILE. A file of records, such as lines of text, gives one to each request, in
 * order and round again; any other is sent whole each time. Without words, it makes up the required
 * inputs and logs what they are. Close it after a failure too. */
sl_code sl_workload_open(sl_workload *workload, const sl_input_type types[], size_t type_count,
                         const char *const words[], size_t word_count, sl_status *st);
void sl_workload_close(sl_workload *workload);

/* The inputs of the next request, valid until the next call; absent where they are left out. */
const sl_tensor *sl_workload_next(sl_workload *workload);
