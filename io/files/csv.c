/* CSV: a header, and one line per row with a column per element. */
#include <csv.h>
#include <inttypes.h>
#include <string.h>

#include "engine/alloc.h"
#include "io/files/records.h"

/* Spreadsheets run a cell that starts like a formula even if it is quoted; an apostrophe stops
 * them. */
static void put_text(sl_page *page, const sl_page *plain) {
    const char *text = plain->bytes.items;
    size_t size = plain->bytes.count;
    page->failed |= plain->failed;
    char *room = sl_page_room(page, 2 * size + 3);
    if (!room) return;
    bool formula = size > 0 && text[0] != 0 && strchr("=+-@\t\r", text[0]);
    page->bytes.count += formula + csv_write(room + formula, 2 * size + 2, size ? text : "", size);
    if (formula) room[0] = '"', room[1] = '\'';
}

/* Writes the cell of the element at `place`, which is element `index` of the data. */
typedef void cell_writer(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                         const int64_t place[]);

static void put_element(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                        const int64_t place[]) {
    (void)name, (void)place;
    if (!sl_dtype_in(tensor->dtype, SL_TEXTS)) {
        sl_page_number(page, tensor->dtype, tensor->data, index);
        return;
    }
    sl_string text = ((const sl_string *)tensor->data)[index];
    sl_page plain = {0};
    if (tensor->dtype == SL_BYTES)
        sl_page_base64(&plain, text);
    else
        sl_page_add(&plain, text.data, text.size);
    put_text(page, &plain);
    sl_free(plain.bytes.items);
}

static void put_title(sl_page *page, const char *name, const sl_tensor *tensor, int64_t index,
                      const int64_t place[]) {
    (void)index;
    sl_page plain = {0};
    sl_page_word(&plain, name);
    for (int axis = 0; axis < tensor->rank; axis++) {
        sl_page_word(&plain, "[");
        sl_page_number(&plain, SL_I64, place, axis);
        sl_page_word(&plain, "]");
    }
    put_text(page, &plain);
    sl_free(plain.bytes.items);
}

static void put_line(sl_page *page, const sl_record *record, cell_writer *put_cell) {
    bool first = true;
    SL_EACH (column, *record->columns) {
        sl_field field = sl_field_of(column, record->outputs, record->row);
        const sl_tensor *tensor = &field.tensor;
        int64_t place[SL_MAX_RANK] = {0}, index = field.start;
        for (int64_t left = sl_tensor_count(tensor); left > 0; left--) {
            if (!first) sl_page_word(page, ",");
            first = false;
            put_cell(page, column->name, tensor, index, place);
            for (int axis = tensor->rank - 1; axis >= 0; axis--) {
                index += tensor->strides[axis];
                if (++place[axis] < tensor->shape[axis]) break;
                index -= place[axis] * tensor->strides[axis];
                place[axis] = 0;
            }
        }
    }
    sl_page_word(page, "\n");
}

static void put_record(sl_page *page, const sl_record *record) {
    put_line(page, record, put_element);
}

static sl_code encode(sl_request *request, sl_status *st) {
    return sl_records_encode(request, put_record, st);
}

static sl_code check_kinds(const sl_output *output, sl_status *st) {
    const sl_column *first = NULL;
    SL_EACH (column, output->columns) {
        if (column->kind == 0 && !first) first = column;
        if (column->kind == 1 && first)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s: outputs '%s' and '%s' have different rows, so they cannot share "
                           "the lines of a CSV file; write .jsonl instead",
                           output->path, first->name, column->name);
    }
    return SL_OK;
}

/* The output's state. The first results that have a row decide the columns. */
typedef struct {
    bool decided;
    int64_t rows;       /* written */
    sl_tensor shapes[]; /* as the graph's outputs, without data */
} table;

static sl_code note_shapes(sl_output *output, const sl_results *results, sl_status *st) {
    size_t count = 0;
    SL_EACH (column, output->columns) count = SL_MAX(count, column->index + 1);
    if (!output->state) output->state = sl_calloc(1, sizeof(table) + count * sizeof(sl_tensor));
    table *t = output->state;
    if (!t) return sl_no_memory(st);
    SL_EACH (column, output->columns) {
        const sl_tensor *given = &results->tensors[column->index];
        t->shapes[column->index] = sl_tensor_shaped(given->dtype, given->rank, given->shape);
    }
    return SL_OK;
}

static sl_code write_header(sl_output *output, sl_status *st) {
    table *t = output->state;
    if (t->decided) return SL_OK;
    t->decided = true;
    sl_page page = {0};
    if (!output->continues) put_line(&page, &(sl_record){&output->columns, t->shapes}, put_title);
    return sl_page_write(&page, output, st);
}

static sl_code check_shapes(const sl_output *output, const sl_results *results, sl_status *st) {
    const table *t = output->state;
    SL_EACH (column, output->columns) {
        sl_tensor first = sl_field_of(column, t->shapes, 0).tensor;
        sl_tensor row = sl_field_of(column, results->tensors, 0).tensor;
        if (!sl_tensor_same_shape(&row, &first))
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s: output '%s' has shape %s in row 0 but %s in row %" PRId64
                           ", and CSV has fixed columns; write .jsonl or a folder instead",
                           output->path, column->name, sl_shape_text(NULL, &first).text,
                           sl_shape_text(NULL, &row).text, t->rows);
    }
    return SL_OK;
}

static sl_code write_rows(sl_output *output, const sl_results *results, sl_status *st) {
    if (!output->state || !((table *)output->state)->decided)
        SL_TRY(note_shapes(output, results, st));
    int64_t rows = sl_columns_rows(&output->columns, results->tensors, 0);
    if (rows == 0) return SL_OK;
    SL_TRY(write_header(output, st));
    SL_TRY(check_shapes(output, results, st));
    ((table *)output->state)->rows += rows;
    return sl_records_write(output, results, put_record, st);
}

const sl_writer sl_writer_csv = {.extension = ".csv",
                                 .check = check_kinds,
                                 .encode = encode,
                                 .write = write_rows,
                                 .finish = write_header};
