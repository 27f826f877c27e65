#include "io/files/inputs.h"

#include <inttypes.h>

#include "engine/alloc.h"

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

sl_code sl_inputs_init(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       sl_status *st) {
    *inputs = (sl_inputs){0};
    inputs->items = sl_region_alloc(&inputs->region, type_count + 1, sizeof(sl_input));
    inputs->sources.items = sl_region_alloc(&inputs->region, type_count + 1, sizeof(sl_source));
    if (!inputs->items || !inputs->sources.items) return sl_no_memory(st);
    for (; inputs->count < type_count; inputs->count++)
        inputs->items[inputs->count].wanted = types[inputs->count];
    return SL_OK;
}

sl_code sl_inputs_open_files(sl_inputs *inputs, sl_status *st) {
    size_t slot = inputs->count + inputs->kept.count;
    SL_EACH (source, inputs->sources) {
        source->places.slot = slot++;
        SL_TRY(sl_source_open(source, st));
    }
    return SL_OK;
}

sl_code sl_inputs_read_headers(sl_inputs *inputs, sl_status *st) {
    SL_EACH (source, inputs->sources) {
        SL_TRY(sl_source_read_header(source, st));
        if (!sl_input_has_rows(source->picks.items->wanted))
            SL_TRY(sl_inputs_load(inputs, source, st));
    }
    return SL_OK;
}

void sl_inputs_close(sl_inputs *inputs) {
    SL_EACH (source, inputs->sources) sl_source_close(source);
    SL_EACH (input, *inputs) {
        sl_free(input->paths.items);
        sl_free(input->columns.items);
        sl_tensor_release(&input->whole);
    }
    sl_free(inputs->kept.items);
    sl_region_deinit(&inputs->region);
    *inputs = (sl_inputs){0};
}

static sl_haul *create_haul(const sl_inputs *inputs, int64_t rows) {
    return sl_haul_create(inputs->taken, rows, inputs->count, inputs->kept.count,
                          inputs->sources.count);
}

static sl_code keep_whole(sl_inputs *inputs, const sl_source *source, const sl_haul *haul,
                          sl_status *st) {
    int64_t good = sl_haul_good_rows(haul, 0);
    if (good < haul->rows) return sl_fail(st, SL_INVALID_INPUT, "%s", sl_haul_error(haul, good));
    SL_EACH (input, *inputs) {
        const sl_tensor *all = &haul->tensors[input - inputs->items];
        if (input->source != source || !all->dtype) continue;
        input->whole = sl_tensor_share(all);
        if (input->wanted.type.rank == 0 && source->reader->records && haul->rows == 1)
            input->whole.rank = 0;
        SL_TRY(sl_source_check_type(source, &input->wanted, &input->whole, st));
    }
    return SL_OK;
}

sl_code sl_inputs_load(sl_inputs *inputs, sl_source *source, sl_status *st) {
    SL_TRY(sl_source_read_all(source, st));
    sl_haul *haul = create_haul(inputs, source->ready);
    sl_code code = haul ? sl_source_take(source, haul, st) : sl_no_memory(st);
    if (code == SL_OK) code = keep_whole(inputs, source, haul, st);
    sl_haul_release(haul);
    source->loaded = true;
    return code;
}

bool sl_inputs_stream(const sl_inputs *inputs) {
    SL_EACH (source, inputs->sources) {
        if (!source->loaded) return true;
    }
    return false;
}

/* How many rows the file has in all, or -1 while that is not known. */
static int64_t total_rows(const sl_inputs *inputs, const sl_source *source) {
    return source->complete ? inputs->taken + source->ready : source->picks.items->type.shape[0];
}

/* Fails as soon as one file is known to have fewer rows than another. */
static sl_code check_step(const sl_inputs *inputs, sl_status *st) {
    const sl_source *shortest = NULL, *longest = NULL;
    int64_t fewest = INT64_MAX, most = 0;
    SL_EACH (source, inputs->sources) {
        if (source->loaded) continue;
        int64_t total = total_rows(inputs, source);
        int64_t seen = SL_MAX(total, inputs->taken + source->ready);
        if (total >= 0 && total < fewest) fewest = total, shortest = source;
        if (seen > most) most = seen, longest = source;
    }
    if (!shortest || !longest || most <= fewest) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s has %" PRId64 " rows, but %s has %s%" PRId64
                   "; inputs need the same number of rows",
                   shortest->name, fewest, longest->name,
                   total_rows(inputs, longest) < 0 ? "at least " : "", most);
}

sl_code sl_inputs_poll(sl_inputs *inputs, int64_t wanted, int64_t *out_rows,
                       const sl_feed **out_awaited, sl_status *st) {
    *out_rows = wanted;
    *out_awaited = NULL;
    SL_EACH (source, inputs->sources) {
        if (source->loaded) continue;
        bool starved;
        SL_TRY(sl_source_poll(source, wanted, &starved, st));
        *out_rows = SL_MIN(*out_rows, source->ready);
        if (starved) *out_awaited = &source->feed;
    }
    return check_step(inputs, st);
}

sl_code sl_inputs_await_all(sl_inputs *inputs, int64_t *out_rows, sl_status *st) {
    *out_rows = 1;
    SL_EACH (source, inputs->sources) {
        if (source->loaded) continue;
        SL_TRY(sl_source_read_all(source, st));
        *out_rows = source->ready;
    }
    return check_step(inputs, st);
}

sl_code sl_inputs_take(sl_inputs *inputs, int64_t rows, sl_haul **out_haul, sl_status *st) {
    sl_haul *haul = create_haul(inputs, rows);
    if (!haul) return sl_no_memory(st);
    for (size_t i = 0; i < inputs->count; i++)
        haul->tensors[i] = sl_tensor_share(&inputs->items[i].whole);
    SL_EACH (source, inputs->sources) {
        if (source->loaded || sl_source_take(source, haul, st) == SL_OK) continue;
        sl_haul_release(haul);
        return st->code;
    }
    inputs->taken += rows;
    *out_haul = haul;
    return SL_OK;
}

int64_t sl_inputs_rate(const sl_inputs *inputs) {
    SL_EACH (input, *inputs) {
        if (!input->source) continue;
        int64_t rate = input->source->rate ? input->source->rate : input->wanted.sample_rate;
        if (rate) return rate;
    }
    return 0;
}

/* Where a file does not say, the rows so far are taken for a fair sample of its bytes. */
int64_t sl_inputs_expected_rows(const sl_inputs *inputs) {
    SL_EACH (source, inputs->sources) {
        const sl_feed *feed = &source->feed;
        if (source->loaded) continue;
        if (source->expected_rows > 0 || !feed->name) return source->expected_rows;
        double parsed = (double)feed->read_bytes - (double)sl_feed_size(feed);
        if (feed->file_bytes > 0 && parsed > 0)
            return (int64_t)((double)(inputs->taken + source->ready) *
                             ((double)feed->file_bytes / parsed));
    }
    return 0;
}

sl_code sl_inputs_blame(const sl_inputs *inputs, const sl_haul *haul, int64_t row, sl_status *st) {
    for (size_t i = inputs->sources.count; i-- > 0;) {
        const sl_source *source = &inputs->sources.items[i];
        if (!haul)
            sl_context(st, "%s", source->name);
        else if (!source->loaded)
            sl_source_blame(source, haul, row, st);
    }
    return st->code;
}
