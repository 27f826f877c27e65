/* Lines for whoever runs the program, on standard error. Any thread may log. */
#pragma once

#include "engine/status.h"

typedef enum { SL_LOG_INFO, SL_LOG_WARNING, SL_LOG_ERROR } sl_log_level;

/* Writes one line. Control characters are escaped, so users' text cannot forge another. */
void sl_log(sl_log_level level, const char *format, ...) SL_PRINTF(2, 3);

/* Copies as much of the text as fits, with control characters written as \xNN. */
void sl_escape_controls(char *out, size_t out_size, const char *text);
