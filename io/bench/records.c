#include "io/bench/records.h"

#include "engine/alloc.h"
#include "engine/log.h"

enum { HAUL_ROWS = 4096, MOST_BYTES = 1 << 30 };

static sl_code hold(sl_held_records *records, sl_inputs *inputs, int64_t rows, sl_status *st) {
    if (!sl_array_reserve(&records->hauls, records->hauls.count + 1)) return sl_no_memory(st);
    sl_haul *haul;
    SL_TRY(sl_inputs_take(inputs, rows, &haul, st));
    records->hauls.items[records->hauls.count++] = haul;
    for (size_t i = 0; i < inputs->count; i++)
        if (sl_input_streams(&inputs->items[i]) && haul->tensors[i].dtype)
            records->bytes += sl_tensor_footprint(&haul->tensors[i]);
    for (int64_t row = 0; row < rows; row++) {
        const char *error = sl_haul_error(haul, haul->first_row + row);
        if (error)
            sl_log_bad_row(++records->bad_rows, error);
        else if (!sl_array_push(&records->rows, (sl_held_row){haul, row}))
            return sl_no_memory(st);
    }
    return SL_OK;
}

static const char *name_of(const sl_inputs *inputs) {
    SL_EACH (source, inputs->sources) {
        if (!source->loaded) return source->name;
    }
    return "";
}

sl_code sl_held_records_read(sl_held_records *records, sl_inputs *inputs, sl_status *st) {
    for (;;) {
        int64_t rows;
        const sl_feed *awaited;
        SL_TRY(sl_inputs_poll(inputs, HAUL_ROWS, &rows, &awaited, st));
        if (awaited) sl_feed_await(awaited);
        if (awaited) continue;
        if (rows == 0) break;
        if (records->bytes >= MOST_BYTES) {
            sl_log(SL_LOG_INFO, "%s: only its first %zu rows are held and sent", name_of(inputs),
                   records->rows.count);
            break;
        }
        SL_TRY(hold(records, inputs, rows, st));
    }
    if (records->rows.count > 0) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s %s", name_of(inputs),
                   records->bad_rows ? "has no good row" : "is empty");
}

void sl_held_records_deinit(sl_held_records *records) {
    SL_EACH (haul, records->hauls) sl_haul_release(*haul);
    sl_free(records->hauls.items);
    sl_free(records->rows.items);
    *records = (sl_held_records){0};
}
