/* The reading half of a source. It knows no loop, and reading may wait. */
#pragma once

#include "engine/endpoint.h"
#include "io/files/inputs.h"

/* It must not move once it has been initialised. */
typedef struct sl_intake {
    const sl_endpoint *declared;
    sl_inputs inputs;
    bool paced; /* a row is given no sooner than it would have been recorded */
    int stop_fd;

    const char *unnamed; /* the file that no input was named for, or NULL */
    sl_haul *haul;       /* read and not yet taken, or NULL */
    bool begun, ended;
    int64_t began_ns;
} sl_intake;

/* Decides which input reads what, and opens nothing. Borrows the endpoint and the types' names.
 * Deinit is due after a failure too, and accepts a zeroed one. */
sl_code sl_intake_init(sl_intake *intake, const sl_endpoint *declared, const sl_input_type types[],
                       size_t type_count, sl_status *st);
void sl_intake_deinit(sl_intake *intake);
/* For a kind. Without a name it is the source's `input`, or else the only one that is required,
 * or all that a file with columns can feed. Without a reader, the file's name and contents choose
 * one. */
sl_code sl_intake_bind(sl_intake *intake, const char *input, const char *path,
                       const sl_reader *reader, sl_status *st);

/* Does not wait. Once `stop_fd` is readable, the intake ends with what it has taken from pipes. */
sl_code sl_intake_open(sl_intake *intake, int stop_fd, sl_status *st);
/* Waits for rows, and sets `haul` to at most `wanted` of them; or sets `ended`. */
sl_code sl_intake_read(sl_intake *intake, int64_t wanted, sl_status *st);
