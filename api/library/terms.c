/* The public header's codes, types and descriptions. Its numbers are fixed, and ours are not. */
#include <string.h>

#include "api/library/engine.h"

static const sluice_code public_codes[] = {
    [SL_OK] = SLUICE_OK,
    [SL_INVALID_INPUT] = SLUICE_INVALID_INPUT,
    [SL_NOT_FOUND] = SLUICE_NOT_FOUND,
    [SL_TOO_LARGE] = SLUICE_TOO_LARGE,
    [SL_OVERLOADED] = SLUICE_OVERLOADED,
    [SL_DEADLINE] = SLUICE_DEADLINE,
    [SL_DROPPED] = SLUICE_DROPPED,
    [SL_STREAM_RESET] = SLUICE_STREAM_RESET,
    [SL_UNAUTHENTICATED] = SLUICE_INVALID_INPUT, /* only a download can be */
    [SL_UNAVAILABLE] = SLUICE_UNAVAILABLE,
    [SL_INTERNAL] = SLUICE_INTERNAL,
    [SL_UNSUPPORTED] = SLUICE_INVALID_INPUT,
    [SL_NO_MEMORY] = SLUICE_OVERLOADED,
    [SL_IO] = SLUICE_INTERNAL,
};

static const sluice_dtype public_dtypes[SL_DTYPE_END] = {
    [SL_F32] = SLUICE_FLOAT32, [SL_F16] = SLUICE_FLOAT16,   [SL_BF16] = SLUICE_BFLOAT16,
    [SL_F64] = SLUICE_FLOAT64, [SL_I8] = SLUICE_INT8,       [SL_I16] = SLUICE_INT16,
    [SL_I32] = SLUICE_INT32,   [SL_I64] = SLUICE_INT64,     [SL_U8] = SLUICE_UINT8,
    [SL_BOOL] = SLUICE_BOOL,   [SL_STRING] = SLUICE_STRING, [SL_BYTES] = SLUICE_BYTES,
};

sluice_code sl_public_code(sl_code code) { return public_codes[code]; }
sluice_dtype sl_public_dtype(sl_dtype dtype) { return public_dtypes[dtype]; }

sl_dtype sl_private_dtype(sluice_dtype dtype) {
    for (int own = 0; own < SL_DTYPE_END; own++)
        if (public_dtypes[own] == dtype) return (sl_dtype)own;
    return SL_NONE;
}

const char *sluice_version(void) { return SL_VERSION; }

const char *sluice_code_name(sluice_code code) {
    if (code == SLUICE_AGAIN) return "again";
    if (code == SLUICE_CLOSED) return "closed";
    if (code == SLUICE_MISUSE) return "misuse";
    for (size_t own = 0; own < SL_COUNT_OF(public_codes); own++)
        if (public_codes[own] == code) return sl_code_name((sl_code)own);
    return "unknown";
}

const char *sluice_dtype_name(sluice_dtype dtype) {
    sl_dtype own = sl_private_dtype(dtype);
    return own == SL_NONE ? "unknown" : sl_dtype_name(own);
}

void sluice_free(char *text) { sl_free(text); }

bool sl_read_sized(void *out, size_t size, size_t first_size, const void *given) {
    size_t given_size = *(const size_t *)given;
    if (given_size < first_size) return false;
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i]) return false;
    memcpy(memset(out, 0, size), given, SL_MIN(size, given_size));
    return true;
}

static const sluice_port *const *describe_ports(const sl_terminal terminals[], size_t count,
                                                sl_region *region) {
    const sluice_port **list = sl_region_alloc(region, count, sizeof(void *));
    for (size_t i = 0; list && i < count; i++) {
        const sl_tensor *type = &terminals[i].value->tensor;
        sluice_port *port = sl_region_alloc(region, 1, sizeof *port);
        int64_t *shape = sl_region_alloc(region, SL_MAX_RANK, sizeof *shape);
        if (!port || !shape) return NULL;
        for (int axis = 0; axis < type->rank; axis++) shape[axis] = SL_MAX(type->shape[axis], -1);
        *port = (sluice_port){terminals[i].name, sl_public_dtype(type->dtype), type->rank, shape,
                              terminals[i].optional};
        list[i] = port;
    }
    return list;
}

bool sl_describe_plan(const sl_plan *plan, sl_region *region, sluice_pipeline *out_pipeline) {
    const sl_graph *graph = plan->graph;
    *out_pipeline = (sluice_pipeline){
        graph->name, describe_ports(graph->inputs.items, graph->inputs.count, region),
        graph->inputs.count, describe_ports(graph->outputs.items, graph->outputs.count, region),
        graph->outputs.count};
    return out_pipeline->inputs && out_pipeline->outputs;
}

const sluice_pipeline *sluice_describe(const sluice_engine *engine, size_t index) {
    return engine && index < engine->pipeline_count ? &engine->pipelines[index] : NULL;
}
