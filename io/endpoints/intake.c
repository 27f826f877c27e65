#include "io/endpoints/intake.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "engine/rows.h"
#include "io/endpoints/errand.h"
#include "io/endpoints/kind.h"

enum { PACE_STEP_MS = 20 };

static sl_input *find_input(const sl_inputs *inputs, const char *name) {
    if (!name) return sl_inputs_only(inputs);
    SL_EACH (input, *inputs) {
        if (strcmp(input->wanted.name, name) == 0) return input;
    }
    return NULL;
}

sl_code sl_intake_bind(sl_intake *intake, const char *input, const char *path,
                       const sl_reader *reader, sl_status *st) {
    sl_input *found =
        find_input(&intake->inputs, input ? input : sl_endpoint_get(intake->declared, "input"));
    if (!found)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the pipeline has several inputs; name one with 'input', or use the kind "
                       "file with 'path: {INPUT: FILE, ...}'");
    found->path = path;
    found->source.reader = reader;
    return SL_OK;
}

sl_code sl_intake_init(sl_intake *intake, const sl_endpoint *declared, const sl_input_type types[],
                       size_t type_count, sl_status *st) {
    *intake = (sl_intake){.declared = declared, .hauls_end = &intake->hauls};
    SL_TRY(sl_inputs_init(&intake->inputs, types, type_count, st));
    SL_TRY(sl_kind_of(declared, sl_source_kinds)->bind(intake, st));
    bool has_rows = false;
    SL_EACH (input, intake->inputs) {
        if (!input->path && !input->wanted.optional)
            return sl_fail(st, SL_INVALID_INPUT,
                           "input '%s' gets nothing; a source feeds every input that is not "
                           "optional, as the kind file does with 'path: {INPUT: FILE, ...}'",
                           input->wanted.name);
        has_rows |= input->path && sl_input_has_rows(&input->wanted);
    }
    if (has_rows) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "it feeds no input whose shape begins with 'rows'");
}

static void destroy_haul(const sl_intake *intake, sl_haul *haul) {
    for (size_t i = 0; i < intake->inputs.count; i++) sl_tensor_release(&haul->tensors[i]);
    sl_free(haul);
}

void sl_intake_pop(sl_intake *intake) {
    sl_haul *first = intake->hauls;
    intake->hauls = first->next;
    if (!intake->hauls) intake->hauls_end = &intake->hauls;
    destroy_haul(intake, first);
}

void sl_intake_deinit(sl_intake *intake) {
    while (intake->hauls) sl_intake_pop(intake);
    sl_inputs_close(&intake->inputs);
}

sl_code sl_intake_open(sl_intake *intake, int stop_fd, sl_status *st) {
    intake->stop_fd = stop_fd;
    SL_TRY(sl_inputs_open_files(&intake->inputs, st));
    SL_EACH (input, intake->inputs) input->source.feed.stop_fd = stop_fd;
    return SL_OK;
}

void sl_intake_report(const sl_intake *intake, const sl_status *st) {
    sl_log(SL_LOG_WARNING, "source '%s' skips a row: %s", intake->declared->name, st->text);
}

static sl_haul *create_haul(const sl_intake *intake, int64_t first_row, int64_t rows) {
    sl_haul *haul = sl_calloc(1, sizeof *haul + intake->inputs.count * sizeof(sl_tensor));
    if (!haul) return NULL;
    haul->first_row = first_row;
    haul->rows = rows;
    return haul;
}

static sl_code convert_part(const sl_intake *intake, const sl_haul *whole, sl_haul *part,
                            sl_status *st) {
    for (size_t i = 0; i < intake->inputs.count; i++) {
        if (sl_input_streams(&intake->inputs.items[i]) && part->rows < whole->rows)
            SL_TRY(sl_rows_cut(&whole->tensors[i], 0, part->first_row - whole->first_row,
                               part->rows, &part->tensors[i], st));
        else if (whole->tensors[i].dtype)
            part->tensors[i] = sl_tensor_share(&whole->tensors[i]);
    }
    return sl_inputs_convert(&intake->inputs, part->first_row, part->tensors, st);
}

/* Rows that do not convert to the inputs' types are halved until the bad one stands alone. */
static sl_code keep_good_rows(sl_intake *intake, const sl_haul *whole, int64_t first_row,
                              int64_t rows, sl_status *st) {
    sl_haul *part = create_haul(intake, first_row, rows);
    if (!part) return sl_no_memory(st);
    sl_code code = convert_part(intake, whole, part, st);
    if (code == SL_OK) {
        *intake->hauls_end = part;
        intake->hauls_end = &part->next;
        return SL_OK;
    }
    destroy_haul(intake, part);
    if (code == SL_NO_MEMORY) return code;
    if (rows > 1) {
        SL_TRY(keep_good_rows(intake, whole, first_row, rows / 2, st));
        return keep_good_rows(intake, whole, first_row + rows / 2, rows - rows / 2, st);
    }
    sl_intake_report(intake, st);
    intake->skipped++;
    return SL_OK;
}

static sl_code take(sl_intake *intake, int64_t rows, sl_status *st) {
    sl_haul *whole = create_haul(intake, intake->inputs.taken, rows);
    if (!whole) return sl_no_memory(st);
    sl_code code = sl_inputs_take_unconverted(&intake->inputs, rows, whole->tensors, st);
    if (code == SL_OK) code = keep_good_rows(intake, whole, whole->first_row, rows, st);
    destroy_haul(intake, whole);
    return code;
}

/* Waits until some of `ready` rows are due, and tells how many. The clock counts from the start, so
 * that delays do not add up, and in steps, so that requests are not of single samples. */
static int64_t await_due(const sl_intake *intake, int64_t ready) {
    int64_t rate = sl_inputs_rate(&intake->inputs);
    for (;;) {
        int64_t ms = (sl_now_ns() - intake->began_ns) / 1000000, into_step = ms % PACE_STEP_MS;
        int64_t due = sl_dim_mul(NULL, ms - into_step, rate) / 1000 - intake->inputs.taken;
        if (due > 0) return SL_MIN(due, ready);
        if (sl_stopped_within(intake->stop_fd, (int)(PACE_STEP_MS - into_step))) return 0;
    }
}

/* What a regular file holds can be read again, but what was taken from a pipe cannot. */
static bool reads_a_pipe(const sl_intake *intake) {
    SL_EACH (input, intake->inputs) {
        if (sl_input_streams(input) && input->source.feed.file_bytes < 0) return true;
    }
    return false;
}

static sl_code read_some(sl_intake *intake, int64_t wanted, sl_status *st) {
    bool stopped = sl_stopped_within(intake->stop_fd, 0);
    if (stopped && !reads_a_pipe(intake)) return SL_UNAVAILABLE;
    int64_t rows;
    const sl_input *awaited;
    sl_code code = sl_inputs_poll(&intake->inputs, 1, wanted, &rows, &awaited, st);
    if (code != SL_OK) {
        if (!sl_inputs_skip(&intake->inputs)) return code;
        sl_intake_report(intake, st);
        intake->skipped++;
        return SL_OK;
    }
    if (awaited) return sl_feed_await(&awaited->source.feed) ? SL_OK : SL_UNAVAILABLE;
    intake->ended = rows == 0;
    if (rows > 0 && intake->paced && !stopped) rows = await_due(intake, rows);
    return rows > 0 ? take(intake, rows, st) : SL_OK;
}

sl_code sl_intake_read(sl_intake *intake, int64_t wanted, sl_status *st) {
    sl_code code = SL_OK;
    if (!intake->begun) {
        code = sl_inputs_read_headers(&intake->inputs, st);
        intake->begun = true;
        intake->began_ns = sl_now_ns();
    }
    while (code == SL_OK && !intake->hauls && !intake->ended) code = read_some(intake, wanted, st);
    intake->ended |= code != SL_OK;
    return code == SL_UNAVAILABLE ? SL_OK : code; /* it was stopped */
}
