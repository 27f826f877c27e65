#include "io/bench/workload.h"

#include <inttypes.h>
#include <math.h>

#include "engine/alloc.h"
#include "engine/log.h"

enum { MADE_UP_LENGTH = 16 }; /* of an axis, other than the rows, whose size is free */
enum { DEFAULT_CHUNK_NS = 20000000, MOST_CHUNK_ROWS = 1 << 24 };

struct sl_workload_input {
    sl_tensor all;
    bool records; /* a request gets only some rows of it */
};

static const char sentence[] =
    "A made-up sentence of ordinary length stands in for real text here.";

/* Whole numbers are 1, which is valid as an id, a mask, a size and a divisor alike. */
static void fill_numbers(const sl_tensor *tensor) {
    bool floats = sl_dtype_in(tensor->dtype, SL_FLOATS);
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++)
        sl_store_real(tensor->dtype, tensor->data, i, floats ? sin((double)i + 1) : 1);
}

static sl_code make_up(const sl_input_type *input, int64_t rows, sl_tensor *out_tensor,
                       sl_status *st) {
    if (input->type.rank == SL_UNKNOWN_RANK)
        return sl_fail(st, SL_INVALID_INPUT,
                       "input '%s' has no declared shape to make one up from; add --input %s=FILE",
                       input->name, input->name);
    *out_tensor = sl_tensor_shaped(input->type.dtype, input->type.rank, input->type.shape);
    for (int axis = 0; axis < out_tensor->rank; axis++)
        if (out_tensor->shape[axis] < 0) out_tensor->shape[axis] = axis ? MADE_UP_LENGTH : 1;
    if (sl_input_has_rows(input)) out_tensor->shape[0] = rows;
    SL_TRY(sl_tensor_allocate(out_tensor, st));
    if (sl_dtype_in(out_tensor->dtype, SL_TEXTS)) {
        for (int64_t i = 0, count = sl_tensor_count(out_tensor); i < count; i++)
            ((sl_string *)out_tensor->data)[i] = (sl_string){sentence, sizeof sentence - 1};
    } else {
        fill_numbers(out_tensor);
    }
    sl_log(SL_LOG_INFO, "no --input: made up %s %s for '%s'", sl_dtype_name(out_tensor->dtype),
           sl_shape_text(NULL, out_tensor).text, input->name);
    return SL_OK;
}

static sl_code choose_rate(sl_workload *workload, int64_t stated, double given, sl_status *st) {
    if (stated > 0 && given > 0 && given != (double)stated)
        return sl_fail(st, SL_INVALID_INPUT,
                       "--sample-rate is %.9g, but the input has %" PRId64 " rows a second", given,
                       stated);
    workload->row_rate = stated > 0 ? (double)stated : given;
    return SL_OK;
}

static sl_code size_chunks(sl_workload *workload, const sl_input_type types[], int64_t stated_rate,
                           const sl_chunking *chunking, sl_status *st) {
    bool has_rows = false;
    for (size_t i = 0; i < workload->count; i++) {
        has_rows |= sl_input_has_rows(&types[i]);
        if (stated_rate == 0) stated_rate = types[i].sample_rate;
    }
    if (!has_rows)
        return sl_fail(st, SL_INVALID_INPUT,
                       "--streams needs an input with rows, a free first axis, to cut into chunks");
    SL_TRY(choose_rate(workload, stated_rate, chunking->row_rate, st));
    double rate = workload->row_rate, rows = (double)chunking->rows;
    if (chunking->duration_ns > 0 && rate == 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the input states no rate; add --sample-rate, or give --chunk in rows");
    if (chunking->duration_ns > 0)
        rows = round(rate * (double)chunking->duration_ns / 1e9);
    else if (rows == 0)
        rows = fmax(round(rate * DEFAULT_CHUNK_NS / 1e9), 1);
    if (rows < 1 || rows > MOST_CHUNK_ROWS)
        return sl_fail(st, SL_INVALID_INPUT, "--chunk comes to %.9g rows; expected 1 to %d", rows,
                       MOST_CHUNK_ROWS);
    workload->rows = (int64_t)rows;
    return SL_OK;
}

static sl_code adopt_files(sl_workload *workload, const sl_inputs *files, bool chunked,
                           sl_status *st) {
    const char *counted = NULL; /* the file that gave these rows */
    int64_t counted_rows = 0;
    for (size_t i = 0; i < files->count; i++) {
        const sl_input *file = &files->items[i];
        if (!file->whole.dtype) continue;
        bool cut = chunked && sl_input_has_rows(&file->wanted);
        workload->inputs[i] = (struct sl_workload_input){sl_tensor_share(&file->whole), cut};
        if (!cut) continue;
        const char *name = file->source->name;
        int64_t rows = file->whole.shape[0];
        if (rows == 0) return sl_fail(st, SL_INVALID_INPUT, "%s is empty", name);
        if (rows < workload->rows)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s has %" PRId64 " rows, fewer than one --chunk of %" PRId64, name,
                           rows, workload->rows);
        if (counted && rows != counted_rows)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s has %" PRId64 " rows, but %s has %" PRId64
                           "; inputs need the same number of rows",
                           counted, counted_rows, name, rows);
        counted = name;
        counted_rows = rows;
        workload->records = rows / workload->rows;
    }
    return SL_OK;
}

static sl_code hold_files(sl_workload *workload, sl_inputs *files, const sl_input_type types[],
                          const sl_chunking *chunking, sl_status *st) {
    SL_EACH (source, files->sources) {
        if (!source->loaded && (chunking || !source->reader->records))
            SL_TRY(sl_inputs_load(files, source, st));
    }
    if (chunking) SL_TRY(size_chunks(workload, types, sl_inputs_rate(files), chunking, st));
    SL_TRY(adopt_files(workload, files, chunking != NULL, st));
    if (!sl_inputs_stream(files)) return SL_OK;
    SL_TRY(sl_held_records_read(&workload->held, files, st));
    workload->records = (int64_t)workload->held.rows.count;
    workload->bytes = workload->held.bytes / files->taken;
    return SL_OK;
}

static sl_code read_files(sl_workload *workload, const sl_input_type types[],
                          const sl_file_choices *choices, const sl_chunking *chunking,
                          sl_status *st) {
    sl_inputs files;
    sl_code code = sl_inputs_open(&files, types, workload->count, choices, st);
    if (code == SL_OK) code = hold_files(workload, &files, types, chunking, st);
    sl_inputs_close(&files);
    return code;
}

static sl_code make_up_all(sl_workload *workload, const sl_input_type types[],
                           const sl_chunking *chunking, sl_status *st) {
    if (chunking) SL_TRY(size_chunks(workload, types, 0, chunking, st));
    for (size_t i = 0; i < workload->count; i++)
        if (!types[i].optional)
            SL_TRY(make_up(&types[i], workload->rows, &workload->inputs[i].all, st));
    return SL_OK;
}

sl_code sl_workload_open(sl_workload *workload, const sl_input_type types[], size_t type_count,
                         const sl_file_choices *choices, const sl_chunking *chunking,
                         sl_status *st) {
    *workload = (sl_workload){.inputs = sl_calloc(type_count + 1, sizeof *workload->inputs),
                              .request = sl_calloc(type_count + 1, sizeof(sl_tensor)),
                              .records = 1,
                              .rows = 1};
    if (!workload->inputs || !workload->request) return sl_no_memory(st);
    workload->count = type_count;
    SL_TRY(choices->files.count > 0 ? read_files(workload, types, choices, chunking, st)
                                    : make_up_all(workload, types, chunking, st));
    int64_t record_rows = workload->rows;
    for (size_t i = 0; i < type_count; i++) {
        struct sl_workload_input *input = &workload->inputs[i];
        if (!input->all.dtype) continue;
        workload->request[i] = input->all;
        if (input->records) workload->request[i].shape[0] = record_rows;
        if (sl_input_has_rows(&types[i])) workload->rows = workload->request[i].shape[0];
        workload->bytes +=
            sl_tensor_footprint(&input->all) / (input->records ? workload->records : 1);
    }
    return SL_OK;
}

void sl_workload_close(sl_workload *workload) {
    for (size_t i = 0; i < workload->count; i++) sl_tensor_release(&workload->inputs[i].all);
    sl_held_records_deinit(&workload->held);
    sl_free(workload->inputs);
    sl_free(workload->request);
    *workload = (sl_workload){0};
}

static void show_record(sl_workload *workload, const sl_held_row *record) {
    for (size_t i = 0; i < workload->count; i++) {
        if (workload->inputs[i].all.dtype) continue;
        sl_tensor *row = &workload->request[i];
        *row = record->haul->tensors[i];
        if (!row->dtype) continue;
        row->data =
            (char *)row->data + record->row * row->strides[0] * (int64_t)sl_dtype_size(row->dtype);
        row->shape[0] = 1;
    }
}

const sl_tensor *sl_workload_request(sl_workload *workload, int64_t number) {
    if (workload->held.rows.count > 0)
        show_record(workload, &workload->held.rows.items[number % workload->records]);
    for (size_t i = 0; i < workload->count; i++) {
        const sl_tensor *all = &workload->inputs[i].all;
        if (!workload->inputs[i].records) continue;
        int64_t row_bytes = all->strides[0] * (int64_t)sl_dtype_size(all->dtype);
        int64_t first_row = number % workload->records * workload->request[i].shape[0];
        workload->request[i].data = (char *)all->data + first_row * row_bytes;
    }
    return workload->request;
}
