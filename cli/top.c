/* sluice top: what the dashboard shows, in a terminal. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "io/net/token.h"
#include "io/top/top.h"

typedef struct {
    const char *connect, *token_file, *pipeline;
    bool once;
} settings;

static const sl_flag flags[] = {
    {"connect", SL_FLAG_TEXT, offsetof(settings, connect), "ADDR", SL_DEFAULT_LISTEN,
     "The server's socket, as HOST:PORT or unix:PATH, or its http:// or https:// address"},
    {"token-file", SL_FLAG_TEXT, offsetof(settings, token_file), "FILE", NULL,
     "Holds that server's token; by default it is SLUICE_TOKEN, if that is set"},
    {"pipeline", SL_FLAG_TEXT, offsetof(settings, pipeline), "NAME", NULL,
     "The pipeline to show in detail; by default the busiest, or all in a report"},
    {"once", SL_FLAG_SWITCH, offsetof(settings, once), NULL, NULL,
     "Print one plain report and exit, as when the output is not a terminal"},
    {0},
};

static bool can_draw(void) {
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

static int top(const sl_invocation *call) {
    const settings *given = call->settings;
    char token[SL_MAX_TOKEN_BYTES + 1];
    sl_status st;
    if (sl_token_read(given->token_file, token, &st) != SL_OK) return sl_cli_fail(&st);
    signal(SIGPIPE, SIG_IGN);
    sl_top_settings wanted = {given->connect, token, given->pipeline, !given->once && can_draw()};
    return sl_top_run(&wanted, &st) == SL_OK ? SL_EXIT_DONE : sl_cli_fail(&st);
}

const sl_command sl_command_top = {
    .name = "top",
    .usage = "[--connect ADDR] [--token-file FILE] [--pipeline NAME] [--once]",
    .summary = "Watch a running server: its speed, its bottleneck, and what fusion bought",
    .flags = flags,
    .settings_size = sizeof(settings),
    .main = top,
};
