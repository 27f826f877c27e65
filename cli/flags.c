#include "cli/flags.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/logging.h"
#include "engine/alloc.h"
#include "engine/log.h"

#define AT(field) offsetof(sl_invocation, field)

static const sl_flag loading_flags[] = {
    {"cores", SL_FLAG_CORES, AT(scheduler.cores), "LIST", NULL,
     "The cores to use, such as 0-3,8; all by default"},
    {"device", SL_FLAG_TEXT, AT(target.device), "DEVICE", "cpu",
     "cpu, opencl, openvino, xpu or npu; or one that `sluice devices` lists"},
    {"precision", SL_FLAG_TEXT, AT(target.precision), "P", "f32",
     "f32, bf16 or int8: the arithmetic of products with weights"},
    {"pooling", SL_FLAG_TEXT, AT(target.pooling), "MODE", NULL,
     "mean or cls, for a model folder that does not say"},
    {"no-fuse", SL_FLAG_SWITCH, AT(target.no_fuse), NULL, NULL,
     "Run the nodes as they were written"},
    {"without-rule", SL_FLAG_TEXTS, AT(target.without_rules), "NAME", NULL,
     "Leave out one fusion rule; may be repeated"},
    {"no-tune", SL_FLAG_SWITCH, AT(target.no_tune), NULL, NULL,
     "Choose the kernels of matrix products without timing them"},
    {"stage-per-node", SL_FLAG_SWITCH, AT(target.stage_per_node), NULL, NULL,
     "No fusion, and a ring after every node"},
    {"memory", SL_FLAG_SIZE, AT(scheduler.memory_bytes), "SIZE", NULL,
     "Working memory in all; by default half of the cgroup's or the machine's"},
    {"max-requests", SL_FLAG_COUNT, AT(scheduler.max_requests), "N", "16384",
     "Requests admitted at once"},
    {"max-streams", SL_FLAG_COUNT, AT(scheduler.max_streams), "N", "65536",
     "Streams that hold state at once"},
    {"stream-timeout", SL_FLAG_DURATION, AT(scheduler.stream_idle_ns), "TIME", "5m",
     "How long an idle stream keeps its state"},
    {"team", SL_FLAG_COUNT, AT(scheduler.max_team), "N", "8",
     "The most cores that a lone batch may use"},
    {"no-node-times", SL_FLAG_SWITCH, AT(scheduler.no_node_times), NULL, NULL,
     "Do not measure the time that each node takes"},
    {"log-level", SL_FLAG_TEXT, AT(log_level), "LEVEL", "info",
     "debug, info, warning or error: the least that is logged"},
    {"log-format", SL_FLAG_TEXT, AT(log_format), "FORMAT", "text",
     "text, or json for one object a line"},
    {0},
};

static const sl_flag computing_flags[] = {
    {"trace", SL_FLAG_TEXT, AT(trace_path), "FILE", NULL,
     "At the end, write a Chrome/Perfetto trace of batches on their cores and streams"},
    {"trace-limit", SL_FLAG_COUNT, AT(trace_limit), "N", "100000",
     "The trace keeps this many of the latest events"},
    {0},
};

/* A table of flags and the struct that it fills. */
typedef struct {
    const sl_flag *flags;
    char *base;
} flag_set;

enum { SETS = 3 };

static void list_sets(sl_invocation *call, const sl_command *command, flag_set out[SETS]) {
    static const sl_flag none[] = {{0}};
    out[0] = (flag_set){command->flags ? command->flags : none, call->settings};
    out[1] = (flag_set){command->loads ? loading_flags : none, (char *)call};
    out[2] = (flag_set){command->computes ? computing_flags : none, (char *)call};
}

static sl_code parse_count(const char *text, int64_t *out_count, sl_status *st) {
    char *end;
    errno = 0;
    *out_count = strtoll(text, &end, 10);
    if (!*end && !errno && *out_count >= 1) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "'%.60s' is not a whole number from 1 up", text);
}

static sl_code parse_number(const char *text, double *out_number, sl_status *st) {
    char *end;
    *out_number = strtod(text, &end);
    if (!*end && isfinite(*out_number) && *out_number > 0) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "'%.60s' is not a number above 0", text);
}

static sl_code store(const sl_flag *flag, void *field, const char *text, sl_status *st) {
    switch (flag->kind) {
    case SL_FLAG_SWITCH: *(bool *)field = true; return SL_OK;
    case SL_FLAG_TEXT: *(const char **)field = text; return SL_OK;
    case SL_FLAG_TEXTS: return sl_array_push((sl_words *)field, text) ? SL_OK : sl_no_memory(st);
    case SL_FLAG_COUNT: return parse_count(text, field, st);
    case SL_FLAG_NUMBER: return parse_number(text, field, st);
    case SL_FLAG_SIZE: return sl_parse_size(text, field, st);
    case SL_FLAG_DURATION: return sl_parse_duration(text, field, st);
    case SL_FLAG_CORES: return sl_parse_cores(text, field, st);
    }
    return SL_OK;
}

/* Reads **words, which is --NAME or --NAME=VALUE, and moves on to its value if that is apart. */
static sl_code parse_flag(const flag_set sets[SETS], char *const **words, sl_status *st) {
    const char *word = **words + strspn(**words, "-"), *equals = strchr(word, '=');
    sl_text name = {""};
    sl_text_append(&name, "%.*s", (int)strcspn(word, "="), word);
    sl_speller speller = {.word = name.text};
    for (int s = 0; s < SETS; s++) {
        for (const sl_flag *flag = sets[s].flags; flag->name; flag++) {
            sl_speller_offer(&speller, flag->name);
            if (strcmp(flag->name, name.text) != 0) continue;
            bool wants_value = flag->kind != SL_FLAG_SWITCH;
            if (equals && !wants_value)
                return sl_fail(st, SL_INVALID_INPUT, "--%s takes no value", flag->name);
            const char *value = equals ? equals + 1 : wants_value ? (*words)[1] : "";
            if (!value)
                return sl_fail(st, SL_INVALID_INPUT, "--%s needs a value: %s", flag->name,
                               flag->value);
            *words += wants_value && !equals;
            if (store(flag, sets[s].base + flag->offset, value, st) != SL_OK)
                return sl_context(st, "--%s", flag->name);
            return SL_OK;
        }
    }
    return sl_fail(st, SL_INVALID_INPUT, "there is no flag --%s%s", name.text, speller.hint);
}

/* Reads on after a wrong flag, since a later one may say how that is to be logged. */
static sl_code parse_words(sl_invocation *call, const flag_set sets[SETS], char *const words[],
                           bool *out_help, sl_status *st) {
    sl_code code = SL_OK;
    sl_status later;
    for (bool flags_end = false; *words; words++) {
        bool is_flag = !flags_end && (*words)[0] == '-' && (*words)[1];
        *out_help = is_flag && (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0);
        if (*out_help) break;
        if (is_flag && strcmp(*words, "--") == 0)
            flags_end = true;
        else if (is_flag && code == SL_OK)
            code = parse_flag(sets, &words, st);
        else if (is_flag)
            parse_flag(sets, &words, &later);
        else if (!sl_array_push(&call->operands, *words))
            return sl_no_memory(st);
    }
    return code;
}

/* On a terminal, a download's progress is a bar, which is drawn past the log. */
static sl_code start_logging(sl_invocation *call, sl_status *st) {
    SL_TRY(sl_cli_set_logging(call->log_level, call->log_format, st));
    if (!sl_log_enabled(SL_LOG_INFO) || (sl_cli_logs_json() && isatty(STDERR_FILENO)))
        call->target.progress = false;
    return SL_OK;
}

sl_code sl_invocation_parse(sl_invocation *call, const sl_command *command, char *const words[],
                            bool *out_help, sl_status *st) {
    flag_set sets[SETS];
    call->settings = sl_calloc(1, command->settings_size);
    if (!call->settings) return sl_no_memory(st);
    list_sets(call, command, sets);
    for (int s = 0; s < SETS; s++)
        for (const sl_flag *flag = sets[s].flags; flag->name; flag++)
            if (flag->preset) SL_TRY(store(flag, sets[s].base + flag->offset, flag->preset, st));

    sl_status later;
    sl_code code = parse_words(call, sets, words, out_help, st);
    if (command->loads) {
        sl_code logging = start_logging(call, code == SL_OK ? st : &later);
        if (code == SL_OK) code = logging;
    }
    if (code != SL_OK || *out_help) return code;
    if (call->operands.count >= command->min_operands &&
        call->operands.count <= command->max_operands)
        return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "usage: sluice %s %s", command->name, command->usage);
}

void sl_invocation_deinit(sl_invocation *call, const sl_command *command) {
    for (const sl_flag *flag = command->flags; call->settings && flag && flag->name; flag++)
        if (flag->kind == SL_FLAG_TEXTS)
            sl_free(((sl_words *)((char *)call->settings + flag->offset))->items);
    sl_free(call->target.without_rules.items);
    sl_free(call->settings);
    sl_free(call->operands.items);
}

void sl_command_help(const sl_command *command) {
    flag_set sets[SETS];
    list_sets(&(sl_invocation){0}, command, sets);
    printf("usage: sluice %s %s\n\n%s\n", command->name, command->usage, command->summary);
    for (int s = 0; s < SETS; s++) {
        if (sets[s].flags->name) printf("\n");
        for (const sl_flag *flag = sets[s].flags; flag->name; flag++) {
            int width = printf("  --%s %s", flag->name, flag->value ? flag->value : "");
            printf("%*s%s", SL_MAX(28 - width, 2), "", flag->summary);
            printf(flag->preset ? " (default %s)\n" : "\n", flag->preset);
        }
    }
}
