/* An asynchronous client of the socket protocol. Every function is called, and every callback runs,
 * on the loop's thread. Callbacks never run inside the function that asked for them, and may call
 * any function here. The process must ignore SIGPIPE. */
#pragma once

#include "engine/tensor.h"

enum { SL_MAX_REPORT_BYTES = 64 << 20 };

struct msgpack_object;
struct uv_loop_s;
typedef struct sl_rpc_client sl_rpc_client;

/* An input or output of a served pipeline. */
typedef struct {
    const char *name;
    sl_tensor type; /* without data; -1 stands for a dimension that is not fixed */
    bool optional, pcm;
    int64_t sample_rate; /* 0 if none is stated */
} sl_rpc_terminal;

typedef struct {
    const char *name;
    const sl_rpc_terminal *inputs, *outputs;
    size_t input_count, output_count;
} sl_rpc_pipeline;

/* One that replies to a function which is never called may be NULL. */
typedef struct {
    void *context;
    /* The reply to sl_rpc_client_describe. The pipelines live until the client is closed. */
    void (*described)(void *context, const sl_rpc_pipeline pipelines[], size_t count);
    /* The reply to sl_rpc_client_infer: SL_OK, or the server's error. Outputs are not decoded. */
    void (*replied)(void *context, uint32_t tag, const sl_status *st);
    /* The connection could not be made or has ended, or `auth` or `describe` was refused. No
     * callback follows, not even for open requests. The client must still be closed. */
    void (*failed)(void *context, const sl_status *st);
    /* The reply to sl_rpc_client_report: the server's error, or a result that ends with the call.
     */
    void (*reported)(void *context, const struct msgpack_object *result, const sl_status *st);
} sl_rpc_client_events;

/* Starts connecting to HOST:PORT or unix:PATH; requests may be sent at once. Fails with
 * SL_INVALID_INPUT for an address that is malformed or does not resolve. Copies `events`. */
sl_code sl_rpc_client_connect(struct uv_loop_s *loop, const char *address,
                              const sl_rpc_client_events *events, sl_rpc_client **out_client,
                              sl_status *st);

/* Shows the token, before any other request. Those need not wait for it. */
sl_code sl_rpc_client_authenticate(sl_rpc_client *client, const char *token, sl_status *st);
/* Asks what the server serves; at most once per client. */
sl_code sl_rpc_client_describe(sl_rpc_client *client, sl_status *st);
/* Calls a method such as `stats`, with one number or, for NULL, no parameter; one at a time. From
 * then on, a reply above SL_MAX_REPORT_BYTES ends the connection. */
sl_code sl_rpc_client_report(sl_rpc_client *client, const char *method, const double *parameter,
                             sl_status *st);
/* Whether the connection was made, even if it has ended since. */
bool sl_rpc_client_connected(const sl_rpc_client *client);

/* The options of one call; zeroed for none. */
typedef struct {
    int64_t timeout_ns;
    sl_string stream;
    bool ends;
} sl_rpc_options;

/* Copies a request of dense tensors, leaving out absent ones, into the client's buffer; those of
 * one loop turn go out in one write. `pipeline` may be "" if only one is served. The tag is any
 * number below UINT32_MAX. The caller bounds how many requests are open. */
sl_code sl_rpc_client_infer(sl_rpc_client *client, const char *pipeline, const char *const names[],
                            const sl_tensor inputs[], size_t count, const sl_rpc_options *options,
                            uint32_t tag, sl_status *st);

/* No callback follows. Its memory is freed when the loop next runs. Accepts NULL. */
void sl_rpc_client_close(sl_rpc_client *client);
