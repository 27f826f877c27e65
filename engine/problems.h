/* Everything that is wrong with a config or model, collected so that it is reported at once. */
#pragma once

#include "engine/array.h"
#include "engine/units.h"

typedef struct {
    const char *file; /* may be NULL */
    int line, column; /* from 1; 0 where the file has no lines */
} sl_place;

/* A zeroed list is empty. */
typedef struct {
    SL_ARRAY(char *) lines; /* "file:line:column: message" */
    size_t count;           /* also counts those that were too many to keep */
} sl_problems;

/* Adds a problem and returns SL_INVALID_INPUT. */
sl_code sl_problem(sl_problems *problems, sl_place place, const char *format, ...) SL_PRINTF(3, 4);
/* A last line about those that have none of their own; empty if all have. */
sl_text sl_problems_unlisted(const sl_problems *problems);
void sl_problems_deinit(sl_problems *problems);

/* Finds the nearest valid spelling: start with {.word = ...} and offer each valid name. */
typedef struct {
    const char *word;
    int distance;
    char hint[96]; /* "; did you mean 'x'?", or empty while nothing is near */
} sl_speller;

void sl_speller_offer(sl_speller *speller, const char *name);
