/* Reading a command line by a command's tables, and printing them as help. */
#pragma once

#include "cli/command.h"

/* On a zeroed invocation; sl_invocation_deinit is due even after a failure. Sets *out_help instead
 * of failing where the words ask for help. It sets up the log as they say, even if it fails. */
sl_code sl_invocation_parse(sl_invocation *call, const sl_command *command, char *const words[],
                            bool *out_help, sl_status *st);
void sl_invocation_deinit(sl_invocation *call, const sl_command *command);
void sl_command_help(const sl_command *command);
