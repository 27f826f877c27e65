/* libsluice through its header, with the plugin of tests/nodes/plugin. */
#include "tests/support.h"

#include <dirent.h>
#include <fenv.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/sluice.h"

enum { MS = 1000000, THREADS = 4, EACH = 300 };

#define ROWS "{dtype: int64, shape: [rows]}"
#define SHIFT(group)                                                                               \
    "plugins: ['${PROBES}']\ninputs: {x: " ROWS "}\ngroups: {g: " group "}\n"                      \
    "nodes: {n: {op: probe_shift, input: x, group: g}}\noutputs: {y: n.y, batch: n.batch}"

enum { ECHO, PAIRS, SUMS, TEXTS, BROKEN, IDLE, FILES };
static const char *const files[FILES][2] = {
    [ECHO] = {"echo.yaml", SHIFT("{}")},
    /* A request of one row stays open until another comes. */
    [PAIRS] = {"pairs.yaml", SHIFT("{replicas: 1, batch: {max_rows: 2, wait: 600s}}")},
    [SUMS] = {"sums.yaml", "inputs: {x: " ROWS "}\noutputs: {y: y}\n"
                           "state: {sum: {dtype: int64, shape: [rows], next: y}}\n"
                           "nodes: {y: {op: add, inputs: [sum, x]}}"},
    [TEXTS] = {"texts.yaml", "plugins: ['${PROBES}']\noutputs: {y: n}\n"
                             "inputs: {x: {dtype: string, shape: [rows, 2]},\n"
                             "         flag: {dtype: bool, shape: any, optional: true}}\n"
                             "nodes: {n: {op: probe_twice, input: x, drop: 1}}"},
    [BROKEN] = {"broken.yaml", "inputs: {x: " ROWS "}\noutputs: {y: z}\nnmae: a"},
    [IDLE] = {"idle.yaml", "inputs: {x: " ROWS "}\noutputs: {y: x}\ngroups: {unused: {}}"},
};
static char folder[] = "/tmp/sluice-library-XXXXXX";

static int write_files(void **state) {
    (void)state;
    char self[PATH_MAX], probes[PATH_MAX];
    if (!realpath("/proc/self/exe", self) || !mkdtemp(folder) || chdir(folder) != 0) return 1;
    snprintf(probes, sizeof probes, "%s/nodes/plugin/libprobes.so", dirname(self));
    for (int i = 0; i < FILES; i++) {
        FILE *file = fopen(files[i][0], "w");
        if (!file) return 1;
        fputs(files[i][1], file);
        fclose(file);
    }
    return setenv("PROBES", probes, 1);
}

static int remove_files(void **state) {
    (void)state;
    for (int i = 0; i < FILES; i++) unlink(files[i][0]);
    return rmdir(folder);
}

static sluice_engine *open_with(sluice_settings settings) {
    const char *targets[] = {files[ECHO][0], files[PAIRS][0], files[SUMS][0], files[TEXTS][0]};
    sluice_engine *engine;
    char *problems;
    settings.size = sizeof settings;
    if (sluice_open(targets, 4, &settings, &engine, &problems) != SLUICE_OK)
        fail_msg("%s", problems);
    assert_null(problems);
    return engine;
}

static const int64_t one = 1;
#define NUMBER(value)                                                                              \
    { "x", SLUICE_INT64, 1, &one, &(int64_t){value}, sizeof(int64_t) }
#define REQUEST(name, value, ...)                                                                  \
    (&(sluice_request){sizeof(sluice_request), name, &(sluice_tensor)NUMBER(value), 1, __VA_ARGS__})

/* Frees the result. Gives its first number, or minus its code. */
static int64_t outcome(sluice_result *result) {
    int64_t value = result->code ? -(int64_t)result->code : *(int64_t *)result->outputs[0].data;
    sluice_result_free(result);
    return value;
}

static int64_t next_outcome(sluice_engine *engine) {
    sluice_result *result;
    sluice_code code = sluice_receive(engine, SLUICE_FOREVER, &result);
    return code ? -(int64_t)code : outcome(result);
}

static int64_t infer(sluice_engine *engine, const sluice_request *request) {
    sluice_result *result;
    sluice_code code = sluice_infer(engine, request, &result);
    return result ? outcome(result) : -(int64_t)code;
}

static int64_t counter(sluice_engine *engine, const char *pipeline, const char *name) {
    char *text = sluice_stats(engine);
    json_t *stats = json_loads(text, 0, NULL);
    json_int_t value = -1;
    json_unpack(stats, "{s:{s:{s:I}}}", "pipelines", pipeline, name, &value);
    json_decref(stats);
    sluice_free(text);
    return value;
}

static void describes_its_pipelines(void **state) {
    (void)state;
    sluice_engine *engine = open_with((sluice_settings){0});
    const sluice_pipeline *texts = sluice_describe(engine, TEXTS);
    assert_string_equal(texts->name, "texts");
    assert_true(texts->input_count == 2 && texts->output_count == 1);
    const sluice_port *x = texts->inputs[0], *flag = texts->inputs[1], *y = texts->outputs[0];
    assert_string_equal(x->name, "x");
    assert_true(x->dtype == SLUICE_STRING && x->rank == 2 && !x->optional);
    assert_true(flag->dtype == SLUICE_BOOL && flag->rank == -1 && flag->optional);
    assert_true(y->shape[0] == -1 && y->shape[1] == 3);
    assert_null(sluice_describe(engine, 4));
    sluice_close(engine);
    assert_string_equal(sluice_dtype_name(SLUICE_BFLOAT16), "bfloat16");
    assert_string_equal(sluice_code_name(SLUICE_STREAM_RESET), "stream_reset");
    assert_string_equal(sluice_code_name(SLUICE_AGAIN), "again");
}

static void results_own_their_data(void **state) {
    (void)state;
    sluice_engine *engine = open_with((sluice_settings){0});
    char word[] = "word";
    sluice_string words[] = {{word, 4}, {NULL, 0}};
    sluice_tensor x = {"x", SLUICE_STRING, 2, (int64_t[]){1, 2}, words, sizeof words};
    sluice_request request = {sizeof request, "texts", &x, 1, .context = word};
    assert_int_equal(sluice_submit(engine, &request, 0), SLUICE_OK);
    word[0] = 'l';
    sluice_result *texts, *chosen;
    assert_int_equal(sluice_receive(engine, SLUICE_FOREVER, &texts), SLUICE_OK);
    assert_int_equal(sluice_infer(engine,
                                  REQUEST("echo", 7, (const char *[]){"batch"}, 1, .context = word),
                                  &chosen),
                     SLUICE_OK);
    sluice_close(engine);

    assert_true(texts->context == word && chosen->context == word);
    assert_string_equal(texts->message, "");
    assert_true(texts->outputs[0].shape[1] == 3 && texts->outputs[0].bytes == 3 * sizeof *words);
    const sluice_string *got = texts->outputs[0].data;
    assert_true(got[1].size == 0 && got[2].size == 4);
    assert_memory_equal(got[2].data, "word", 4);
    assert_int_equal(chosen->output_count, 1);
    assert_string_equal(chosen->outputs[0].name, "batch");
    assert_int_equal(outcome(chosen), 1);
    sluice_result_free(texts);
}

static void refuses(sluice_engine *engine, const sluice_request *request, const char *message) {
    sluice_result *result;
    assert_int_equal(sluice_infer(engine, request, &result), SLUICE_INVALID_INPUT);
    assert_contains(result->message, message);
    assert_int_equal(result->output_count, 0);
    sluice_result_free(result);
}

static void wrong_requests_get_results(void **state) {
    (void)state;
    sluice_engine *engine = open_with((sluice_settings){0});
    const int64_t huge[] = {0, INT64_MAX}, negative = -1;
    const sluice_string torn = {"\xc3", 1}, lost = {NULL, 1};
    const struct {
        sluice_tensor input;
        const char *message;
    } cases[] = {
        {{NULL}, "there is no input ''; the inputs are 'x', 'flag'"},
        {{"x", 99}, "input 'x': there is no dtype 99"},
        {{"x", SLUICE_INT8, 9}, "its rank is 9"},
        {{"x", SLUICE_INT8, 1}, "its shape is NULL"},
        {{"x", SLUICE_INT8, 1, &negative}, "negative or overflows"},
        {{"x", SLUICE_INT64, 2, huge}, "negative or overflows"},
        {{"x", SLUICE_INT64, 1, &one, &one, 4}, "it has 4 bytes, but int64 [1] needs 8"},
        {{"x", SLUICE_INT64, 1, &one, NULL, 8}, "its data is NULL"},
        {{"x", SLUICE_INT64, 1, &one, &one, 8}, "input 'x' is int64, expected string"},
        {{"x", SLUICE_STRING, 0, NULL, &torn, sizeof torn}, "element 0 is not valid UTF-8"},
        {{"x", SLUICE_STRING, 0, NULL, &lost, sizeof lost}, "element 0 is NULL"},
        {{"flag", SLUICE_BOOL, 0, NULL, "\2", 1}, "element 0 is 2, not 0 or 1"},
        {{"flag", SLUICE_BOOL, 0, NULL, "\1", 1}, "input 'x' is missing"},
    };
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++)
        refuses(engine, &(sluice_request){sizeof(sluice_request), "texts", &cases[i].input, 1},
                cases[i].message);
    assert_int_equal(counter(engine, "texts", "failed"), SL_COUNT_OF(cases));
    const sluice_tensor two[] = {NUMBER(1), NUMBER(2)};
    refuses(engine, &(sluice_request){sizeof(sluice_request), "echo", two, 2}, "given twice");
    refuses(engine, REQUEST("echo", 1, (const char *[]){"z"}, 1), "there is no output 'z'");
    refuses(engine, REQUEST("echo", 1, .timeout_ns = -1), "timeout_ns is negative");
    refuses(engine, REQUEST("echo", 1, .stream = ""), "1 to 256 bytes");
    refuses(engine, REQUEST("echo", 1, .flags = SLUICE_END_STREAM), "needs a stream");
    refuses(engine, REQUEST("echo", 1, .flags = 2), "does not know all the flags");
    refuses(engine, REQUEST("echo", -5, 0), "node 'n': -5 < 0");
    assert_int_equal(infer(engine, REQUEST("ecoh", 1, 0)), -SLUICE_NOT_FOUND);
    assert_int_equal(infer(engine, REQUEST(NULL, 1, 0)), -SLUICE_NOT_FOUND);
    sluice_close(engine);
}

static void structs_may_grow(void **state) {
    (void)state;
    sluice_engine *engine = open_with((sluice_settings){0});
    struct {
        sluice_request known;
        int64_t future;
    } later = {*REQUEST("echo", 3, 0)};
    later.known.size = sizeof later;
    assert_int_equal(infer(engine, &later.known), 3);
    later.future = 1;
    assert_int_equal(sluice_submit(engine, &later.known, 0), SLUICE_MISUSE);
    later.known.size = 0;
    assert_int_equal(sluice_submit(engine, &later.known, 0), SLUICE_MISUSE);
    assert_int_equal(sluice_submit(engine, NULL, 0), SLUICE_MISUSE);
    sluice_close(engine);
}

static void cannot_open(const char *first, const char *second, const sluice_settings *settings,
                        sluice_code code, const char *message) {
    sluice_engine *engine;
    char *problems;
    const char *targets[] = {first, second};
    assert_int_equal(sluice_open(targets, second ? 2 : 1, settings, &engine, &problems), code);
    assert_null(engine);
    assert_contains(problems, message);
    sluice_free(problems);
}

static void load_problems_come_as_text(void **state) {
    (void)state;
    const char *echo = files[ECHO][0];
    const sluice_code wrong = SLUICE_INVALID_INPUT;
    const size_t size = sizeof(sluice_settings);
    cannot_open(files[BROKEN][0], "absent", NULL, wrong, "did you mean 'name'?\nabsent: No such");
    cannot_open(echo, echo, NULL, wrong, "another target is named 'echo' too");
    cannot_open(echo, NULL, &(sluice_settings){size, .cores = "x"}, wrong, "cores: ");
    cannot_open(echo, NULL, &(sluice_settings){size, .cores = "1023"}, wrong, "core 1023 is not");
    cannot_open(echo, NULL, &(sluice_settings){size, .precision = "f8"}, wrong, "not 'f8'");
    cannot_open(echo, NULL, &(sluice_settings){size, .team = -1}, wrong, "team is negative");
    cannot_open(echo, NULL, &(sluice_settings){0}, SLUICE_MISUSE, "sizeof(sluice_settings)");
    cannot_open(NULL, NULL, NULL, SLUICE_MISUSE, "a target is NULL");
}

static void unreceived_results_push_back(void **state) {
    (void)state;
    /* A request of `echo` has 24 bytes, and its result 16. */
    const sluice_settings limits[] = {{.max_open_requests = 2}, {.max_open_bytes = 32}};
    for (int i = 0; i < 2; i++) {
        sluice_engine *engine = open_with(limits[i]);
        sluice_result *none;
        assert_int_equal(sluice_receive(engine, MS, &none), SLUICE_AGAIN);
        for (int n = 1; n <= 2; n++)
            assert_int_equal(sluice_submit(engine, REQUEST("echo", n, .stream = "s"), 0),
                             SLUICE_OK);
        assert_int_equal(sluice_submit(engine, REQUEST("echo", 9, 0), 0), SLUICE_AGAIN);
        assert_int_equal(sluice_submit(engine, REQUEST("echo", 9, 0), MS), SLUICE_AGAIN);
        assert_int_equal(next_outcome(engine), 1);
        assert_int_equal(sluice_submit(engine, REQUEST("echo", 3, 0), 0), SLUICE_OK);
        sluice_close(engine); /* with two results left to free */
    }
}

static void streams_keep_state_and_order(void **state) {
    (void)state;
    sluice_engine *engine = open_with((sluice_settings){0});
    assert_int_equal(infer(engine, REQUEST("sums", 1, .stream = "a")), 1);
    assert_int_equal(infer(engine, REQUEST("sums", 10, .stream = "b")), 10);
    assert_int_equal(infer(engine, REQUEST("sums", 2, .stream = "a", SLUICE_END_STREAM)), 3);
    assert_int_equal(infer(engine, REQUEST("sums", 4, .stream = "a")), 4);

    /* The second is refused at once, yet its result waits for the first one's. */
    sluice_submit(engine, REQUEST("pairs", 5, .stream = "c"), 0);
    sluice_submit(engine, REQUEST("pairs", 0, .timeout_ns = -1, "c"), 0);
    assert_int_equal(counter(engine, "pairs", "failed"), 1);
    assert_int_equal(infer(engine, REQUEST("pairs", 6, 0)), 6);
    assert_int_equal(next_outcome(engine), 5);
    assert_int_equal(next_outcome(engine), -SLUICE_INVALID_INPUT);

    assert_int_equal(infer(engine, REQUEST("pairs", 1, .timeout_ns = MS)), -SLUICE_DEADLINE);
    sluice_close(engine); /* with two streams open */
}

typedef struct {
    sluice_engine *engine;
    int64_t outcome, accepted, nested;
    int calls;
} witness;

static void note(sluice_result *result) {
    witness *w = result->context;
    w->outcome = outcome(result);
    w->calls++;
}

static void *submit_and_wait(void *context) {
    witness *w = context;
    w->outcome = sluice_submit(w->engine, REQUEST("echo", 1, 0), SLUICE_FOREVER);
    return NULL;
}

static void closing_answers_all_and_releases_waiters(void **state) {
    (void)state;
    witness blocked = {open_with((sluice_settings){.max_open_requests = 1})}, called = {0};
    pthread_t thread;
    assert_int_equal(sluice_submit(blocked.engine, REQUEST("pairs", 1, 0), 0), SLUICE_OK);
    assert_int_equal(pthread_create(&thread, NULL, submit_and_wait, &blocked), 0);
    sluice_drain(blocked.engine, MS);
    pthread_join(thread, NULL);
    assert_int_equal(blocked.outcome, SLUICE_CLOSED);
    assert_int_equal(next_outcome(blocked.engine), -SLUICE_UNAVAILABLE);
    assert_int_equal(next_outcome(blocked.engine), -SLUICE_CLOSED);
    assert_int_equal(counter(blocked.engine, "pairs", "dropped"), 1);
    sluice_close(blocked.engine);

    sluice_engine *engine = open_with((sluice_settings){0});
    sluice_submit(engine, REQUEST("pairs", 1, .callback = note, &called), 0);
    sluice_close(engine);
    assert_true(called.calls == 1 && called.outcome == -SLUICE_UNAVAILABLE);
}

/* Counts down, with one request at a time. */
static void chain(sluice_result *result) {
    witness *w = result->context;
    note(result);
    if (w->outcome > 0) {
        sluice_submit(w->engine, REQUEST("echo", w->outcome - 1, .callback = chain, w), 0);
        return;
    }
    w->accepted = counter(w->engine, "echo", "accepted");
    w->nested = infer(w->engine, REQUEST("echo", 1, 0));
    sluice_drain(w->engine, SLUICE_FOREVER);
}

static void callbacks_may_call_in(void **state) {
    (void)state;
    witness w = {open_with((sluice_settings){.max_open_requests = 1})};
    sluice_submit(w.engine, REQUEST("echo", 49, .callback = chain, &w), 0);
    assert_int_equal(next_outcome(w.engine), -SLUICE_CLOSED);
    assert_true(w.calls == 50 && w.accepted == 50 && w.nested == -SLUICE_MISUSE);
    sluice_close(w.engine);
}

/* Threads that use one engine in every way at once. */
typedef struct {
    sluice_engine *engine;
    int64_t limit;
    atomic_long next, taken, delivered, owed; /* the last is the sum of numbers without a result */
} crowd;

static void settle(crowd *c, int64_t number) {
    c->owed -= number;
    c->delivered++;
}

static void on_result(sluice_result *result) {
    crowd *c = result->context;
    settle(c, outcome(result));
}

static void *submit_many(void *context) {
    crowd *c = context;
    for (int64_t n; (n = ++c->next) <= c->limit;) {
        sluice_request *request = REQUEST("echo", n, .stream = n % 2 ? "odd" : NULL, .context = c);
        if (n % 3 == 0) request->callback = on_result;
        if (n % 100 == 0) sluice_free(sluice_stats(c->engine));
        int64_t got = n % 3 == 1 ? infer(c->engine, request)
                                 : -(int64_t)sluice_submit(c->engine, request, SLUICE_FOREVER);
        if (got == -SLUICE_CLOSED) break;
        c->owed += n;
        c->taken++;
        if (got) settle(c, got);
    }
    return NULL;
}

static void *receive_all(void *context) {
    crowd *c = context;
    for (int64_t got; (got = next_outcome(c->engine)) != -SLUICE_CLOSED;) settle(c, got);
    return NULL;
}

static void two_engines_answer_every_thread_once(void **state) {
    (void)state;
    /* The second is drained while its threads still submit. */
    crowd crowds[] = {
        {open_with((sluice_settings){.max_open_requests = 8}), THREADS * (int64_t)EACH},
        {open_with((sluice_settings){.max_open_requests = 3}), INT64_MAX}};
    pthread_t submitters[2][THREADS], receivers[2][2];
    for (int c = 0; c < 2; c++) {
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(pthread_create(&submitters[c][i], NULL, submit_many, &crowds[c]), 0);
        for (int i = 0; i < 2; i++)
            assert_int_equal(pthread_create(&receivers[c][i], NULL, receive_all, &crowds[c]), 0);
    }
    for (int c = 0; c < 2; c++) {
        if (c == 1) sluice_drain(crowds[c].engine, SLUICE_FOREVER);
        for (int i = 0; i < THREADS; i++) pthread_join(submitters[c][i], NULL);
        sluice_drain(crowds[c].engine, SLUICE_FOREVER);
        for (int i = 0; i < 2; i++) pthread_join(receivers[c][i], NULL);
        assert_int_equal(crowds[c].delivered, crowds[c].taken);
        assert_int_equal(crowds[c].owed, 0);
        assert_int_equal(counter(crowds[c].engine, "echo", "answered"), crowds[c].taken);
        sluice_close(crowds[c].engine);
    }
    assert_int_equal(crowds[0].taken, THREADS * EACH);
}

static int open_files(void) {
    DIR *list = opendir("/proc/self/fd");
    int count = 0;
    while (list && readdir(list)) count++;
    if (list) closedir(list);
    return count;
}

typedef struct {
    cpu_set_t cores;
    void (*handlers[NSIG])(int);
    bool blocked[NSIG];
    int rounding;
} habits;

static void observe(habits *out) {
    sigset_t mask;
    memset(out, 0, sizeof *out);
    sched_getaffinity(0, sizeof out->cores, &out->cores);
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0) out->handlers[number] = action.sa_handler;
        out->blocked[number] = sigismember(&mask, number);
    }
    out->rounding = fegetround();
}

/* It runs first, before any engine can have changed these. */
static void is_a_good_guest(void **state) {
    (void)state;
    habits before, during;
    int files_after_first = 0; /* libuv keeps a pipe for the process */
    fesetround(FE_UPWARD);
    observe(&before);
    for (int round = 0; round < 3; round++) {
        sluice_engine *engine = open_with((sluice_settings){0});
        assert_int_equal(infer(engine, REQUEST("echo", 1, 0)), 1);
        observe(&during);
        assert_memory_equal(&before, &during, sizeof before);
        sluice_close(engine);
        if (round == 0) files_after_first = open_files();
    }
    fesetround(FE_TONEAREST);
    assert_int_equal(open_files(), files_after_first);
}

static void keep_line(void *context, sluice_log_level level, const char *message) {
    sl_text_append(context, "%d %s", (int)level, message);
}

static void logs_go_to_the_host(void **state) {
    (void)state;
    sl_text log = {""};
    sluice_engine *engine;
    sluice_set_logger(keep_line, &log);
    assert_int_equal(sluice_open(&files[IDLE][0], 1, NULL, &engine, NULL), SLUICE_OK);
    assert_int_equal(infer(engine, REQUEST(NULL, 4, 0)), 4);
    sluice_close(engine);
    sluice_set_logger(NULL, NULL);
    assert_contains(log.text, "2 idle.yaml:3:10: group 'unused' has no nodes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_a_good_guest),
        cmocka_unit_test(describes_its_pipelines),
        cmocka_unit_test(results_own_their_data),
        cmocka_unit_test(wrong_requests_get_results),
        cmocka_unit_test(structs_may_grow),
        cmocka_unit_test(load_problems_come_as_text),
        cmocka_unit_test(unreceived_results_push_back),
        cmocka_unit_test(streams_keep_state_and_order),
        cmocka_unit_test(closing_answers_all_and_releases_waiters),
        cmocka_unit_test(callbacks_may_call_in),
        cmocka_unit_test(two_engines_answer_every_thread_once),
        cmocka_unit_test(logs_go_to_the_host),
    };
    return cmocka_run_group_tests(tests, write_files, remove_files);
}
