#include "engine/alloc.h"
#include "engine/parallel.h"
#include "nodes/image/framing.h"
#include "nodes/image/ops.h"

enum { PREPROCESSOR = SL_FRAMING_PREPROCESSOR, SCALE, MEAN, STD, CHANNELS, LAYOUT };

static const double pixel_ns = 1.5;

typedef struct {
    int64_t channels;
    float values[3][UINT8_MAX + 1]; /* for each channel of the result, of each byte */
} table;

static sl_code read_numbers(const sl_call *call, int index, const char *name,
                            double out_values[3]) {
    if (!call->attr[index].given) return SL_OK;
    const sl_tensor *given = call->attr[index].tensor;
    const int64_t count = sl_tensor_count(given);
    if (!sl_dtype_in(given->dtype, SL_NUMBERS) || (count != 1 && count != 3))
        return sl_fail(call->st, SL_INVALID_INPUT, "'%s' must be one or three numbers", name);
    for (int i = 0; i < 3; i++) out_values[i] = sl_tensor_real(given, i % count);
    return SL_OK;
}

static sl_code fill_table(const sl_call *call, table *t) {
    sl_preprocessor steps;
    SL_TRY(sl_preprocessor_of(call, &steps));
    SL_TRY(read_numbers(call, MEAN, "mean", steps.mean));
    SL_TRY(read_numbers(call, STD, "std", steps.std));
    if (call->attr[SCALE].given) steps.scale = call->attr[SCALE].real;
    t->channels = call->attr[CHANNELS].given ? call->attr[CHANNELS].integer
                  : steps.grey               ? SL_GREY
                                             : SL_RGB;
    for (int c = 0; c < 3; c++) {
        if (steps.std[c] == 0) return sl_fail(call->st, SL_INVALID_INPUT, "'std' must not be 0");
        for (int byte = 0; byte <= UINT8_MAX; byte++)
            t->values[c][byte] =
                ((float)(byte * steps.scale) - (float)steps.mean[c]) / (float)steps.std[c];
    }
    return SL_OK;
}

static sl_code prepare(sl_call *call) {
    call->state = sl_alloc(sizeof(table));
    return call->state ? fill_table(call, call->state) : sl_no_memory(call->st);
}

static sl_code reshape(sl_call *call) {
    table planned;
    const table *t = call->state ? call->state : &planned;
    if (!call->state) SL_TRY(fill_table(call, &planned));
    SL_TRY(sl_check_pictures(call));
    const sl_dim *in = call->in[0]->shape, depth = t->channels == SL_GREY ? 1 : 3;
    const sl_dim shapes[][4] = {
        [SL_NCHW] = {in[0], depth, in[1], in[2]}, [SL_NHWC] = {in[0], in[1], in[2], depth}};
    *call->out[0] = sl_tensor_shaped(SL_F32, 4, shapes[call->attr[LAYOUT].integer]);
    return SL_OK;
}

/* ITU-R 601's weights, in 16 bits as Pillow has them. */
static int luma(const uint8_t *rgb) {
    return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + (1 << 15)) >> 16;
}

static void normalize_rows(void *context, int64_t first, int64_t end, int thread) {
    (void)thread;
    const sl_call *call = context;
    const table *t = call->state;
    const int64_t pixels = call->in[0]->shape[1] * call->in[0]->shape[2];
    const bool planar = call->attr[LAYOUT].integer == SL_NCHW;
    const int64_t pixel_step = planar ? 1 : 3, channel_step = planar ? pixels : 1;
    const int red = t->channels == SL_BGR ? 2 : 0;
    for (int64_t row = first; row < end; row++) {
        const uint8_t *from = (const uint8_t *)call->in[0]->data + row * pixels * 3;
        float *to = (float *)call->out[0]->data + row * call->out[0]->strides[0];
        if (t->channels == SL_GREY) {
            for (int64_t i = 0; i < pixels; i++) to[i] = t->values[0][luma(from + 3 * i)];
            continue;
        }
        for (int64_t i = 0; i < pixels; i++, from += 3, to += pixel_step) {
            to[0] = t->values[0][from[red]];
            to[channel_step] = t->values[1][from[1]];
            to[2 * channel_step] = t->values[2][from[2 - red]];
        }
    }
}

static sl_code run(sl_call *call) {
    const sl_dim *shape = call->in[0]->shape;
    sl_parallel(call->threads, shape[0], pixel_ns * (double)(shape[1] * shape[2]), normalize_rows,
                call);
    return SL_OK;
}

static const sl_port inputs[] = {{"picture", SL_TYPE(SL_U8)}, {0}};
static const sl_port outputs[] = {{"pixel_values", SL_TYPE(SL_F32)}, {0}};

static const char *const channel_names[] = {
    [SL_RGB] = "rgb", [SL_BGR] = "bgr", [SL_GREY] = "grey", NULL};
static const char *const layout_names[] = {[SL_NCHW] = "nchw", [SL_NHWC] = "nhwc", NULL};

static const sl_attribute attributes[] = {
    [PREPROCESSOR] = SL_PREPROCESSOR_ATTRIBUTE,
    [SCALE] = {"scale",
               SL_ATTR_REAL,
               "What each byte is multiplied by first.",
               {.real = 1.0 / 255}},
    [MEAN] = {"mean", SL_ATTR_TENSOR, "One number, or one for each channel of the result; else 0."},
    [STD] = {"std", SL_ATTR_TENSOR, "One number, or one for each channel of the result; else 1."},
    [CHANNELS] = {"channels", SL_ATTR_CHOICE, "Those of the result.", .choices = channel_names},
    [LAYOUT] = {"layout", SL_ATTR_CHOICE, "Channels before the height and width, or after them.",
                .choices = layout_names},
    {0},
};

const sl_op sl_op_normalize_image = {
    .name = "normalize_image",
    .summary = "Turns RGB bytes of the shape [rows, height, width, 3] into a model's input: "
               "(byte * scale - mean) / std.",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .reshape = reshape,
    .map_axis = sl_pictures_map_axis,
    .prepare = prepare,
    .destroy = sl_free,
    .run = run,
};
