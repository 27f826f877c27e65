/* libsluice: Sluice's engine inside your own program. See docs/library.md.
 *
 * Any thread may call any function, and several may at once, except where one says otherwise.
 * Arguments are borrowed for the call alone. A program that was built with this header works with
 * every later libsluice.so.0:
 * - A struct that you fill begins with its `size`. Zero it first: zero is each field's default.
 * - A struct that the library gives you may gain fields at its end.
 * - An enum may gain values. Take a code that you do not know as a failure. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sluice_engine sluice_engine;

/* For every wait_ns. 0 does not wait at all. */
#define SLUICE_FOREVER INT64_C(-1)

typedef enum sluice_code {
    SLUICE_OK = 0,
    /* As in the socket protocol. */
    SLUICE_INVALID_INPUT = 1,
    SLUICE_NOT_FOUND = 2,
    SLUICE_TOO_LARGE = 3,
    SLUICE_OVERLOADED = 4, /* also when memory has run out */
    SLUICE_DEADLINE = 5,
    SLUICE_DROPPED = 6,
    SLUICE_STREAM_RESET = 7,
    SLUICE_UNAVAILABLE = 8,
    SLUICE_INTERNAL = 9,
    /* Only from calls, never in a result. */
    SLUICE_AGAIN = 100,  /* wait_ns has passed, and nothing was done */
    SLUICE_CLOSED = 101, /* the engine is draining or drained */
    SLUICE_MISUSE = 102  /* a NULL, a `size` that is wrong, or a call that would wait for itself */
} sluice_code;

typedef enum sluice_dtype {
    SLUICE_FLOAT32 = 1,
    SLUICE_FLOAT16 = 2,
    SLUICE_BFLOAT16 = 3,
    SLUICE_FLOAT64 = 4,
    SLUICE_INT8 = 5,
    SLUICE_INT16 = 6,
    SLUICE_INT32 = 7,
    SLUICE_INT64 = 8,
    SLUICE_UINT8 = 9,
    SLUICE_BOOL = 10,   /* one byte, 0 or 1 */
    SLUICE_STRING = 11, /* a sluice_string of valid UTF-8 */
    SLUICE_BYTES = 12   /* a sluice_string */
} sluice_dtype;

/* These three give static text. Names are the socket protocol's, or "unknown". */
const char *sluice_version(void);
const char *sluice_code_name(sluice_code code);
const char *sluice_dtype_name(sluice_dtype dtype);

/* Frees text from sluice_open or sluice_stats. Accepts NULL. */
void sluice_free(char *text);

/* Logging */

typedef enum sluice_log_level {
    SLUICE_LOG_INFO = 1,
    SLUICE_LOG_WARNING = 2,
    SLUICE_LOG_ERROR = 3
} sluice_log_level;

/* Called from any thread, one call at a time. The message has no prefix or final newline, and may
 * quote a file's text unescaped. It must not call this library. */
typedef void sluice_logger(void *context, sluice_log_level level, const char *message);

/* For all engines of the process. NULL restores standard error. Once this returns, the old logger
 * is no longer in use. */
void sluice_set_logger(sluice_logger *logger, void *context);

/* Opening */

typedef struct sluice_settings {
    size_t size; /* sizeof(sluice_settings) */
    /* As the flags of `sluice serve`. */
    const char *cores;         /* "0-3,8"; all on which the opening thread may run */
    const char *device;        /* "cpu" */
    const char *precision;     /* "f32", "bf16" or "int8" */
    const char *pooling;       /* "mean" or "cls", for a model folder that does not say */
    int64_t memory_bytes;      /* working memory; half of the cgroup's or the machine's */
    int64_t team;              /* the most cores that a lone batch may use; 8 */
    int64_t max_streams;       /* 65,536 */
    int64_t stream_timeout_ns; /* 5 minutes */
    /* Submitting waits while either is reached. A request is open until you have its result. */
    int64_t max_open_requests; /* 1,024 */
    int64_t max_open_bytes;    /* of their inputs and outputs; a quarter of memory_bytes */
} sluice_settings;

/* Loads the targets, each as the command line names one, and starts the engine's threads. settings
 * may be NULL. On failure *out_engine is NULL and *out_problems has a line for each problem, for
 * sluice_free; otherwise, or without memory, that is NULL. out_problems itself may be NULL. */
sluice_code sluice_open(const char *const targets[], size_t target_count,
                        const sluice_settings *settings, sluice_engine **out_engine,
                        char **out_problems);

typedef struct sluice_port {
    const char *name;
    sluice_dtype dtype;
    int32_t rank;         /* -1 for any */
    const int64_t *shape; /* -1 for a size that varies */
    int32_t optional;     /* not 0 for an input that a request may leave out */
} sluice_port;

typedef struct sluice_pipeline {
    const char *name;
    const sluice_port *const *inputs;
    size_t input_count;
    const sluice_port *const *outputs;
    size_t output_count;
} sluice_pipeline;

/* The pipeline of target `index`, or NULL past the last. It lasts until sluice_close. */
const sluice_pipeline *sluice_describe(const sluice_engine *engine, size_t index);

/* Requests */

/* These two stand in arrays, and will never change. */
typedef struct sluice_string {
    const char *data; /* not terminated */
    size_t size;
} sluice_string;

typedef struct sluice_tensor {
    const char *name;
    sluice_dtype dtype;
    int32_t rank; /* up to 8 */
    const int64_t *shape;
    const void *data; /* row-major, without gaps */
    size_t bytes;     /* of data: the number of elements times the size of one */
} sluice_tensor;

/* Yours, and only to be read, until sluice_result_free. It may outlive its engine. */
typedef struct sluice_result {
    void *context; /* the request's */
    sluice_code code;
    const char *message;          /* why it failed; empty for SLUICE_OK */
    const sluice_tensor *outputs; /* those asked for, in the pipeline's order; none on failure */
    size_t output_count;
} sluice_result;

/* Runs on the engine's one loop thread, which serves nobody meanwhile, so it should be brief. It
 * takes the result. It may submit, receive, drain and ask for stats, none of which then waits. */
typedef void sluice_callback(sluice_result *result);

enum { SLUICE_END_STREAM = 1 << 0 /* the request is its stream's last */ };

typedef struct sluice_request {
    size_t size;          /* sizeof(sluice_request) */
    const char *pipeline; /* may be NULL if the engine has only one */
    const sluice_tensor *inputs;
    size_t input_count;
    const char *const *outputs; /* the names of those wanted; all if output_count is 0 */
    size_t output_count;
    int64_t timeout_ns; /* 0 for none. With one, an engine that is full answers at once. */
    /* A key of 1 to 256 bytes, which all the engine's callers share; or NULL. A stream's requests
     * run, and their results come, in the order in which they were submitted. */
    const char *stream;
    uint64_t flags;
    sluice_callback *callback; /* NULL leaves the result for sluice_receive */
    void *context;
} sluice_request;

/* Copies the request, after waiting up to wait_ns for room. After SLUICE_OK it gets exactly one
 * result, perhaps before this returns; whatever is wrong with the request is told there. After
 * SLUICE_AGAIN, SLUICE_CLOSED, SLUICE_MISUSE or SLUICE_OVERLOADED it gets none.
 * Results that wait for sluice_receive take room, so whoever receives must not wait here for ever.
 */
sluice_code sluice_submit(sluice_engine *engine, const sluice_request *request, int64_t wait_ns);

/* Takes the oldest result that has no callback. SLUICE_OK means that there is one, whatever its own
 * code. Otherwise *out_result is NULL: SLUICE_AGAIN, or SLUICE_CLOSED once none can come. */
sluice_code sluice_receive(sluice_engine *engine, int64_t wait_ns, sluice_result **out_result);

/* Submits a request that has no callback, waits for its result and returns that result's code.
 * Where sluice_submit would fail, *out_result is NULL. Not from a callback. */
sluice_code sluice_infer(sluice_engine *engine, const sluice_request *request,
                         sluice_result **out_result);

void sluice_result_free(sluice_result *result); /* accepts NULL */

/* The JSON of a server's /stats, for sluice_free; NULL without memory. */
char *sluice_stats(sluice_engine *engine);

/* Closing */

/* From now on submitting gives SLUICE_CLOSED, also to those who wait for room. Requests that are
 * unanswered after wait_ns get SLUICE_UNAVAILABLE; a further call can only shorten that time.
 * Returns once every callback has returned, and every other result is ready to be received. */
void sluice_drain(sluice_engine *engine, int64_t wait_ns);

/* Drains with a wait_ns of 0, frees the results that nobody has received, and ends the engine. No
 * other thread may be in a call on it: drain first, which releases them. Not from a callback.
 * Accepts NULL. */
void sluice_close(sluice_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
