/* How `sluice serve` opens its HTTP port, and keeps it answering while the targets load. */
#pragma once

#include "cli/serve_flags.h"

/* Leaves *out_server NULL if HTTP is off, or if the default address cannot be had. *out_remark says
 * where the server is, or why there is none. */
sl_code sl_serve_open_http(const sl_serve_settings *settings, const sl_token_guard *guard,
                           uv_loop_t *loop, sl_http_server **out_server, sl_status *out_remark);
void sl_serve_announce_http(const sl_status *remark);
/* As sl_cli_start, while another thread runs the loop. */
int sl_serve_start_answering(const sl_invocation *call, uv_loop_t *loop,
                             sl_scheduler **out_scheduler);
