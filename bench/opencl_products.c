/* CLBlast's own rate on an OpenCL device, for bench/opencl.py.
 *
 * usage: opencl_products DEVICE stock|tuned SECONDS M N K [M N K]...
 * Prints the GFLOP/s of those row-major products, enqueued in turn on resident buffers with nothing
 * else, in the faster of the two layouts in which CLBlast can be told of them. `tuned` gives
 * CLBlast the parameters that Sluice gives it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "devices/devices.h"
#include "devices/opencl/blas.h"

enum { MOST_SHAPES = 16, FIRST_SHAPE = 4 };

typedef struct {
    CLBlastLayout layout;
    size_t m, n, k, a_lead, b_lead, c_lead;
    cl_mem a, b, c, room;
} product;

static void need(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "opencl_products: %s\n", what);
    exit(1);
}

static cl_mem numbers(const sl_cl_context *context, size_t count) {
    float *data = sl_calloc(count, sizeof *data);
    need(data, "out of memory");
    for (size_t i = 0; i < count; i++) data[i] = (float)(i % 17) / 16 - 0.5f;
    cl_mem memory =
        sl_cl.CreateBuffer(context->handle, CL_MEM_COPY_HOST_PTR, count * sizeof *data, data, NULL);
    sl_free(data);
    need(memory, "cannot make a buffer");
    return memory;
}

/* In column-major order the operands change places. */
static product product_of(const sl_cl_context *context, cl_command_queue queue,
                          CLBlastLayout layout, char *words[]) {
    const size_t m = strtoul(words[0], NULL, 10), n = strtoul(words[1], NULL, 10);
    const size_t k = strtoul(words[2], NULL, 10);
    product p = layout == CLBlastLayoutRowMajor ? (product){layout, m, n, k, k, n, n}
                                                : (product){layout, n, m, k, n, k, n};
    size_t bytes = 0;
    sl_cl.SGemmTempBufferSize(layout, CLBlastTransposeNo, CLBlastTransposeNo, p.m, p.n, k, 0,
                              p.a_lead, 0, p.b_lead, 0, p.c_lead, &queue, &bytes);
    p.a = numbers(context, p.m * k);
    p.b = numbers(context, k * p.n);
    p.c = numbers(context, m * n);
    p.room = bytes ? numbers(context, bytes / sizeof(float)) : NULL;
    return p;
}

/* Gives the operations that it did. */
static double run_all(cl_command_queue queue, const product all[], int count) {
    double operations = 0;
    for (const product *p = all; p < all + count; p++) {
        need(sl_cl.SgemmWithTempBuffer(p->layout, CLBlastTransposeNo, CLBlastTransposeNo, p->m,
                                       p->n, p->k, 1, p->a, 0, p->a_lead, p->b, 0, p->b_lead, 0,
                                       p->c, 0, p->c_lead, &queue, NULL, p->room) == CLBlastSuccess,
             "a product was refused");
        operations += 2 * (double)p->m * (double)p->n * (double)p->k;
    }
    need(sl_cl.Finish(queue) == CL_SUCCESS, "a product failed");
    return operations;
}

static double rate(cl_command_queue queue, const product all[], int count, double span_ns) {
    run_all(queue, all, count);
    const int64_t start_ns = sl_now_ns();
    double operations = 0;
    while ((double)(sl_now_ns() - start_ns) < span_ns) operations += run_all(queue, all, count);
    return operations / (double)(sl_now_ns() - start_ns);
}

int main(int argc, char *argv[]) {
    const int count = (argc - FIRST_SHAPE) / 3;
    need(count > 0 && count <= MOST_SHAPES && strncmp(argv[1], "opencl", strlen("opencl")) == 0,
         "usage: opencl_products opencl[:N] stock|tuned SECONDS M N K [M N K]...");
    sl_status st;
    const sl_device *device;
    need(sl_device_find(argv[1], &device, &st) == SL_OK, st.text);
    sl_cl_context *context = device->context;
    if (strcmp(argv[2], "tuned") == 0)
        need(sl_cl_blas_prepare(context, false, &st) == SL_OK, st.text);
    cl_command_queue queue = sl_cl.CreateCommandQueue(context->handle, context->id, 0, NULL);
    need(queue, "cannot make a queue");
    const CLBlastLayout layouts[] = {CLBlastLayoutRowMajor, CLBlastLayoutColMajor};
    double best = 0;
    for (size_t l = 0; l < SL_COUNT_OF(layouts); l++) {
        product all[MOST_SHAPES];
        char **words = argv + FIRST_SHAPE;
        for (int i = 0; i < count; i++, words += 3)
            all[i] = product_of(context, queue, layouts[l], words);
        const double own = rate(queue, all, count, strtod(argv[3], NULL) * 1e9);
        best = SL_MAX(best, own);
    }
    printf("%.3f\n", best);
    return 0;
}
