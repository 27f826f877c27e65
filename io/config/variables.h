/* ${NAME} and ${NAME:-default} in a config's text. $${ stands for ${ itself. */
#pragma once

#include "io/config/document.h"

typedef SL_ARRAY(char) sl_characters;

/* How many bytes at the start of `text` could be a variable's name. */
size_t sl_variables_name_size(const char *text);
/* The parameter, if `text` is ${NAME} alone and names one; else NULL. */
const sl_yaml *sl_variables_whole(const char *text, const sl_map *parameters);
/* Reads the environment; *out_value is NULL if the variable is not set. */
sl_code sl_variables_getenv(const char *name, const char **out_value, sl_status *st);

/* Overwrites *out with the terminated result. Fails with SL_TOO_LARGE past limit_bytes, and with
 * SL_UNAVAILABLE for a parameter whose problem is reported already. */
sl_code sl_variables_expand(const char *text, const sl_map *parameters, size_t limit_bytes,
                            sl_characters *out, sl_status *st);
/* Likewise gives the text that expands to `text`. */
sl_code sl_variables_escape(const char *text, sl_characters *out, sl_status *st);
