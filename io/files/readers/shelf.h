/* Where the readers of records put rows between scanning and taking. A reader adds one row's values
 * to the picks and then shelves it. Lack of memory shows only then. */
#pragma once

#include "engine/units.h"
#include "io/files/reader.h"

/* Gives every pick the type that it has before a row has shown more, and the places theirs: int64
 * for line numbers, or strings for names. */
void sl_shelf_open(sl_source *source, sl_dtype places);
/* Whether a scan should add another row. */
bool sl_shelf_has_room(sl_source *source, int64_t wanted);

/* The type of an input's rows if each is made of `count` values; false if none can be. */
bool sl_pick_shape(const sl_pick *pick, int64_t count, sl_tensor *out_type);

void sl_pick_text(sl_pick *pick, sl_string text);
/* Ends a text whose bytes were added to `data`. */
void sl_pick_end_text(sl_pick *pick);
/* Room for one number, or NULL. */
void *sl_pick_number(sl_pick *pick);
/* Mends text that is not UTF-8. */
void sl_pick_keep(sl_pick *pick, sl_kept_kind kind, sl_string text);

/* Ends the row, filling in what it lacks. If `why` is a failure the row is bad. With names for
 * places, its name was added to them, and `line` is not used. */
sl_code sl_shelve(sl_source *source, int64_t line, const sl_status *why, sl_status *st);
sl_code sl_shelf_take(sl_source *source, sl_haul *haul, sl_status *st); /* as a reader's */

/* For a format with the same few columns in every file: sets the one cell of each pick that names a
 * column. `names` ends with NULL. */
sl_code sl_find_fixed_columns(sl_source *source, const char *const names[], sl_status *st);
/* Text from a file, quoted for a message and cut if it is long. */
sl_text sl_excerpt(sl_string text);
