#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "cli/flags.h"
#include "cli/reload.h"
#include "cli/tracing.h"
#include "engine/log.h"
#include "formats/loaded.h"

#define COMMANDS(X)                                                                                \
    X(serve)                                                                                       \
    X(run)                                                                                         \
    X(check)                                                                                       \
    X(explain)                                                                                     \
    X(bench)                                                                                       \
    X(top)                                                                                         \
    X(pull)                                                                                        \
    X(devices)                                                                                     \
    X(ops)                                                                                         \
    X(schema)

#define DECLARE(name) extern const sl_command sl_command_##name;
#define LIST(name) &sl_command_##name,

COMMANDS(DECLARE)
static const sl_command *const commands[] = {COMMANDS(LIST)};

static void print_overview(FILE *out) {
    fprintf(out, "usage: sluice COMMAND ...\n\n");
    for (size_t i = 0; i < SL_COUNT_OF(commands); i++)
        fprintf(out, "  %-9s%s\n", commands[i]->name, commands[i]->summary);
    fprintf(
        out,
        "\nA TARGET is a pipeline file, an .onnx file, a model folder or hf:ORG/NAME[@REVISION];\n"
        "NAME=TARGET names it. `sluice COMMAND --help` lists a command's flags.\n");
}

/* An idle OpenMP team spins for some 10 ms, on cores that it has given back by then. libgomp reads
 * the limit only as it is loaded, so the program starts again with one of about 0.1 ms. */
static void bound_team_spinning(char *argv[]) {
    char self[PATH_MAX];
    size_t size = sizeof self;
    if (getenv("GOMP_SPINCOUNT") || getenv("OMP_WAIT_POLICY") || uv_exepath(self, &size) != 0)
        return;
    if (setenv("GOMP_SPINCOUNT", "5000", 1) == 0) execv(self, argv);
}

static int run_traced(const sl_command *command, sl_invocation *call) {
    int exit_status = sl_cli_begin_trace(call);
    if (exit_status == SL_EXIT_DONE) exit_status = command->main(call);
    return sl_cli_end_trace(call, exit_status);
}

static int run_command(const sl_command *command, char *argv[]) {
    sl_status st;
    sl_invocation call = {.target = {.progress = true, .scheduler = &call.scheduler}};
    bool help = false;
    int exit_status = SL_EXIT_DONE;
    if (command->reloads) sl_reload_hold_signal(true);
    if (command->computes) bound_team_spinning(argv);
    if (sl_invocation_parse(&call, command, argv + 2, &help, &st) != SL_OK)
        exit_status = sl_cli_fail(&st);
    else if (help)
        sl_command_help(command);
    else
        exit_status = run_traced(command, &call);
    sl_invocation_deinit(&call, command);
    return exit_status;
}

static int dispatch(char *argv[]) {
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0) {
        printf("sluice %s\n", SL_VERSION);
        return SL_EXIT_DONE;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_overview(stdout);
        return SL_EXIT_DONE;
    }
    sl_speller speller = {.word = word};
    for (size_t i = 0; i < SL_COUNT_OF(commands); i++) {
        if (strcmp(commands[i]->name, word) == 0) return run_command(commands[i], argv);
        sl_speller_offer(&speller, commands[i]->name);
    }
    return sl_cli_wrong("there is no command '%s'%s", word,
                        speller.hint[0] ? speller.hint : "; `sluice --help` lists them");
}

int main(int argc, char *argv[]) {
#ifdef __SANITIZE_THREAD__
    /* gcc 12's TSan makes room for signals in the first call that may block, and loses one that
     * comes meanwhile. */
    usleep(0);
#endif
    if (argc < 2) {
        print_overview(stderr);
        return SL_EXIT_WRONG;
    }
    sl_loaded_begin();
    int exit_status = dispatch(argv);
    sl_loaded_end();
    if (exit_status != SL_EXIT_DONE || (fflush(stdout) == 0 && !ferror(stdout))) return exit_status;
    sl_log(SL_LOG_ERROR, "cannot write to standard output: %s", strerror(errno));
    return SL_EXIT_FAILED;
}
