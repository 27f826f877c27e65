/* What a command is: one sl_command in one file, and a line in main.c's table. */
#pragma once

#include "api/target.h"
#include "engine/service.h"
#include "scheduler/scheduler.h"

#define SL_DEFAULT_LISTEN "127.0.0.1:7400"

enum { SL_EXIT_DONE = 0, SL_EXIT_FAILED = 1, SL_EXIT_WRONG = 2 };

typedef enum {
    SL_FLAG_SWITCH,   /* bool */
    SL_FLAG_TEXT,     /* const char * */
    SL_FLAG_TEXTS,    /* sl_words; the flag may be repeated */
    SL_FLAG_COUNT,    /* int64_t, at least 1 */
    SL_FLAG_NUMBER,   /* double, above 0 */
    SL_FLAG_SIZE,     /* int64_t bytes */
    SL_FLAG_DURATION, /* int64_t nanoseconds */
    SL_FLAG_CORES,    /* sl_cores */
} sl_flag_kind;

/* A table of flags ends with a zeroed entry. */
typedef struct {
    const char *name; /* without dashes */
    sl_flag_kind kind;
    size_t offset;      /* in the command's settings, which start out zeroed */
    const char *value;  /* what the help calls its value */
    const char *preset; /* the default as a user would type it, or NULL */
    const char *summary;
} sl_flag;

typedef struct {
    sl_words operands;
    void *settings;                     /* the command's own */
    sl_target_settings target;          /* if the command loads targets */
    sl_scheduler_settings scheduler;    /* likewise */
    const char *log_level, *log_format; /* likewise */
    const char *trace_path;             /* if it computes */
    int64_t trace_limit;
} sl_invocation;

typedef struct {
    const char *name, *usage, *summary;
    size_t min_operands, max_operands;
    const sl_flag *flags; /* may be NULL */
    size_t settings_size;
    bool loads;    /* takes the flags that every loaded target does */
    bool computes; /* runs pipelines */
    bool reloads;  /* on SIGHUP, which waits until the command lets it through */
    int (*main)(const sl_invocation *call); /* returns the exit status */
} sl_command;

/* Logs a failure; returns SL_EXIT_WRONG if the user's input caused it, else SL_EXIT_FAILED. */
int sl_cli_fail(const sl_status *st);
/* Logs what is wrong with the command line and returns SL_EXIT_WRONG. */
int sl_cli_wrong(const char *format, ...) SL_PRINTF(1, 2);
/* Prints and ends the list; returns the exit status that it earns. */
int sl_cli_report(sl_problems *problems);

/* How many cores the command computes on. */
int sl_cli_cores(const sl_invocation *call);

/* Plans every operand, on any thread. The caller releases the plans, of which some are NULL if
 * there are problems. */
void sl_cli_plan_all(const sl_invocation *call, sl_plan *plans[], sl_problems *problems);
/* These return the exit status. The first plans every operand, and the second takes those plans and
 * starts a scheduler for them on `loop`. The third does both. */
int sl_cli_load(const sl_invocation *call, sl_plan ***out_plans);
int sl_cli_schedule(const sl_invocation *call, sl_plan **plans, struct uv_loop_s *loop,
                    sl_scheduler **out_scheduler);
int sl_cli_start(const sl_invocation *call, struct uv_loop_s *loop, sl_scheduler **out_scheduler);
