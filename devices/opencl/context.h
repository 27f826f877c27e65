/* An open OpenCL device, and the programs that are compiled for it. */
#pragma once

#include <pthread.h>

#include "devices/opencl/api.h"
#include "engine/device.h"

/* Each is the one kernel in kernels/NAME.cl, and a program of its own. */
/* clang-format off */
#define SL_CL_KERNELS(X)                                                                           \
    X(ATTENTION, attention) X(CHAIN, chain) X(COPY, copy) X(CUM_SUM, cum_sum)                      \
    X(EPILOGUE, epilogue) X(FIND_ID, find_id) X(LAYER_NORM, layer_norm) X(LOOKUP_SUM, lookup_sum)  \
    X(MAP, map) X(MULTIPLY, multiply) X(PACK, pack) X(POOL, pool) X(REDUCE, reduce)                \
    X(SOFTMAX, softmax) X(TAKE, take) X(TOP_K_LONG, top_k_long) X(TOP_K_SHORT, top_k_short)        \
    X(TRANSPOSE, transpose)
/* clang-format on */
#define SL_CL_ENUMERATOR(NAME, name) SL_CL_##NAME,

typedef enum { SL_CL_KERNELS(SL_CL_ENUMERATOR) SL_CL_KERNEL_END } sl_cl_kernel;

extern const char *const sl_cl_kernel_names[SL_CL_KERNEL_END];

/* It lasts as long as the process. */
typedef struct sl_cl_context {
    sl_device device;
    sl_text name;
    sl_text model, driver;
    cl_device_id id;
    cl_context handle;
    bool is_cpu;
    bool rounds_division;   /* it can divide and take roots as the CPU does */
    bool takes_blas;        /* it allows work-groups as large as CLBlast's */
    int side, group;        /* every work-group has group = side * side work-items */
    int vector_floats;      /* as it prefers them */
    int64_t largest_buffer; /* in bytes */

    pthread_mutex_t compiling;
    cl_program programs[SL_CL_KERNEL_END]; /* NULL until a stage needs one, and then fixed */
    bool blas_ready[2];                    /* for single and for batched products */
    struct sl_cl_watch *watch;
} sl_cl_context;

/* Makes context->programs hold those with a bit in `kernels`. Any thread may call it. */
sl_code sl_cl_compile(sl_cl_context *context, unsigned kernels, sl_status *st);
