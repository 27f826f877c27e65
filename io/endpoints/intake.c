#include "io/endpoints/intake.h"

#include <stdlib.h>
#include <string.h>

#include "io/endpoints/errand.h"
#include "io/endpoints/kind.h"

enum { PACE_STEP_MS = 20 };

/* Without a name, the source's `input`, or else the only one that is required. */
static sl_input *find_input(const sl_intake *intake, const char *name) {
    if (!name) name = sl_endpoint_get(intake->declared, "input");
    if (!name) return sl_inputs_only(&intake->inputs);
    SL_EACH (input, intake->inputs) {
        if (strcmp(input->wanted.name, name) == 0) return input;
    }
    return NULL;
}

sl_code sl_intake_bind(sl_intake *intake, const char *input, const char *path,
                       const sl_reader *reader, sl_status *st) {
    sl_input *found = find_input(intake, input);
    if (found) found->reader = reader;
    if (found && (input || sl_endpoint_get(intake->declared, "input")))
        return sl_array_push(&found->paths, path) ? SL_OK : sl_no_memory(st);
    intake->unnamed = path;
    return SL_OK;
}

static sl_code read_table_options(sl_intake *intake, sl_status *st) {
    const sl_endpoint *declared = intake->declared;
    const char *skipped = sl_endpoint_get(declared, "skip_lines");
    intake->inputs.dialect = (sl_dialect){.format = sl_endpoint_get(declared, "format"),
                                          .delimiter = sl_endpoint_get(declared, "delimiter"),
                                          .decimal = sl_endpoint_get(declared, "decimal"),
                                          .no_header = sl_endpoint_has(declared, "header", "false"),
                                          .no_quotes = sl_endpoint_has(declared, "quotes", "false"),
                                          .skip_lines = skipped ? strtoll(skipped, NULL, 10) : 0,
                                          .in_config = true};
    SL_EACH (setting, declared->settings) {
        if (strcmp(setting->key, "column") != 0) continue;
        sl_input *input = find_input(intake, *setting->entry ? setting->entry : NULL);
        if (!input)
            return sl_fail(st, SL_INVALID_INPUT,
                           "the pipeline has several inputs; write 'column: {INPUT: COLUMN, ...}'");
        if (!sl_array_push(&input->columns, setting->text)) return sl_no_memory(st);
    }
    return SL_OK;
}

sl_code sl_intake_init(sl_intake *intake, const sl_endpoint *declared, const sl_input_type types[],
                       size_t type_count, sl_status *st) {
    *intake = (sl_intake){.declared = declared};
    SL_TRY(sl_inputs_init(&intake->inputs, types, type_count, st));
    SL_TRY(sl_kind_of(declared, sl_source_kinds)->bind(intake, st));
    SL_TRY(read_table_options(intake, st));
    SL_TRY(sl_inputs_assign(&intake->inputs, intake->unnamed, st));
    SL_EACH (input, intake->inputs) {
        if (input->source && sl_input_has_rows(&input->wanted)) return SL_OK;
    }
    return sl_fail(st, SL_INVALID_INPUT, "it feeds no input whose shape begins with 'rows'");
}

void sl_intake_deinit(sl_intake *intake) {
    sl_haul_release(intake->haul);
    intake->haul = NULL;
    sl_inputs_close(&intake->inputs);
}

sl_code sl_intake_open(sl_intake *intake, int stop_fd, sl_status *st) {
    intake->stop_fd = stop_fd;
    SL_TRY(sl_inputs_open_files(&intake->inputs, st));
    SL_EACH (source, intake->inputs.sources) source->feed.stop_fd = stop_fd;
    return SL_OK;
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
    SL_EACH (source, intake->inputs.sources) {
        if (!source->loaded && source->feed.file_bytes < 0) return true;
    }
    return false;
}

static sl_code read_some(sl_intake *intake, int64_t wanted, sl_status *st) {
    bool stopped = sl_stopped_within(intake->stop_fd, 0);
    if (stopped && !reads_a_pipe(intake)) return SL_UNAVAILABLE;
    int64_t rows;
    const sl_feed *awaited;
    SL_TRY(sl_inputs_poll(&intake->inputs, wanted, &rows, &awaited, st));
    if (awaited) return sl_feed_await(awaited) ? SL_OK : SL_UNAVAILABLE;
    intake->ended = rows == 0;
    if (rows > 0 && intake->paced && !stopped) rows = await_due(intake, rows);
    return rows > 0 ? sl_inputs_take(&intake->inputs, rows, &intake->haul, st) : SL_OK;
}

sl_code sl_intake_read(sl_intake *intake, int64_t wanted, sl_status *st) {
    sl_code code = SL_OK;
    if (!intake->begun) {
        code = sl_inputs_read_headers(&intake->inputs, st);
        intake->begun = true;
        intake->began_ns = sl_now_ns();
    }
    while (code == SL_OK && !intake->haul && !intake->ended) code = read_some(intake, wanted, st);
    intake->ended |= code != SL_OK;
    return code == SL_UNAVAILABLE ? SL_OK : code; /* it was stopped */
}
