/* The `state` section. A state is built like a node, when something first reads it, and is joined
 * to its next value once all nodes are there. */
#pragma once

#include "io/config/loader.h"

/* state.c */
void sl_load_states(sl_loader *loader, sl_yaml *section); /* defines the names */
bool sl_is_state(const sl_definition *definition);
void sl_build_state(sl_loader *loader, sl_definition *state); /* after its anchors */
void sl_close_states(sl_loader *loader);

/* state_rows.c: which rows a state has one entry for. */

/* A list of references that tell: its `rows_of`, or else what its cycle reads from outside. NULL if
 * there are none. */
const sl_yaml *sl_state_anchors(sl_loader *loader, sl_definition *state);
/* A value that has those rows on axis 0. */
sl_value *sl_state_rows(sl_loader *loader, sl_definition *state);
