/* A NumPy array as an input's rows. */
#include "formats/data/npy.h"
#include "io/files/source.h"

typedef struct {
    sl_npy_reader npy;
    sl_haul *haul; /* being filled */
} array;

static sl_code excuse(void *context, int64_t row, sl_status *st) {
    const sl_source *source = context;
    return sl_source_spoil(source, ((array *)source->state)->haul, row, st);
}

static sl_code open_npy(sl_source *source, sl_status *st) {
    sl_npy_reader *npy = &((array *)source->state)->npy;
    SL_TRY(sl_npy_open(npy, &source->feed, st));
    npy->excuse = excuse;
    npy->context = source;
    source->picks.items->type = npy->type;
    source->expected_rows = npy->rows;
    return SL_OK;
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    (void)wanted;
    const sl_npy_reader *npy = &((array *)source->state)->npy;
    source->ready = sl_npy_ready(npy);
    source->complete = npy->taken + source->ready == npy->rows &&
                       (source->feed.file_bytes >= 0 || source->feed.ended);
    return sl_npy_check_length(npy, st);
}

static sl_code take(sl_source *source, sl_haul *haul, sl_status *st) {
    array *a = source->state;
    a->haul = haul;
    return sl_npy_take(&a->npy, haul->rows, &haul->tensors[source->picks.items->slot], st);
}

const sl_reader sl_reader_npy = {
    .unit = "row", .state_bytes = sizeof(array), .open = open_npy, .scan = scan, .take = take};
