/* Which file feeds which input, from what the user has named. */
#include <string.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "io/files/inputs.h"

static sl_text names_text(const sl_inputs *inputs) {
    sl_text out = {""};
    for (size_t i = 0; i < inputs->count; i++)
        sl_text_append(&out, "%s%s", i ? ", " : "", inputs->items[i].wanted.name);
    return inputs->count ? out : (sl_text){"none"};
}

/* The input that NAME=VALUE names, or NULL. *out_value is the whole word if there is none. */
static sl_input *named_input(const sl_inputs *inputs, const char *word, const char **out_value) {
    *out_value = word;
    SL_EACH (input, *inputs) {
        size_t size = strlen(input->wanted.name);
        if (strncmp(word, input->wanted.name, size) != 0 || word[size] != '=') continue;
        *out_value = word + size + 1;
        return input;
    }
    return NULL;
}

sl_input *sl_inputs_only(const sl_inputs *inputs) {
    sl_input *found = NULL;
    SL_EACH (input, *inputs) {
        if (input->wanted.optional && inputs->count > 1) continue;
        if (found) return NULL;
        found = input;
    }
    return found;
}

/* A shell's *.jpg gives several for one input. */
static sl_code add_path(sl_input *input, const char *path, sl_status *st) {
    const char *first = input->paths.count ? input->paths.items[0] : NULL;
    if (first && !(sl_path_is_picture(first) && sl_path_is_picture(path)))
        return sl_fail(st, SL_INVALID_INPUT, "input '%s' is given twice: %s and %s",
                       input->wanted.name, first, path);
    return sl_array_push(&input->paths, path) ? SL_OK : sl_no_memory(st);
}

static sl_code needs_name(const sl_inputs *inputs, const char *path, sl_status *st) {
    if (inputs->dialect.in_config)
        return sl_fail(st, SL_INVALID_INPUT,
                       "the pipeline has several inputs; name one with 'input', or use the kind "
                       "file with 'path: {INPUT: FILE, ...}'");
    return sl_fail(st, SL_INVALID_INPUT, "write --input NAME=%s; the inputs are: %s", path,
                   names_text(inputs).text);
}

static sl_code is_missing(const sl_inputs *inputs, const sl_input *input, sl_status *st) {
    const sl_input_type *wanted = &input->wanted;
    if (inputs->dialect.in_config)
        return sl_fail(st, SL_INVALID_INPUT,
                       "input '%s' gets nothing; a source feeds every input that is not "
                       "optional, as the kind file does with 'path: {INPUT: FILE, ...}'",
                       wanted->name);
    return sl_fail(st, SL_INVALID_INPUT, "input '%s' (%s) is missing; add --input %s=FILE",
                   wanted->name, sl_type_text(&wanted->type).text, wanted->name);
}

/* The first of those that a file with columns would feed. */
static sl_input *first_unfed(const sl_inputs *inputs) {
    SL_EACH (input, *inputs) {
        if (!input->paths.count && !input->wanted.optional && sl_input_has_rows(&input->wanted))
            return input;
    }
    return NULL;
}

/* Whether the user has said something that makes sense only if this input's file has columns. */
static bool asks_for_columns(const sl_inputs *inputs, const sl_input *input) {
    const sl_dialect *d = &inputs->dialect;
    bool asked = d->delimiter || d->decimal || d->no_header || d->no_quotes || d->skip_lines;
    SL_EACH (other, *inputs) {
        if (other != input && other->paths.count > 0) return input->columns.count > 0;
        asked |= other->columns.count > 0;
    }
    return asked;
}

static sl_code add_pick(sl_inputs *inputs, sl_source *source, sl_input *input, sl_status *st) {
    const sl_pick pick = {.name = input->wanted.name,
                          .wanted = &input->wanted,
                          .columns = input->columns,
                          .unasked = input->wanted.optional && !input->paths.count &&
                                     !input->columns.count,
                          .slot = (size_t)(input - inputs->items)};
    input->source = source;
    return sl_array_push(&source->picks, pick) ? SL_OK : sl_no_memory(st);
}

static bool names_columns(const sl_source *source) {
    return source->has_columns || source->reader == &sl_reader_pictures;
}

static sl_code add_source(sl_inputs *inputs, sl_input *input, sl_status *st) {
    const char *path = input->paths.items[0];
    const sl_reader *reader =
        input->reader ? input->reader : sl_reader_named(path, &inputs->dialect);
    /* Spreadsheets save tables as .txt too. */
    bool open = !reader || (reader == &sl_reader_lines && !inputs->dialect.format);
    bool asked = open && (asks_for_columns(inputs, input) || (!reader && inputs->kept.count > 0));
    sl_source *source = &inputs->sources.items[inputs->sources.count++];
    *source = (sl_source){.reader = asked ? NULL : reader,
                          .name = strcmp(path, "-") == 0 ? "standard input" : path,
                          .paths = input->paths,
                          .dialect = &inputs->dialect,
                          .has_columns = asked || (reader && reader->columns)};
    if (input->columns.count > 0 && !names_columns(source))
        return sl_fail(st, SL_INVALID_INPUT, "%s has no columns to choose from for input '%s'",
                       source->name, input->wanted.name);
    return add_pick(inputs, source, input, st);
}

static bool streams(const sl_source *source) {
    return sl_input_has_rows(source->picks.items->wanted);
}

/* The first file from which a column can be named, or NULL. */
static sl_source *first_table(const sl_inputs *inputs) {
    SL_EACH (source, inputs->sources) {
        if (names_columns(source) && streams(source)) return source;
    }
    return NULL;
}

static sl_code feed_others(sl_inputs *inputs, sl_source *shared, sl_status *st) {
    SL_EACH (input, *inputs) {
        if (input->source) continue;
        sl_source *host = shared || !input->columns.count ? shared : first_table(inputs);
        if (host && sl_input_has_rows(&input->wanted))
            SL_TRY(add_pick(inputs, host, input, st));
        else if (!input->wanted.optional || input->columns.count > 0)
            return is_missing(inputs, input, st);
    }
    return SL_OK;
}

sl_code sl_inputs_assign(sl_inputs *inputs, const char *unnamed, sl_status *st) {
    SL_TRY(sl_dialect_check(&inputs->dialect, st));
    sl_input *only = sl_inputs_only(inputs), *lead = only ? only : first_unfed(inputs);
    if (unnamed) SL_TRY(lead ? add_path(lead, unnamed, st) : needs_name(inputs, unnamed, st));
    int standard = 0;
    SL_EACH (input, *inputs) {
        if (input->paths.count == 0) continue;
        if (strcmp(input->paths.items[0], "-") == 0 && ++standard > 1)
            return sl_fail(st, SL_INVALID_INPUT, "only one input can read standard input");
        SL_TRY(add_source(inputs, input, st));
    }
    bool shares = unnamed && lead->source->has_columns && streams(lead->source);
    if (unnamed && !only && !shares) return needs_name(inputs, unnamed, st);
    return feed_others(inputs, shares ? lead->source : NULL, st);
}

/* All but the last file without a name; that is *out_unnamed. */
static sl_code bind_files(sl_inputs *inputs, sl_words words, const char **out_unnamed,
                          sl_status *st) {
    sl_input *only = sl_inputs_only(inputs);
    SL_EACH (word, words) {
        const char *path, *equals = strchr(*word, '=');
        sl_input *input = named_input(inputs, *word, &path);
        if (!input && equals && access(*word, F_OK) != 0)
            return sl_fail(st, SL_INVALID_INPUT,
                           "'%s' is not a file, and there is no input '%.*s'; the inputs are: %s",
                           *word, (int)(equals - *word), *word, names_text(inputs).text);
        if (input) SL_TRY(add_path(input, path, st));
        if (input) continue;
        if (*out_unnamed)
            SL_TRY(only ? add_path(only, *out_unnamed, st) : needs_name(inputs, *out_unnamed, st));
        *out_unnamed = path;
    }
    return SL_OK;
}

static sl_code bind_columns(sl_inputs *inputs, sl_words words, sl_status *st) {
    SL_EACH (word, words) {
        const char *column;
        sl_input *input = named_input(inputs, *word, &column);
        if (!input) input = sl_inputs_only(inputs);
        if (!input)
            return sl_fail(st, SL_INVALID_INPUT, "write --column NAME=%s; the inputs are: %s",
                           *word, names_text(inputs).text);
        if (!sl_array_push(&input->columns, column)) return sl_no_memory(st);
    }
    return SL_OK;
}

static sl_code note_kept(sl_inputs *inputs, sl_words *columns, sl_string name, const char *column,
                         sl_status *st) {
    const char *kept = sl_region_format(&inputs->region, "%.*s", (int)name.size, name.data);
    if (!kept) return sl_no_memory(st);
    if (name.size == 0) return sl_fail(st, SL_INVALID_INPUT, "--keep needs a column's name");
    SL_EACH (other, inputs->kept) {
        if (strcmp(*other, kept) == 0)
            return sl_fail(st, SL_INVALID_INPUT, "--keep names '%s' twice", kept);
    }
    return sl_array_push(&inputs->kept, kept) && sl_array_push(columns, column ? column : kept)
               ? SL_OK
               : sl_no_memory(st);
}

/* NEW=COLUMN, or a list with commas. */
static sl_code list_kept(sl_inputs *inputs, const char *word, sl_words *columns, sl_status *st) {
    const char *equals = strchr(word, '=');
    if (equals)
        return note_kept(inputs, columns, (sl_string){word, (size_t)(equals - word)}, equals + 1,
                         st);
    for (size_t size;; word += size + 1) {
        size = strcspn(word, ",");
        SL_TRY(note_kept(inputs, columns, (sl_string){word, size}, NULL, st));
        if (!word[size]) return SL_OK;
    }
}

static sl_code add_kept(sl_inputs *inputs, sl_words columns, sl_status *st) {
    sl_source *host = first_table(inputs);
    SL_EACH (source, inputs->sources) {
        if (!host && source->reader == &sl_reader_lines && streams(source)) host = source;
    }
    if (!host)
        return sl_fail(st, SL_INVALID_INPUT,
                       "--keep needs a file with columns, such as CSV or JSON Lines, for an input "
                       "with rows");
    const char **names =
        sl_region_copy(&inputs->region, columns.items, columns.count * sizeof *names);
    for (size_t i = 0; i < columns.count; i++) {
        const sl_pick pick = {inputs->kept.items[i], .slot = inputs->count + i};
        if (!names || !sl_array_push(&host->picks, pick)) return sl_no_memory(st);
        host->picks.items[host->picks.count - 1].columns = (sl_words){names + i, 1};
    }
    return SL_OK;
}

static bool reads_pictures(const sl_inputs *inputs) {
    const sl_source *table = first_table(inputs);
    return table && table->reader == &sl_reader_pictures && strcmp(*table->paths.items, "-") != 0;
}

static sl_code bind(sl_inputs *inputs, const sl_file_choices *choices, sl_words *kept_columns,
                    sl_status *st) {
    const char *unnamed = NULL;
    SL_TRY(bind_files(inputs, choices->files, &unnamed, st));
    SL_TRY(bind_columns(inputs, choices->columns, st));
    SL_EACH (word, choices->keep) SL_TRY(list_kept(inputs, *word, kept_columns, st));
    SL_TRY(sl_inputs_assign(inputs, unnamed, st));
    if (choices->keeps_names && inputs->kept.count == 0 && reads_pictures(inputs))
        SL_TRY(list_kept(inputs, "file", kept_columns, st));
    return inputs->kept.count > 0 ? add_kept(inputs, *kept_columns, st) : SL_OK;
}

sl_code sl_inputs_open(sl_inputs *inputs, const sl_input_type types[], size_t type_count,
                       const sl_file_choices *choices, sl_status *st) {
    SL_TRY(sl_inputs_init(inputs, types, type_count, st));
    inputs->dialect = choices->dialect;
    sl_words kept_columns = {0};
    sl_code code = bind(inputs, choices, &kept_columns, st);
    sl_free(kept_columns.items);
    SL_TRY(code);
    SL_TRY(sl_inputs_open_files(inputs, st));
    return sl_inputs_read_headers(inputs, st);
}
