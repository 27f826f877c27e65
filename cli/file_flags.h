/* The flags that say how input files are read, for every command that takes --input. */
#pragma once

#include "cli/command.h"
#include "io/files/inputs.h"

/* Entries of a table of flags whose settings begin with an sl_file_choices. */
#define SL_FILE_FLAG(field) offsetof(sl_file_choices, field)
// clang-format off
#define SL_FILE_FLAGS                                                                              \
    {"column", SL_FLAG_TEXTS, SL_FILE_FLAG(columns), "[NAME=]COLUMN", NULL,                        \
     "the column or field for an input, or several as A,B or FIRST..LAST; by default its name"},   \
    {"format", SL_FLAG_TEXT, SL_FILE_FLAG(dialect.format), "FORMAT", NULL,                         \
     "lines, csv, tsv, jsonl or files: what an input holds, where its name does not tell"},        \
    {"delimiter", SL_FLAG_TEXT, SL_FILE_FLAG(dialect.delimiter), "CHARACTER", NULL,                \
     "what parts the cells of a CSV file, such as ';' or tab; by default its header shows that"},  \
    {"decimal", SL_FLAG_TEXT, SL_FILE_FLAG(dialect.decimal), "MARK", NULL,                         \
     "the decimal mark of a CSV file: '.' or ','"},                                                \
    {"skip-lines", SL_FLAG_COUNT, SL_FILE_FLAG(dialect.skip_lines), "N", NULL,                     \
     "pass over the lines above a CSV file's header"},                                             \
    {"no-header", SL_FLAG_SWITCH, SL_FILE_FLAG(dialect.no_header), NULL, NULL,                     \
     "a CSV file begins with a row, and its columns are called 1, 2, 3 and so on"},                \
    {"no-quotes", SL_FLAG_SWITCH, SL_FILE_FLAG(dialect.no_quotes), NULL, NULL,                     \
     "a quote in a CSV file is a character like any other"}
// clang-format on
