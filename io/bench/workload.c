#include "io/bench/workload.h"

#include <inttypes.h>
#include <math.h>

#include "engine/alloc.h"
#include "engine/log.h"

enum { MADE_UP_LENGTH = 16 }; /* of an axis, other than the rows, whose size is free */

struct sl_workload_input {
    sl_tensor all;
    bool records; /* a request gets one row of it */
};

static const char sentence[] =
    "A made-up sentence of ordinary length stands in for real text here.";

/* Whole numbers are 1, which is valid as an id, a mask, a size and a divisor alike. */
static void fill_numbers(const sl_tensor *tensor) {
    bool floats = sl_dtype_in(tensor->dtype, SL_FLOATS);
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++)
        sl_store_real(tensor->dtype, tensor->data, i, floats ? sin((double)i + 1) : 1);
}

static sl_code make_up(const sl_input_type *input, sl_tensor *out_tensor, sl_status *st) {
    if (input->type.rank == SL_UNKNOWN_RANK)
        return sl_fail(st, SL_INVALID_INPUT,
                       "input '%s' has no declared shape to make one up from; add --input %s=FILE",
                       input->name, input->name);
    *out_tensor = sl_tensor_shaped(input->type.dtype, input->type.rank, input->type.shape);
    for (int axis = 0; axis < out_tensor->rank; axis++)
        if (out_tensor->shape[axis] < 0) out_tensor->shape[axis] = axis ? MADE_UP_LENGTH : 1;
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

static sl_code adopt_files(sl_workload *workload, const sl_inputs *files, sl_status *st) {
    const char *counted = NULL; /* the file that gave workload->records */
    for (size_t i = 0; i < files->count; i++) {
        const sl_input *file = &files->items[i];
        if (!file->path) continue;
        bool records = file->source.reader->records && sl_input_has_rows(&file->wanted);
        workload->inputs[i] = (struct sl_workload_input){sl_tensor_share(&file->whole), records};
        if (!records) continue;
        const char *name = file->source.feed.name;
        int64_t rows = file->whole.shape[0];
        if (rows == 0) return sl_fail(st, SL_INVALID_INPUT, "%s is empty", name);
        if (counted && rows != workload->records)
            return sl_fail(st, SL_INVALID_INPUT,
                           "%s has %" PRId64 " rows, but %s has %" PRId64
                           "; inputs need the same number of rows",
                           counted, workload->records, name, rows);
        counted = name;
        workload->records = rows;
    }
    return SL_OK;
}

static sl_code read_files(sl_workload *workload, const sl_input_type types[],
                          const char *const words[], size_t word_count, sl_status *st) {
    sl_inputs files;
    sl_code code = sl_inputs_open(&files, types, workload->count, words, word_count, st);
    if (code == SL_OK) code = sl_inputs_load(&files, st);
    if (code == SL_OK) code = adopt_files(workload, &files, st);
    sl_inputs_close(&files);
    return code;
}

sl_code sl_workload_open(sl_workload *workload, const sl_input_type types[], size_t type_count,
                         const char *const words[], size_t word_count, sl_status *st) {
    *workload = (sl_workload){.inputs = sl_calloc(type_count + 1, sizeof *workload->inputs),
                              .request = sl_calloc(type_count + 1, sizeof(sl_tensor)),
                              .records = 1,
                              .rows = 1};
    if (!workload->inputs || !workload->request) return sl_no_memory(st);
    workload->count = type_count;
    if (word_count > 0) SL_TRY(read_files(workload, types, words, word_count, st));
    for (size_t i = 0; i < type_count; i++) {
        struct sl_workload_input *input = &workload->inputs[i];
        if (word_count == 0 && !types[i].optional) SL_TRY(make_up(&types[i], &input->all, st));
        if (!input->all.dtype) continue;
        workload->request[i] = input->all;
        if (input->records) workload->request[i].shape[0] = 1;
        if (sl_input_has_rows(&types[i])) workload->rows = workload->request[i].shape[0];
        workload->bytes +=
            sl_tensor_footprint(&input->all) / (input->records ? workload->records : 1);
    }
    return SL_OK;
}

void sl_workload_close(sl_workload *workload) {
    for (size_t i = 0; i < workload->count; i++) sl_tensor_release(&workload->inputs[i].all);
    sl_free(workload->inputs);
    sl_free(workload->request);
    *workload = (sl_workload){0};
}

const sl_tensor *sl_workload_next(sl_workload *workload) {
    for (size_t i = 0; i < workload->count; i++) {
        const sl_tensor *all = &workload->inputs[i].all;
        if (!workload->inputs[i].records) continue;
        int64_t row_bytes = all->strides[0] * (int64_t)sl_dtype_size(all->dtype);
        workload->request[i].data = (char *)all->data + workload->next * row_bytes;
    }
    workload->next = (workload->next + 1) % workload->records;
    return workload->request;
}
