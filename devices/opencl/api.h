/* The OpenCL loader and CLBlast. They are loaded at first use, since linking them would add
 * milliseconds to every start of the program. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#include <signal.h>

#include "engine/status.h"

/* clang-format off */
#define SL_CL_FUNCTIONS(X)                                                                         \
    X(BuildProgram) X(CreateBuffer) X(CreateCommandQueue) X(CreateContext) X(CreateKernel)         \
    X(CreateProgramWithBinary) X(CreateProgramWithSource) X(EnqueueFillBuffer) X(EnqueueMapBuffer) \
    X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) X(EnqueueUnmapMemObject) X(EnqueueWriteBuffer)    \
    X(Finish) X(Flush) X(GetDeviceIDs) X(GetDeviceInfo) X(GetEventInfo) X(GetPlatformIDs)          \
    X(GetPlatformInfo) X(GetProgramBuildInfo) X(GetProgramInfo) X(ReleaseCommandQueue)             \
    X(ReleaseContext) X(ReleaseEvent) X(ReleaseKernel) X(ReleaseMemObject) X(ReleaseProgram)       \
    X(RetainEvent) X(SetEventCallback) X(SetKernelArg)
#define SL_BLAST_FUNCTIONS(X)                                                                      \
    X(OverrideParameters) X(SGemmTempBufferSize) X(SgemmStridedBatched) X(SgemmWithTempBuffer)
/* clang-format on */

#define SL_CL_FIELD(name) __typeof__(cl##name) *name;
#define SL_BLAST_FIELD(name) __typeof__(CLBlast##name) *name;

typedef struct {
    SL_CL_FUNCTIONS(SL_CL_FIELD)
    SL_BLAST_FUNCTIONS(SL_BLAST_FIELD)
} sl_cl_functions;

/* Both libraries' functions, without their prefixes, once sl_cl_load has succeeded. */
extern sl_cl_functions sl_cl;

/* Any thread may call it. A failure says what to install. */
sl_code sl_cl_load(sl_status *st);

/* Drivers start threads, which inherit the caller's mask, and signals are for the loop's thread.
 * Gives the mask to restore. */
sigset_t sl_cl_block_signals(void);

/* Sets the status to SL_UNAVAILABLE, naming the call and its error. */
void sl_cl_blame(sl_status *st, const char *call, cl_int error);

static inline sl_code sl_cl_check(cl_int error, const char *call, sl_status *st) {
    if (error == CL_SUCCESS) return SL_OK;
    sl_cl_blame(st, call, error);
    return SL_UNAVAILABLE;
}

/* For the OpenCL functions that return their error. */
#define SL_CL_CALL(st, name, ...) sl_cl_check(sl_cl.name(__VA_ARGS__), "cl" #name, st)
