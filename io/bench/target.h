/* What a benchmark sends requests to: a pipeline in this process, behind a socket, or behind NATS.
 */
#pragma once

#include "engine/service.h"
#include "io/files/inputs.h"
#include "io/nats/link.h"
#include "io/rpc/client.h"

typedef struct sl_bench_target sl_bench_target;

struct sl_bench_target {
    struct uv_loop_s *loop;
    sl_input_type *inputs;
    size_t input_count;
    sl_status failure; /* once this is set, no more replies come */

    /* One tensor per input, borrowed; absent where it is left out. */
    sl_code (*send)(sl_bench_target *target, const sl_tensor inputs[],
                    const sl_rpc_options *options, uint32_t tag, sl_status *st);
    void (*destroy)(sl_bench_target *target);

    /* The sender's: called for each reply, possibly inside `send`, unless it is NULL. */
    void (*replied)(void *context, uint32_t tag, const sl_status *st);
    void *context;
};

/* `pipeline` may be "" if there is only one. A local target must outlive the service's replies. */
sl_code sl_bench_target_local(sl_service *service, const char *pipeline,
                              sl_bench_target **out_target, sl_status *st);
/* Runs the loop until the server has described itself. Borrows the strings; the token may be "". */
sl_code sl_bench_target_remote(struct uv_loop_s *loop, const char *address, const char *token,
                               const char *pipeline, sl_bench_target **out_target, sl_status *st);
/* Likewise, until the workers have. */
sl_code sl_bench_target_nats(struct uv_loop_s *loop, const sl_nats_access *access,
                             const char *pipeline, sl_bench_target **out_target, sl_status *st);

/* For those two: chooses the wanted pipeline and sets the target's inputs, which borrow from it.
 * The caller frees them and their names, also after a failure. */
sl_code sl_bench_adopt(sl_bench_target *target, const char ***out_names,
                       const sl_rpc_pipeline pipelines[], size_t count, const char *wanted,
                       const char *address, sl_status *st);
