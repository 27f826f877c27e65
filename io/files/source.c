#include "io/files/source.h"

#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/files/convert.h"

enum { BUFFER_BYTES = 1 << 20, SHOWN_NAME_BYTES = 150 };

sl_text sl_type_text(const sl_tensor *type) {
    sl_text out = {""};
    sl_text_append(&out, "%s [", sl_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        sl_text_append(&out, "%s%s", axis ? ", " : "",
                       type->shape[axis] < 0 ? "any" : sl_dim_text(NULL, type->shape[axis]).text);
    sl_text_append(&out, "%s]", type->rank == SL_UNKNOWN_RANK ? "..." : "");
    return out;
}

sl_code sl_source_check_type(const sl_source *source, const sl_input_type *wanted,
                             const sl_tensor *held, sl_status *st) {
    const sl_tensor *type = &wanted->type;
    bool fits = sl_dtype_in(held->dtype, SL_TEXTS) == sl_dtype_in(type->dtype, SL_TEXTS) &&
                (type->rank == SL_UNKNOWN_RANK || type->rank == held->rank);
    for (int axis = 0; fits && axis < type->rank; axis++)
        fits = type->shape[axis] < 0 || held->shape[axis] < 0 ||
               type->shape[axis] == held->shape[axis];
    if (fits && wanted->pcm && !sl_dtype_in(held->dtype, SL_FLOATS | SL_TYPE(SL_I16)))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s holds %s, but input '%s' takes samples as floats or int16", source->name,
                       sl_dtype_name(held->dtype), wanted->name);
    if (fits) return SL_OK;
    bool fixed_rows =
        type->rank > 0 && type->rank == held->rank && type->shape[0] == 1 && held->shape[0] != 1;
    return sl_fail(st, SL_INVALID_INPUT, "%s holds %s, but input '%s' is %s%s", source->name,
                   sl_type_text(held).text, wanted->name, sl_type_text(type).text,
                   fixed_rows ? "; to take several rows, it needs a free first axis" : "");
}

sl_code sl_source_open(sl_source *source, sl_status *st) {
    const char *path = source->paths.items[0];
    if (source->reader == &sl_reader_pictures && strcmp(path, "-") != 0) return SL_OK;
    return sl_feed_open(&source->feed, path, st);
}

sl_code sl_source_read_header(sl_source *source, sl_status *st) {
    if (!source->reader) SL_TRY(sl_source_choose_reader(source, st));
    source->state = sl_calloc(1, source->reader->state_bytes);
    if (!source->state) return sl_no_memory(st);
    SL_TRY(source->reader->open(source, st));
    SL_EACH (pick, source->picks) {
        if (!pick->wanted || !pick->type.dtype) continue;
        sl_tensor held = pick->type;
        /* A file of records that holds a single one can stand for a value without axes. */
        if (pick->wanted->type.rank == 0 && source->reader->records) held.rank = 0;
        SL_TRY(sl_source_check_type(source, pick->wanted, &held, st));
    }
    return SL_OK;
}

static void free_pick(sl_pick *pick) {
    sl_free(pick->cells.items);
    sl_free(pick->data.bytes.items);
    sl_free(pick->ends.items);
}

void sl_source_close(sl_source *source) {
    if (source->state && source->reader->close) source->reader->close(source);
    sl_free(source->state);
    sl_feed_close(&source->feed);
    SL_EACH (pick, source->picks) free_pick(pick);
    free_pick(&source->places);
    sl_free(source->picks.items);
    SL_EACH (error, source->errors) sl_free(*error);
    sl_free(source->errors.items);
    *source = (sl_source){0};
}

sl_code sl_source_poll(sl_source *source, int64_t wanted, bool *out_starved, sl_status *st) {
    *out_starved = false;
    for (;;) {
        /* The rows of an array that breaks off come first, and the next scan fails again. */
        sl_status fault;
        if (source->reader->scan(source, wanted, &fault) != SL_OK) {
            if (source->ready > 0 && !source->reader->records) return SL_OK;
            *st = fault;
            return fault.code;
        }
        bool enough = source->complete || source->full || source->ready >= wanted ||
                      (source->ready > 0 && sl_feed_size(&source->feed) >= BUFFER_BYTES);
        if (enough) return SL_OK;
        if (!sl_feed_readable(&source->feed)) {
            *out_starved = source->ready == 0;
            return SL_OK;
        }
        SL_TRY(sl_feed_more(&source->feed, st));
    }
}

sl_code sl_source_read_all(sl_source *source, sl_status *st) {
    for (;;) {
        SL_TRY(source->reader->scan(source, INT64_MAX, st));
        if (source->complete) return SL_OK;
        if (source->full)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s is needed as one array, but the row after the first %" PRId64
                           " has another shape",
                           source->name, source->ready);
        SL_TRY(sl_feed_more(&source->feed, st));
    }
}

sl_code sl_source_blame(const sl_source *source, const sl_haul *haul, int64_t row, sl_status *st) {
    const sl_tensor *places = &haul->tensors[source->places.slot];
    int64_t at = row - haul->first_row;
    bool named = places->dtype == SL_STRING;
    sl_string name = named ? ((const sl_string *)places->data)[at]
                           : (sl_string){source->name, strlen(source->name)};
    /* Of a long path, the end says most. */
    int shown = (int)SL_MIN(name.size, SHOWN_NAME_BYTES);
    const char *cut = name.size > SHOWN_NAME_BYTES ? "..." : "", *end = name.data + name.size;
    if (named) return sl_context(st, "%s%.*s", cut, shown, end - shown);
    return sl_context(st, "%s%s, %s %" PRId64, cut, end - shown, source->reader->unit,
                      places->dtype ? sl_tensor_integer(places, at) : row);
}

sl_code sl_source_spoil(const sl_source *source, sl_haul *haul, int64_t row, sl_status *st) {
    sl_source_blame(source, haul, row, st);
    return sl_haul_spoil(haul, row, st);
}

typedef struct {
    const sl_source *source;
    const sl_pick *pick;
    sl_haul *haul;
} conversion;

static sl_code spoil_element(void *context, int64_t index, sl_status *st) {
    const conversion *c = context;
    int64_t width = sl_tensor_count(&c->haul->tensors[c->pick->slot]) / c->haul->rows;
    int64_t row = c->haul->first_row + index / width;
    if (sl_haul_error(c->haul, row)) return SL_OK;
    sl_context(st, "input '%s'", c->pick->name);
    return sl_source_spoil(c->source, c->haul, row, st);
}

sl_code sl_source_take(sl_source *source, sl_haul *haul, sl_status *st) {
    SL_TRY(source->reader->take(source, haul, st));
    haul->shapes_vary |= source->reader->shapes_vary;
    SL_EACH (pick, source->picks) {
        sl_tensor *rows = &haul->tensors[pick->slot];
        if (!pick->wanted || !rows->dtype) continue;
        if (pick->wanted->pcm && rows->dtype == SL_I16) continue; /* the request scales it */
        SL_TRY(sl_convert_exactly(rows, pick->wanted->type.dtype, spoil_element,
                                  &(conversion){source, pick, haul}, st));
    }
    return SL_OK;
}
