/* ${NAME} and ${NAME:-default} in a config's text. $${ stands for ${ itself. */
#pragma once

#include "engine/array.h"
#include "engine/status.h"

typedef SL_ARRAY(char) sl_characters;

/* Overwrites *out with the terminated result. Fails with SL_TOO_LARGE past limit_bytes. */
sl_code sl_variables_expand(const char *text, size_t limit_bytes, sl_characters *out,
                            sl_status *st);
/* Likewise gives the text that expands to `text`. */
sl_code sl_variables_escape(const char *text, sl_characters *out, sl_status *st);
