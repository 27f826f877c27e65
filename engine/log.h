/* Lines for whoever runs the program, by default on standard error. Any thread may call these. */
#pragma once

#include "engine/status.h"

typedef enum { SL_LOG_DEBUG, SL_LOG_INFO, SL_LOG_WARNING, SL_LOG_ERROR } sl_log_level;

/* Writes one line, if its level is enabled. Control characters are escaped, so users' text cannot
 * forge another. */
void sl_log(sl_log_level level, const char *format, ...) SL_PRINTF(2, 3);
/* For a caller whose arguments cost something to make. */
bool sl_log_enabled(sl_log_level level);

/* The least level that is enabled; at first SL_LOG_INFO. */
void sl_log_set_level(sl_log_level least);
const char *sl_log_level_name(sl_log_level level);

/* Gets each enabled message as it was formatted: with no prefix or newline, and nothing escaped.
 * Calls come from any thread, but one at a time. It must not log or set the sink. */
typedef void sl_log_sink(void *context, sl_log_level level, const char *message);
/* NULL restores text on standard error. Once this returns, the old sink is no longer in use. */
void sl_log_set_sink(sl_log_sink *sink, void *context);

/* Copies as much of the text as fits, with control characters written as \xNN. */
void sl_escape_controls(char *out, size_t out_size, const char *text);
