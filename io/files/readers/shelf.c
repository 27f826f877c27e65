#include "io/files/readers/shelf.h"

#include <string.h>
#include <strings.h>

#include "engine/alloc.h"
#include "io/files/source.h"

enum { SHELF_BYTES = 1 << 20, QUOTED_BYTES = 48 };

static const sl_dim unknown = -1;

static bool holds_texts(const sl_pick *pick) { return sl_dtype_in(pick->type.dtype, SL_TEXTS); }

/* Elements in a row. */
static size_t width_of(const sl_pick *pick) {
    return (size_t)sl_dim_product(NULL, pick->type.shape + 1, pick->type.rank - 1);
}

static sl_tensor narrowest_type(const sl_input_type *wanted) {
    sl_tensor type = sl_tensor_shaped(wanted->type.dtype, 1, &unknown);
    for (; type.rank < wanted->type.rank; type.rank++)
        type.shape[type.rank] = SL_MAX(wanted->type.shape[type.rank], 0);
    return type;
}

void sl_shelf_open(sl_source *source, sl_dtype places) {
    SL_EACH (pick, source->picks) {
        pick->type =
            pick->wanted ? narrowest_type(pick->wanted) : sl_tensor_shaped(SL_STRING, 1, &unknown);
    }
    source->places.type = sl_tensor_shaped(places, 1, &unknown);
}

bool sl_pick_shape(const sl_pick *pick, int64_t count, sl_tensor *out_type) {
    const sl_tensor *wanted = &pick->wanted->type;
    *out_type = narrowest_type(pick->wanted);
    if (wanted->rank == SL_UNKNOWN_RANK) {
        if (count != 1) out_type->shape[out_type->rank++] = count;
        return true;
    }
    int64_t fixed = 1;
    int free_axis = 0;
    for (int axis = 1; axis < wanted->rank; axis++) {
        if (wanted->shape[axis] < 0 && free_axis) return false;
        if (wanted->shape[axis] < 0)
            free_axis = axis;
        else
            fixed = sl_dim_mul(NULL, fixed, wanted->shape[axis]);
    }
    if (!free_axis || fixed == 0) return count == fixed;
    out_type->shape[free_axis] = count / fixed;
    return count % fixed == 0;
}

bool sl_shelf_has_room(sl_source *source, int64_t wanted) {
    size_t bytes = 0;
    SL_EACH (pick, source->picks) bytes += pick->data.bytes.count + pick->ends.count;
    source->full |= bytes >= SHELF_BYTES && wanted < INT64_MAX;
    return !source->full && source->ready < wanted;
}

void sl_pick_end_text(sl_pick *pick) {
    pick->data.failed |= !sl_array_push(&pick->ends, pick->data.bytes.count);
}

void sl_pick_text(sl_pick *pick, sl_string text) {
    sl_page_add(&pick->data, text.data, text.size);
    sl_pick_end_text(pick);
}

void *sl_pick_number(sl_pick *pick) {
    size_t size = sl_dtype_size(pick->type.dtype);
    void *room = sl_page_room(&pick->data, size);
    if (!room) return NULL;
    pick->data.bytes.count += size;
    return memset(room, 0, size);
}

void sl_pick_keep(sl_pick *pick, sl_kept_kind kind, sl_string text) {
    sl_page_add(&pick->data, &(char){(char)kind}, 1);
    sl_page_utf8(&pick->data, text);
    sl_pick_end_text(pick);
}

static void fill_up(sl_pick *pick, int64_t rows) {
    size_t count = (size_t)sl_dim_mul(NULL, rows, (int64_t)width_of(pick));
    if (holds_texts(pick)) {
        while (pick->ends.count < count && !pick->data.failed) sl_pick_end_text(pick);
        return;
    }
    size_t bytes =
        (size_t)sl_dim_mul(NULL, (int64_t)count, (int64_t)sl_dtype_size(pick->type.dtype));
    char *room = sl_page_room(&pick->data, bytes - pick->data.bytes.count);
    if (!room) return;
    memset(room, 0, bytes - pick->data.bytes.count);
    pick->data.bytes.count = bytes;
}

sl_code sl_shelve(sl_source *source, int64_t line, const sl_status *why, sl_status *st) {
    if (!holds_texts(&source->places))
        sl_page_add(&source->places.data, (const char *)&line, sizeof line);
    bool failed = source->places.data.failed || why->code == SL_NO_MEMORY;
    SL_EACH (pick, source->picks) {
        if (pick->type.dtype) fill_up(pick, source->ready + 1);
        failed |= pick->data.failed;
    }
    char *error = why->code == SL_OK ? NULL : sl_strdup(why->text);
    if (failed || (why->code != SL_OK && !error) || !sl_array_push(&source->errors, error)) {
        sl_free(error);
        return sl_no_memory(st);
    }
    source->ready++;
    return SL_OK;
}

static void drop_front(void *items, size_t *count, size_t dropped, size_t item_bytes) {
    *count -= dropped;
    if (*count > 0) memmove(items, (char *)items + dropped * item_bytes, *count * item_bytes);
}

static sl_code take_pick(sl_pick *pick, sl_haul *haul, sl_status *st) {
    if (!pick->type.dtype) return SL_OK;
    sl_tensor rows = pick->type;
    rows.shape[0] = haul->rows;
    size_t texts = holds_texts(pick) ? (size_t)sl_tensor_count(&rows) : 0;
    size_t bytes = texts ? pick->ends.items[texts - 1] : (size_t)sl_tensor_bytes(&rows);
    char *room;
    SL_TRY(sl_tensor_allocate_texts(&rows, texts ? bytes : 0, &room, st));
    if (bytes > 0) memcpy(texts ? room : rows.data, pick->data.bytes.items, bytes);
    for (size_t i = 0, start = 0; i < texts; start = pick->ends.items[i++])
        ((sl_string *)rows.data)[i] = (sl_string){room + start, pick->ends.items[i] - start};
    haul->tensors[pick->slot] = rows;
    drop_front(pick->data.bytes.items, &pick->data.bytes.count, bytes, 1);
    drop_front(pick->ends.items, &pick->ends.count, texts, sizeof(size_t));
    SL_EACH (end, pick->ends) *end -= bytes;
    return SL_OK;
}

sl_code sl_shelf_take(sl_source *source, sl_haul *haul, sl_status *st) {
    SL_EACH (pick, source->picks) SL_TRY(take_pick(pick, haul, st));
    SL_TRY(take_pick(&source->places, haul, st));
    for (int64_t i = 0; i < haul->rows; i++) {
        char **error = &source->errors.items[i];
        if (!*error) continue;
        sl_status_set(st, SL_INVALID_INPUT, "%s", *error);
        sl_free(*error);
        *error = NULL;
        SL_TRY(sl_source_spoil(source, haul, haul->first_row + i, st));
    }
    drop_front(source->errors.items, &source->errors.count, (size_t)haul->rows, sizeof(char *));
    source->ready -= haul->rows;
    source->full &= source->ready > 0;
    return SL_OK;
}

sl_code sl_find_fixed_columns(sl_source *source, const char *const names[], sl_status *st) {
    SL_EACH (pick, source->picks) {
        if (pick->columns.count == 0) continue;
        const char *asked = pick->columns.items[0];
        sl_text known = {""};
        size_t cell = 0;
        for (; names[cell] && strcasecmp(names[cell], asked) != 0; cell++)
            sl_text_append(&known, "%s%s", cell ? ", " : "", names[cell]);
        if (!names[cell])
            return sl_fail(st, SL_INVALID_INPUT, "%s has no column '%s'; its columns are: %s",
                           source->name, asked, known.text);
        if (pick->columns.count > 1)
            return sl_fail(st, SL_INVALID_INPUT, "input '%s' can take only one column of %s",
                           pick->name, source->name);
        if (!sl_array_push(&pick->cells, cell)) return sl_no_memory(st);
    }
    return SL_OK;
}

sl_text sl_excerpt(sl_string text) {
    size_t size = SL_MIN(text.size, QUOTED_BYTES);
    while (size > 0 && size < text.size && (text.data[size] & 0xc0) == 0x80) size--;
    sl_text out = {""};
    sl_text_append(&out, "'%.*s%s'", (int)size, text.data, size < text.size ? "..." : "");
    return out;
}
