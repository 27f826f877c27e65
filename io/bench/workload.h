/* The requests that a benchmark sends, held in memory so that sending costs next to nothing. */
#pragma once

#include "io/bench/records.h"

/* How a stream's rows are cut into messages. With neither size it is 20 ms if the rows have a
 * rate, and otherwise one row. */
typedef struct {
    int64_t rows, duration_ns; /* at most one of them */
    double row_rate;           /* per second, where no file or input states it; or 0 */
} sl_chunking;

typedef struct {
    struct sl_workload_input *inputs;
    sl_tensor *request; /* one tensor per input, borrowed from `inputs` */
    size_t count;
    sl_held_records held; /* the requests, if files of records give them */
    int64_t records;      /* how many different requests there are */
    int64_t rows, bytes;  /* of a request; its bytes on average */
    double row_rate;      /* of chunks: the rows in a second of real time; 0 if nothing says */
} sl_workload;

/* A file of records, such as lines of text, gives one to each request; any
 * other is sent whole each time. With `chunking`, every input with rows gives one chunk of them
 * instead. Without files, it makes up the required inputs and logs what they are. Close it after a
 * failure too. */
sl_code sl_workload_open(sl_workload *workload, const sl_input_type types[], size_t type_count,
                         const sl_file_choices *choices, const sl_chunking *chunking,
                         sl_status *st);
void sl_workload_close(sl_workload *workload);

/* The inputs of request `number`, which goes round the records; absent where they are left out.
 * Valid until the next call. */
const sl_tensor *sl_workload_request(sl_workload *workload, int64_t number);
