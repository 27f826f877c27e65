/* What --log-level and --log-format choose. */
#pragma once

#include "engine/status.h"

/* Before any other thread runs. One that is right takes effect even if the other is wrong. */
sl_code sl_cli_set_logging(const char *level, const char *format, sl_status *st);
/* If so, nothing but the log may write to standard error. */
bool sl_cli_logs_json(void);
