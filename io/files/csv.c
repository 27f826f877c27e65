/* CSV: a header, and one line per row with a column per element. A last column for errors is
 * there only if some row is bad, so the first such row adds it to the lines before. */
#include <csv.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "formats/data/csv_widen.h"
#include "formats/data/number_read.h"
#include "io/files/records.h"

enum { BLOCK_BYTES = 64 << 10 };

/* Spreadsheets run a cell that starts like a formula even if it is quoted; an apostrophe stops
 * them. */
static void put_cell_text(sl_page *page, sl_string text, bool guarded) {
    char *room = sl_page_room(page, 2 * text.size + 3);
    if (!room) return;
    bool formula =
        guarded && text.size > 0 && text.data[0] != 0 && strchr("=+-@\t\r", text.data[0]);
    page->bytes.count += formula + csv_write(room + formula, 2 * text.size + 2,
                                             text.size ? text.data : "", text.size);
    if (formula) room[0] = '"', room[1] = '\'';
}

static void put_text(sl_page *page, const sl_page *plain) {
    page->failed |= plain->failed;
    put_cell_text(page, (sl_string){plain->bytes.items, plain->bytes.count}, true);
}

static void put_word(sl_page *page, const char *word) {
    put_cell_text(page, (sl_string){word, strlen(word)}, true);
}

/* Each is followed by a comma. An id such as -7 or +4930123 is no formula, and stays as it is. */
static void put_kept(sl_page *page, const sl_output *output, const sl_haul *haul, int64_t row) {
    for (size_t i = 0; i < output->kept.count; i++) {
        sl_kept kept = sl_haul_kept(haul, i, row);
        bool number = kept.text.size > 1 && (*kept.text.data == '-' || *kept.text.data == '+') &&
                      sl_number_read(kept.text, &(char){0}, SL_F64, &(double){0}) != SL_NUMBER_NONE;
        if (kept.kind != SL_KEPT_NOTHING) put_cell_text(page, kept.text, !number);
        sl_page_word(page, ",");
    }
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

static void put_cells(sl_page *page, const sl_record *record, cell_writer *put_cell) {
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
}

static void put_record(sl_page *page, const sl_record *record) {
    put_cells(page, record, put_element);
    sl_page_word(page, "\n");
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
    bool marks;          /* lines have the column for errors */
    int64_t rows;        /* written, bad ones included */
    int64_t cells;       /* of the outputs, in a line */
    size_t header_bytes; /* without its line break */
    FILE *early;         /* bad rows that came before that: for each, two texts after their sizes */
    sl_tensor shapes[];  /* as the graph's outputs, without data */
} table;

static table *table_of(sl_output *output) {
    if (output->state) return output->state;
    size_t count = 0;
    SL_EACH (column, output->columns) count = SL_MAX(count, column->index + 1);
    table *t = output->state = sl_calloc(1, sizeof(table) + count * sizeof(sl_tensor));
    if (!t) return NULL;
    SL_EACH (column, output->columns) t->shapes[column->index] = column->type;
    return t;
}

static void put_error_title(sl_page *page, const sl_output *output) {
    sl_page_word(page, ",");
    put_word(page, output->error_name);
}

/* `line` is the kept cells, and from `split` on the error's. */
static sl_code put_error_line(sl_output *output, sl_string line, size_t split, sl_status *st) {
    const table *t = output->state;
    sl_page_add(&output->pending, line.data, split);
    for (int64_t i = 0; i < SL_MAX(t->cells, 1); i++) sl_page_word(&output->pending, ",");
    sl_page_add(&output->pending, line.data + split, line.size - split);
    return output->pending.bytes.count < BLOCK_BYTES ? SL_OK : sl_output_flush(output, st);
}

static sl_code cannot_hold(sl_status *st) {
    return sl_fail(st, SL_IO, "cannot keep the first bad rows in a temporary file: %s",
                   strerror(errno));
}

static sl_code replay_early(sl_output *output, sl_status *st) {
    const table *t = output->state;
    sl_page line = {0};
    sl_code code = fseek(t->early, 0, SEEK_SET) == 0 ? SL_OK : cannot_hold(st);
    for (int64_t i = 0; i < t->rows && code == SL_OK; i++) {
        size_t sizes[2];
        char *room = fread(sizes, sizeof sizes, 1, t->early) ? sl_page_room(&line, sizes[1]) : NULL;
        code = room && fread(room, sizes[1], 1, t->early)
                   ? put_error_line(output, (sl_string){room, sizes[1]}, sizes[0], st)
                   : cannot_hold(st);
    }
    sl_free(line.bytes.items);
    return code;
}

static sl_code write_header(sl_output *output, sl_status *st) {
    table *t = output->state;
    sl_page *page = &output->pending;
    if (t->decided) return SL_OK;
    t->decided = true;
    SL_EACH (column, output->columns) {
        sl_tensor row = sl_field_of(column, t->shapes, 0).tensor;
        t->cells += sl_tensor_count(&row);
    }
    if (output->continues) return SL_OK;
    SL_EACH (name, output->kept) {
        put_word(page, *name);
        sl_page_word(page, ",");
    }
    put_cells(page, &(sl_record){&output->columns, t->shapes}, put_title);
    t->header_bytes = page->bytes.count;
    t->marks = t->early != NULL;
    if (t->marks) put_error_title(page, output);
    sl_page_word(page, "\n");
    return t->early ? replay_early(output, st) : SL_OK;
}

static sl_code check_shapes(const sl_output *output, const sl_results *results, sl_status *st) {
    const table *t = output->state;
    SL_EACH (column, output->columns) {
        sl_tensor first = sl_field_of(column, t->shapes, 0).tensor;
        sl_tensor row = sl_field_of(column, results->tensors, 0).tensor;
        if (!sl_tensor_same_shape(&row, &first))
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s: output '%s' has shape %s at first but %s in row %" PRId64
                           ", and CSV has fixed columns; write .jsonl or a folder instead",
                           output->path, column->name, sl_shape_text(NULL, &first).text,
                           sl_shape_text(NULL, &row).text, t->rows);
    }
    return SL_OK;
}

static void amend(sl_output *output, sl_string line, const sl_haul *haul, int64_t row) {
    put_kept(&output->pending, output, haul, row);
    sl_page_add(&output->pending, line.data, line.size - 1);
    sl_page_word(&output->pending, ((const table *)output->state)->marks ? ",\n" : "\n");
}

static sl_code write_rows(sl_output *output, const sl_results *results, sl_status *st) {
    table *t = table_of(output);
    if (!t) return sl_no_memory(st);
    SL_EACH (column, output->columns) {
        const sl_tensor *given = &results->tensors[column->index];
        if (!t->decided)
            t->shapes[column->index] = sl_tensor_shaped(given->dtype, given->rank, given->shape);
    }
    int64_t rows = sl_columns_rows(&output->columns, results->tensors, 0);
    if (rows == 0) return SL_OK;
    SL_TRY(write_header(output, st));
    SL_TRY(check_shapes(output, results, st));
    t->rows += rows;
    bool amends = t->marks || output->kept.count > 0;
    return sl_records_write(output, results, put_record, amends ? amend : NULL, st);
}

static sl_code add_error_column(sl_output *output, sl_status *st) {
    table *t = output->state;
    sl_page title = {0};
    put_error_title(&title, output);
    t->marks = true;
    sl_code code = title.failed ? sl_no_memory(st) : sl_output_flush(output, st);
    if (code == SL_OK)
        code = sl_csv_widen(output->drafts->fd, output->drafts->name, t->header_bytes,
                            (sl_string){title.bytes.items, title.bytes.count}, t->rows, st);
    sl_free(title.bytes.items);
    return code;
}

/* What went into a pipe cannot be changed, so there the error is a cell past the header's. */
static sl_code write_error_line(sl_output *output, sl_string line, size_t split, sl_status *st) {
    table *t = output->state;
    if (t->decided && !t->marks && output->drafts->temporary) SL_TRY(add_error_column(output, st));
    t->rows++;
    if (t->decided) return put_error_line(output, line, split, st);
    if (!t->early) t->early = tmpfile();
    bool held = t->early && fwrite((size_t[]){split, line.size}, 2 * sizeof split, 1, t->early) &&
                fwrite(line.data, line.size, 1, t->early);
    return held ? SL_OK : cannot_hold(st);
}

static sl_code write_error(sl_output *output, const sl_results *results, const char *error,
                           sl_status *st) {
    sl_page line = {.failed = !table_of(output)};
    put_kept(&line, output, results->haul, results->first_row);
    size_t split = line.bytes.count;
    put_word(&line, error);
    sl_page_word(&line, "\n");
    sl_code code =
        line.failed
            ? sl_no_memory(st)
            : write_error_line(output, (sl_string){line.bytes.items, line.bytes.count}, split, st);
    sl_free(line.bytes.items);
    return code;
}

static void close_table(sl_output *output) {
    const table *t = output->state;
    if (t->early) fclose(t->early);
}

const sl_writer sl_writer_csv = {.extension = ".csv",
                                 .check = check_kinds,
                                 .encode = encode,
                                 .write = write_rows,
                                 .write_error = write_error,
                                 .finish = write_header,
                                 .close = close_table};
