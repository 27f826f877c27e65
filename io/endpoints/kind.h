/* What a kind of source or sink is: one sl_endpoint_kind in one file, and a line in kinds.c. */
#pragma once

#include "engine/endpoint.h"
#include "io/files/reader.h"

typedef enum {
    SL_OPTION_PATH,
    SL_OPTION_INPUT_PATHS, /* a path, or a map from the pipeline's inputs to paths */
    SL_OPTION_COLUMNS, /* a name or a list of them, or a map from the pipeline's inputs to those */
    SL_OPTION_TEXT,
    SL_OPTION_COUNT, /* from 0 */
    SL_OPTION_DURATION,
    SL_OPTION_FLAG, /* kept as "true" or "false" */
    SL_OPTION_CHOICE,
    SL_OPTION_INPUT,   /* the name of one */
    SL_OPTION_OUTPUTS, /* a name, or a list of them */
    SL_OPTION_SOURCES, /* likewise */
} sl_option_type;

/* A table of options has up to 12, and ends with a zeroed entry. */
typedef struct {
    const char *key;
    sl_option_type type;
    bool required;
    const char *const *choices; /* ends with NULL */
} sl_option;

/* Options that mean the same for every kind that lists them. */
extern const char *const sl_sink_formats[];
#define SL_SOURCE_OPTIONS                                                                          \
    { "input", SL_OPTION_INPUT }
// clang-format off
#define SL_TABLE_OPTIONS                                                                           \
    {"column", SL_OPTION_COLUMNS},                                                                 \
    {"format", SL_OPTION_CHOICE, .choices = sl_input_formats},                                     \
    {"delimiter", SL_OPTION_TEXT},                                                                 \
    {"decimal", SL_OPTION_CHOICE, .choices = sl_decimal_marks},                                    \
    {"skip_lines", SL_OPTION_COUNT},                                                               \
    {"header", SL_OPTION_FLAG},                                                                    \
    {"quotes", SL_OPTION_FLAG}
// clang-format on
#define SL_SINK_OPTIONS                                                                            \
    {"format", SL_OPTION_CHOICE, .choices = sl_sink_formats}, {"outputs", SL_OPTION_OUTPUTS}, {    \
        "sources", SL_OPTION_SOURCES                                                               \
    }

struct sl_intake;
struct sl_outlet;

typedef struct {
    const char *name;
    const sl_option *options;
    /* A source of rows has the first and their sink the second. They say what to open, and open
     * nothing. */
    sl_code (*bind)(struct sl_intake *intake, sl_status *st);
    sl_code (*aim)(struct sl_outlet *outlet, sl_status *st);
} sl_endpoint_kind;

/* Both end with NULL. */
extern const sl_endpoint_kind *const sl_source_kinds[], *const sl_sink_kinds[];

/* Of an endpoint that a pipeline file has declared. */
const sl_endpoint_kind *sl_kind_of(const sl_endpoint *endpoint,
                                   const sl_endpoint_kind *const kinds[]);
