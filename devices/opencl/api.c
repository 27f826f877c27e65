#include "devices/opencl/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

sl_cl_functions sl_cl;

static sl_status loading;

typedef struct {
    const char *name;
    void *field;
} symbol;

static sl_code load_library(const char *file, const char *package, const symbol *symbols) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library) return sl_fail(&loading, SL_UNSUPPORTED, "%s; install %s", dlerror(), package);
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return sl_fail(&loading, SL_UNSUPPORTED, "%s has no %s; install a newer %s", file,
                           symbols->name, package);
        memcpy(symbols->field, &address, sizeof address);
    }
    return SL_OK;
}

#define CL_SYMBOL(name) {"cl" #name, &sl_cl.name},
#define BLAST_SYMBOL(name) {"CLBlast" #name, &sl_cl.name},

static void load(void) {
    static const symbol loader[] = {SL_CL_FUNCTIONS(CL_SYMBOL){0}};
    static const symbol blast[] = {SL_BLAST_FUNCTIONS(BLAST_SYMBOL){0}};
    if (load_library("libOpenCL.so.1", "ocl-icd-libopencl1", loader) == SL_OK)
        load_library("libclblast.so.1", "libclblast1", blast);
}

sl_code sl_cl_load(sl_status *st) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (loading.code != SL_OK) *st = loading;
    return loading.code;
}

sigset_t sl_cl_block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    return before;
}

#define NAMED(error) [-(error)] = #error

void sl_cl_blame(sl_status *st, const char *call, cl_int error) {
    static const char *const names[] = {
        NAMED(CL_DEVICE_NOT_FOUND),
        NAMED(CL_DEVICE_NOT_AVAILABLE),
        NAMED(CL_COMPILER_NOT_AVAILABLE),
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
        NAMED(CL_OUT_OF_RESOURCES),
        NAMED(CL_OUT_OF_HOST_MEMORY),
        NAMED(CL_BUILD_PROGRAM_FAILURE),
        NAMED(CL_MAP_FAILURE),
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
        NAMED(CL_INVALID_VALUE),
        NAMED(CL_INVALID_DEVICE),
        NAMED(CL_INVALID_CONTEXT),
        NAMED(CL_INVALID_COMMAND_QUEUE),
        NAMED(CL_INVALID_MEM_OBJECT),
        NAMED(CL_INVALID_KERNEL_ARGS),
        NAMED(CL_INVALID_WORK_GROUP_SIZE),
        NAMED(CL_INVALID_EVENT),
        NAMED(CL_INVALID_OPERATION),
        NAMED(CL_INVALID_BUFFER_SIZE),
    };
    const bool named = error < 0 && error > -(cl_int)SL_COUNT_OF(names) && names[-error];
    sl_status_set(st, SL_UNAVAILABLE, "%s gave %s (%d)", call, named ? names[-error] : "an error",
                  error);
}
