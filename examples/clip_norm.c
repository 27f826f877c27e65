/* A plugin with one operator, which shortens each row to a limit and tells how long it was.
 *
 *   cc -shared -fPIC -O2 clip_norm.c -o libclip_norm.so $(pkg-config --cflags sluice) -lm
 *   sluice serve clip_norm.yaml
 */
#include <math.h>

#include <sluice_op.h>

enum { X };
enum { Y, NORM };
enum { LIMIT, ORDER };
enum { L2, L1 };

static const sluice_op_port inputs[] = {{"x", SLUICE_OP_FLOAT32}, {0}};
static const sluice_op_port outputs[] = {
    {"y", SLUICE_OP_FLOAT32}, {"norm", SLUICE_OP_FLOAT32}, {0}};

static const char *const orders[] = {[L2] = "l2", [L1] = "l1", NULL};
static const sluice_op_attribute attributes[] = {
    [LIMIT] = {"limit", SLUICE_OP_REAL, .preset = {.real = 1}},
    [ORDER] = {"order", SLUICE_OP_CHOICE, .preset = {.integer = L2}, .choices = orders},
    {0},
};

static int shape(sluice_op_call *call, const sluice_op_shape *const in[],
                 sluice_op_shape *const out[]) {
    if (!(call->attributes[LIMIT]->real > 0))
        return sluice_op_fail(call, SLUICE_OP_INVALID, "'limit' must be above 0");
    if (in[X]->rank != 2)
        return sluice_op_fail(call, SLUICE_OP_INVALID, "'x' has %d axes; expected 2", in[X]->rank);
    *out[Y] = *in[X];
    out[NORM]->rank = 1;
    out[NORM]->sizes[0] = in[X]->sizes[0];
    return SLUICE_OP_OK;
}

static double norm_of(const float *row, int64_t width, int64_t order) {
    double sum = 0;
    for (int64_t i = 0; i < width; i++)
        sum += order == L1 ? fabsf(row[i]) : (double)row[i] * row[i];
    return order == L1 ? sum : sqrt(sum);
}

static int run(sluice_op_call *call, const sluice_op_tensor *const in[],
               const sluice_op_tensor *const out[]) {
    const int64_t rows = in[X]->sizes[0], width = in[X]->sizes[1];
    const double limit = call->attributes[LIMIT]->real;
    const float *x = in[X]->data;
    float *y = out[Y]->data, *norms = out[NORM]->data;
    for (int64_t row = 0; row < rows; row++, x += width, y += width) {
        const double norm = norm_of(x, width, call->attributes[ORDER]->integer);
        if (!isfinite(norm))
            return sluice_op_fail(call, SLUICE_OP_INVALID, "a row holds NaN or infinity");
        const double factor = norm > limit ? limit / norm : 1;
        for (int64_t i = 0; i < width; i++) y[i] = (float)(x[i] * factor);
        norms[row] = (float)norm;
    }
    return SLUICE_OP_OK;
}

static const sluice_op clip_norm = {
    .name = "example_clip_norm",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .rows = SLUICE_OP_ROWS_INDEPENDENT,
    .shape = shape,
    .run = run,
};

SLUICE_OP_PLUGIN(&clip_norm)
