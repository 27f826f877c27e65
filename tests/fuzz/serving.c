#include "tests/fuzz/serving.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "api/target.h"
#include "io/http/server.h"
#include "io/rpc/server.h"
#include "io/stats/history.h"

/* The limits are low, so that short inputs pass them. */
enum { MEMORY_BYTES = 64 << 20, MESSAGE_BYTES = 96 << 10, VALUES = 3000, CONNECTIONS = 64 };
/* An HTTP client that ends its side has left, so it does that only if the server waits for more. */
enum { HTTP_PATIENCE_MS = 20 };

static const char *const targets[] = {"embed.yaml", "rank.yaml", "types.yaml", "sum.yaml",
                                      "file.yaml"};
static const sl_message_limits limits = {MESSAGE_BYTES, VALUES, SL_MAX_NESTING, SL_MAX_RANK};
static const int64_t minute_ns = INT64_C(60000000000);

static struct {
    sl_fuzz_transport transport;
    uv_loop_t loop;
    sl_scheduler *scheduler;
    sl_budget budget;
    sl_stats stats;
    sl_token_guard guard;
    sl_address address;
    sl_rpc_server *socket;
    sl_http_server *http;
} s;

static sl_service *start_service(void) {
    const sl_target_settings settings = {.no_tune = true, .amend = sl_http_amend_graph};
    sl_plan *plans[SL_COUNT_OF(targets)];
    sl_problems problems = {0};
    for (size_t i = 0; i < SL_COUNT_OF(targets); i++)
        if (!(plans[i] = sl_target_plan(targets[i], &settings, &problems)))
            sl_fuzz_fail(targets[i], 1, problems.lines.items[0]);
    sl_status st;
    const sl_scheduler_settings small = {.memory_bytes = MEMORY_BYTES, .max_team = 1};
    SL_REQUIRE(sl_scheduler_create(&s.loop, &small, plans, SL_COUNT_OF(plans), &s.scheduler, &st) ==
               SL_OK);
    for (size_t i = 0; i < SL_COUNT_OF(plans); i++) sl_plan_release(plans[i]);
    return sl_scheduler_service(s.scheduler);
}

static void listen_for_messages(sl_service *service) {
    const sl_rpc_limits shares = {limits, CONNECTIONS, 4, MESSAGE_BYTES, minute_ns, MESSAGE_BYTES};
    sl_status st;
    s.socket = sl_rpc_server_create(service, &s.budget, &s.stats, &s.guard, &shares);
    SL_REQUIRE(s.socket && sl_rpc_server_listen(s.socket, &s.address, &st) == SL_OK);
}

static void listen_for_http(void) {
    const sl_http_settings settings = {limits, 16 << 10, CONNECTIONS, minute_ns, &s.guard};
    sl_status st;
    int listener;
    SL_REQUIRE(sl_address_listen(&s.address, &listener, &st) == SL_OK);
    SL_REQUIRE(sl_http_server_create(&s.loop, listener, &s.address, &settings, &s.http, &st) ==
               SL_OK);
    sl_http_server_attach(s.http, &s.stats, &s.budget);
}

void sl_fuzz_serve(sl_fuzz_transport transport) {
    sl_status st;
    s.transport = transport;
    signal(SIGPIPE, SIG_IGN);
    sl_fuzz_copy_fixtures();
    SL_REQUIRE(uv_loop_init(&s.loop) == 0);
    SL_REQUIRE(sl_address_parse("unix:./server", &s.address, &st) == SL_OK);
    sl_service *service = start_service();
    sl_budget_init(&s.budget, &s.loop, service->buffer_limit_bytes);
    s.stats = (sl_stats){service, &s.budget, .history = sl_history_create(service)};
    if (transport == SL_FUZZ_HTTP)
        listen_for_http();
    else
        listen_for_messages(service);
}

/* False once the server has ended the connection. */
static bool receive(int fd, sl_bytes *replies) {
    char piece[16 << 10];
    ssize_t size = read(fd, piece, sizeof piece);
    if (size > 0) SL_REQUIRE(sl_bytes_append(replies, piece, (size_t)size));
    return size > 0 || (size < 0 && errno == EAGAIN);
}

/* Waits until the client or the server has something to do, or for a moment. */
static void await(int fd) {
    struct pollfd either[] = {{fd, POLLIN}, {uv_backend_fd(&s.loop), POLLIN}};
    poll(either, SL_COUNT_OF(either), uv_backend_timeout(&s.loop) == 0 ? 0 : 1);
}

sl_bytes sl_fuzz_converse(sl_string bytes, size_t piece_bytes) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    SL_REQUIRE(connect(fd, &s.address.any, sizeof s.address.local) == 0);
    const int64_t patience_ns = s.transport == SL_FUZZ_HTTP ? HTTP_PATIENCE_MS * 1000000 : 0;
    int64_t sent_ns = 0;
    sl_bytes replies = {0};
    do {
        if (bytes.size > 0) {
            ssize_t size = write(fd, bytes.data, SL_MIN(bytes.size, piece_bytes));
            if (size > 0) bytes = (sl_string){bytes.data + size, bytes.size - (size_t)size};
            sent_ns = sl_now_ns();
        } else if (sl_now_ns() - sent_ns >= patience_ns) {
            shutdown(fd, SHUT_WR);
        }
        await(fd);
        uv_run(&s.loop, UV_RUN_NOWAIT);
    } while (receive(fd, &replies));
    close(fd);
    uv_run(&s.loop, UV_RUN_NOWAIT);
    return replies;
}
