#include "io/files/inputs.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "io/files/convert.h"

enum { BUFFER_BYTES = 1 << 20 };

sl_input_type *sl_input_types(const sl_graph *graph) {
    sl_input_type *types = sl_calloc(graph->inputs.count + 1, sizeof *types);
    for (size_t i = 0; types && i < graph->inputs.count; i++) {
        const sl_terminal *input = &graph->inputs.items[i];
        const sl_tensor *planned = &input->value->tensor;
        types[i] = (sl_input_type){
            input->name,        {.dtype = planned->dtype, .rank = planned->rank},
            input->optional,    input->pcm,
            input->sample_rate, planned->rank > 0 && planned->shape[0] != graph->rows};
        for (int axis = 0; axis < planned->rank; axis++) {
            sl_dim dim = planned->shape[axis];
            types[i].type.shape[axis] = sl_dim_known(graph->symbols, dim) ? dim : -1;
        }
    }
    return types;
}

/* "float32 [any, 384]" */
static sl_text type_text(const sl_tensor *type) {
    sl_text out = {""};
    sl_text_append(&out, "%s [", sl_dtype_name(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        sl_text_append(&out, "%s%s", axis ? ", " : "",
                       type->shape[axis] < 0 ? "any" : sl_dim_text(NULL, type->shape[axis]).text);
    sl_text_append(&out, "%s]", type->rank == SL_UNKNOWN_RANK ? "..." : "");
    return out;
}

static sl_text names_text(const sl_inputs *inputs) {
    sl_text out = {""};
    for (size_t i = 0; i < inputs->count; i++)
        sl_text_append(&out, "%s%s", i ? ", " : "", inputs->items[i].wanted.name);
    return inputs->count ? out : (sl_text){"none"};
}

static sl_input *named_input(const sl_inputs *inputs, const char *word) {
    for (sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        size_t size = strlen(input->wanted.name);
        if (strncmp(word, input->wanted.name, size) == 0 && word[size] == '=') return input;
    }
    return NULL;
}

sl_input *sl_inputs_only(const sl_inputs *inputs) {
    sl_input *found = NULL;
    for (sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        if (input->wanted.optional && inputs->count > 1) continue;
        if (found) return NULL;
        found = input;
    }
    return found;
}

static sl_code bind_word(sl_inputs *inputs, const char *word, sl_status *st) {
    sl_input *input = named_input(inputs, word);
    const char *path = input ? word + strlen(input->wanted.name) + 1 : word;
    const char *equals = strchr(word, '=');
    if (!input && equals && access(word, F_OK) != 0)
        return sl_fail(st, SL_INVALID_INPUT,
                       "'%s' is not a file, and there is no input '%.*s'; the inputs are: %s", word,
                       (int)(equals - word), word, names_text(inputs).text);
    if (!input) input = sl_inputs_only(inputs);
    if (!input)
        return sl_fail(st, SL_INVALID_INPUT, "write --input NAME=%s; the inputs are: %s", word,
                       names_text(inputs).text);
    if (input->path)
        return sl_fail(st, SL_INVALID_INPUT, "input '%s' is given twice: %s and %s",
                       input->wanted.name, input->path, path);
    input->path = path;
    return SL_OK;
}

static sl_code check_bindings(const sl_inputs *inputs, sl_status *st) {
    int standard = 0;
    for (const sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        const sl_input_type *wanted = &input->wanted;
        if (!input->path && !wanted->optional)
            return sl_fail(st, SL_INVALID_INPUT, "input '%s' (%s) is missing; add --input %s=FILE",
                           wanted->name, type_text(&wanted->type).text, wanted->name);
        if (input->path && strcmp(input->path, "-") == 0 && ++standard > 1)
            return sl_fail(st, SL_INVALID_INPUT, "only one input can read standard input");
    }
    return SL_OK;
}

static sl_code check_type(const sl_input *input, const sl_tensor *held, sl_status *st) {
    const sl_tensor *wanted = &input->wanted.type;
    bool fits = sl_dtype_in(held->dtype, SL_TEXTS) == sl_dtype_in(wanted->dtype, SL_TEXTS) &&
                (wanted->rank == SL_UNKNOWN_RANK || wanted->rank == held->rank);
    for (int axis = 0; fits && axis < wanted->rank; axis++)
        fits = wanted->shape[axis] < 0 || held->shape[axis] < 0 ||
               wanted->shape[axis] == held->shape[axis];
    if (fits && input->wanted.pcm && !sl_dtype_in(held->dtype, SL_FLOATS | SL_TYPE(SL_I16)))
        return sl_fail(st, SL_INVALID_INPUT,
                       "%s holds %s, but input '%s' takes samples as floats or int16",
                       input->source.feed.name, sl_dtype_name(held->dtype), input->wanted.name);
    if (fits) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s holds %s, but input '%s' is %s",
                   input->source.feed.name, type_text(held).text, input->wanted.name,
                   type_text(wanted).text);
}

static sl_code blame_row(const sl_source *source, int64_t row, sl_status *st) {
    return sl_context(st, "%s, %s %" PRId64, source->feed.name, source->reader->unit,
                      row + source->reader->first_number);
}

/* `first` is the number of rows taken before. */
static sl_code convert_rows(const sl_input *input, int64_t first, sl_tensor *rows, sl_status *st) {
    if (input->wanted.pcm && rows->dtype == SL_I16) return SL_OK; /* the request scales it */
    int64_t element;
    if (sl_convert_exactly(rows, input->wanted.type.dtype, &element, st) == SL_OK) return SL_OK;
    sl_context(st, "input '%s'", input->wanted.name);
    int64_t row = element ? element / (sl_tensor_count(rows) / rows->shape[0]) : 0;
    return blame_row(&input->source, first + row, st);
}

/* A file of records that holds a single one can stand for a value without axes. */
static bool is_scalar_record(const sl_input *input) {
    return input->wanted.type.rank == 0 && input->source.reader->records;
}

static sl_code load_whole(sl_input *input, sl_status *st) {
    sl_source *source = &input->source;
    SL_TRY(source->reader->scan(source, INT64_MAX, st));
    while (!source->complete) {
        SL_TRY(sl_feed_more(&source->feed, st));
        SL_TRY(source->reader->scan(source, INT64_MAX, st));
    }
    SL_TRY(source->reader->take(source, source->ready, &input->whole, st));
    SL_TRY(convert_rows(input, 0, &input->whole, st));
    if (is_scalar_record(input) && source->ready == 1) input->whole.rank = 0;
    return check_type(input, &input->whole, st);
}

static sl_code read_header(sl_input *input, sl_status *st) {
    sl_source *source = &input->source;
    const sl_input_type wanted = input->wanted;
    if (!source->reader) SL_TRY(sl_source_choose_reader(source, &wanted, st));
    SL_TRY(source->reader->open(source, &wanted, st));
    sl_tensor held = source->type;
    if (is_scalar_record(input)) held.rank = 0;
    SL_TRY(check_type(input, &held, st));
    return sl_input_has_rows(&input->wanted) ? SL_OK : load_whole(input, st);
}

sl_code sl_inputs_init(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       sl_status *st) {
    *inputs = (sl_inputs){.items = sl_calloc(type_count + 1, sizeof(sl_input))};
    if (!inputs->items) return sl_no_memory(st);
    for (; inputs->count < type_count; inputs->count++)
        inputs->items[inputs->count].wanted = types[inputs->count];
    return SL_OK;
}

sl_code sl_inputs_open_files(sl_inputs *inputs, sl_status *st) {
    SL_EACH (input, *inputs) {
        if (input->path) SL_TRY(sl_feed_open(&input->source.feed, input->path, st));
    }
    return SL_OK;
}

sl_code sl_inputs_read_headers(sl_inputs *inputs, sl_status *st) {
    SL_EACH (input, *inputs) {
        if (input->path) SL_TRY(read_header(input, st));
    }
    return SL_OK;
}

sl_code sl_inputs_open(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       const char *const words[], size_t word_count, sl_status *st) {
    SL_TRY(sl_inputs_init(inputs, types, type_count, st));
    for (size_t i = 0; i < word_count; i++) SL_TRY(bind_word(inputs, words[i], st));
    SL_TRY(check_bindings(inputs, st));
    SL_TRY(sl_inputs_open_files(inputs, st));
    return sl_inputs_read_headers(inputs, st);
}

void sl_inputs_close(sl_inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        sl_source *source = &inputs->items[i].source;
        if (source->reader && source->reader->close) source->reader->close(source);
        sl_feed_close(&source->feed);
        sl_tensor_release(&inputs->items[i].whole);
    }
    sl_free(inputs->items);
    *inputs = (sl_inputs){0};
}

sl_code sl_inputs_load(sl_inputs *inputs, sl_status *st) {
    for (size_t i = 0; i < inputs->count; i++)
        if (sl_input_streams(&inputs->items[i])) SL_TRY(load_whole(&inputs->items[i], st));
    return SL_OK;
}

int64_t sl_inputs_whole_rows(const sl_inputs *inputs) {
    SL_EACH (input, *inputs) {
        if (input->path && sl_input_has_rows(&input->wanted)) return input->whole.shape[0];
    }
    return 1;
}

static sl_code poll_source(sl_source *source, int64_t least, int64_t wanted, bool *out_starved,
                           sl_status *st) {
    *out_starved = false;
    for (;;) {
        sl_status bad_row;
        if (source->reader->scan(source, wanted, &bad_row) != SL_OK) {
            if (source->ready > 0) return SL_OK;
            *st = bad_row;
            return st->code;
        }
        bool enough = source->complete || source->ready >= wanted ||
                      (source->ready >= least && sl_feed_size(&source->feed) >= BUFFER_BYTES);
        if (enough) return SL_OK;
        if (!sl_feed_readable(&source->feed)) {
            *out_starved = source->ready < least;
            return SL_OK;
        }
        SL_TRY(sl_feed_more(&source->feed, st));
    }
}

/* How many rows the file has in all, or -1 while that is not known. */
static int64_t total_rows(const sl_inputs *inputs, const sl_source *source) {
    return source->complete ? inputs->taken + source->ready : source->type.shape[0];
}

/* Fails as soon as one file is known to have fewer rows than another. */
static sl_code check_step(const sl_inputs *inputs, sl_status *st) {
    const sl_source *shortest = NULL, *longest = NULL;
    int64_t fewest = INT64_MAX, most = 0;
    for (const sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        if (!sl_input_streams(input)) continue;
        int64_t total = total_rows(inputs, &input->source);
        int64_t seen = SL_MAX(total, inputs->taken + input->source.ready);
        if (total >= 0 && total < fewest) fewest = total, shortest = &input->source;
        if (seen > most) most = seen, longest = &input->source;
    }
    if (!shortest || !longest || most <= fewest) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s has %" PRId64 " rows, but %s has %s%" PRId64
                   "; inputs need the same number of rows",
                   shortest->feed.name, fewest, longest->feed.name,
                   total_rows(inputs, longest) < 0 ? "at least " : "", most);
}

sl_code sl_inputs_poll(sl_inputs *inputs, int64_t least, int64_t wanted, int64_t *out_rows,
                       const sl_input **out_awaited, sl_status *st) {
    *out_rows = wanted;
    *out_awaited = NULL;
    for (sl_input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        if (!sl_input_streams(input)) continue;
        bool starved;
        SL_TRY(poll_source(&input->source, least, wanted, &starved, st));
        *out_rows = SL_MIN(*out_rows, input->source.ready);
        if (starved) *out_awaited = input;
    }
    return check_step(inputs, st);
}

sl_code sl_inputs_take_unconverted(sl_inputs *inputs, int64_t rows, sl_tensor out_tensors[],
                                   sl_status *st) {
    for (size_t i = 0; i < inputs->count; i++) {
        sl_input *input = &inputs->items[i];
        if (sl_input_streams(input))
            SL_TRY(input->source.reader->take(&input->source, rows, &out_tensors[i], st));
        else if (input->path)
            out_tensors[i] = sl_tensor_share(&input->whole);
    }
    inputs->taken += rows;
    return SL_OK;
}

sl_code sl_inputs_convert(const sl_inputs *inputs, int64_t first_row, sl_tensor tensors[],
                          sl_status *st) {
    for (size_t i = 0; i < inputs->count; i++)
        if (sl_input_streams(&inputs->items[i]))
            SL_TRY(convert_rows(&inputs->items[i], first_row, &tensors[i], st));
    return SL_OK;
}

sl_code sl_inputs_take(sl_inputs *inputs, int64_t rows, sl_tensor out_tensors[], sl_status *st) {
    SL_TRY(sl_inputs_take_unconverted(inputs, rows, out_tensors, st));
    return sl_inputs_convert(inputs, inputs->taken - rows, out_tensors, st);
}

static bool next_row_is_bad(sl_source *source) {
    sl_status st;
    return source->reader->scan(source, 1, &st) != SL_OK && source->ready == 0;
}

static bool pass_over_row(sl_source *source) {
    sl_status st;
    while (!next_row_is_bad(source)) {
        if (source->ready > 0) {
            sl_tensor row = {0};
            sl_code code = source->reader->take(source, 1, &row, &st);
            sl_tensor_release(&row);
            return code == SL_OK;
        }
        if (source->complete || sl_feed_more(&source->feed, &st) != SL_OK) return false;
    }
    if (source->reader->skip) source->reader->skip(source);
    return source->reader->skip != NULL;
}

bool sl_inputs_skip(sl_inputs *inputs) {
    bool bad = false;
    SL_EACH (input, *inputs) bad |= sl_input_streams(input) && next_row_is_bad(&input->source);
    if (!bad) return false;
    SL_EACH (input, *inputs) {
        if (sl_input_streams(input) && !pass_over_row(&input->source)) return false;
    }
    inputs->taken++;
    return true;
}

int64_t sl_inputs_rate(const sl_inputs *inputs) {
    SL_EACH (input, *inputs) {
        int64_t rate = input->source.rate ? input->source.rate : input->wanted.sample_rate;
        if (input->path && rate) return rate;
    }
    return 0;
}

sl_code sl_inputs_blame(const sl_inputs *inputs, int64_t row, sl_status *st) {
    for (size_t i = inputs->count; i-- > 0;) {
        const sl_input *input = &inputs->items[i];
        if (input->path && row < 0) sl_context(st, "%s", input->source.feed.name);
        if (sl_input_streams(input) && row >= 0) blame_row(&input->source, row, st);
    }
    return st->code;
}
