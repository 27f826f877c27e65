/* Decoding, resizing and cropping are one operator, since no tensor holds pictures of different
 * sizes. So a thread also holds only one picture at its full size. */
#include <inttypes.h>
#include <stdatomic.h>

#include "engine/alloc.h"
#include "engine/parallel.h"
#include "formats/image/picture.h"
#include "nodes/image/framing.h"
#include "nodes/image/ops.h"

enum { MAX_PIXELS = SL_FRAMING_END, EXIF, BACKGROUND };
enum { TEAM_BYTES = 128 << 20 }; /* fewer threads decode pictures that would take more together */

static const double picture_ns = 500e3;

static sl_code inspect(const sl_call *call, int64_t row, sl_picture *out_picture,
                       sl_resampling *out_how, sl_status *st) {
    const sl_string *files = call->in[0]->data;
    SL_TRY(sl_picture_inspect(files[row], call->attr[MAX_PIXELS].integer, out_picture, st));
    *out_how = sl_framing_apply(call->state, out_picture->height, out_picture->width,
                                call->attr[EXIF].integer ? out_picture->orientation : 1);
    return SL_OK;
}

/* What the library allocates itself is included, though never touched, so that it counts against
 * the batch's memory. */
static size_t scratch_for(const sl_picture *picture, const sl_resampling *how) {
    const int64_t bytes = picture->width * picture->height * picture->channels + SL_PIXELS_SLACK +
                          picture->codec_bytes;
    return sl_resample_scratch_bytes(how) + ((size_t)bytes / SL_ALIGNMENT + 1) * SL_ALIGNMENT;
}

/* What the files of a batch need. */
typedef struct {
    size_t share_bytes;
    int threads;
    int64_t size[2];
} survey;

static sl_code take_survey(const sl_call *call, survey *out_survey) {
    const int64_t rows = call->in[0]->shape[0], *fixed = sl_framing_size(call->state);
    survey s = {SL_ALIGNMENT, .size = {fixed ? fixed[0] : 0, fixed ? fixed[1] : 0}};
    for (int64_t row = 0; row < rows; row++) {
        sl_picture picture;
        sl_resampling how;
        SL_TRY(inspect(call, row, &picture, &how, call->st));
        if (row > 0 && (how.y.crop != s.size[0] || how.x.crop != s.size[1]))
            return sl_fail(call->st, SL_INVALID_INPUT,
                           "one picture comes to %" PRId64 " x %" PRId64
                           " pixels and another to %" PRId64 " x %" PRId64
                           "; send them apart, or give the node a 'crop', or a "
                           "'resize' of two numbers",
                           s.size[1], s.size[0], how.x.crop, how.y.crop);
        s.size[0] = how.y.crop;
        s.size[1] = how.x.crop;
        s.share_bytes = SL_MAX(s.share_bytes, scratch_for(&picture, &how));
    }
    const int64_t fitting = SL_MIN(rows, (int64_t)(TEAM_BYTES / s.share_bytes));
    s.threads = (int)SL_MAX(SL_MIN(fitting, call->threads), 1);
    *out_survey = s;
    return SL_OK;
}

static sl_code check_attributes(const sl_call *call) {
    const sl_attr *background = &call->attr[BACKGROUND];
    bool valid = !background->given || background->count == 3;
    for (int i = 0; i < background->count; i++)
        valid &= background->integers[i] >= 0 && background->integers[i] <= UINT8_MAX;
    if (!valid)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "'background' must be red, green and blue, each from 0 to 255");
    if (call->attr[MAX_PIXELS].integer >= 1) return sl_pictures_check_build(call->st);
    return sl_fail(call->st, SL_INVALID_INPUT, "'max_pixels' must be 1 or more");
}

static sl_code retype(sl_call *call) {
    SL_TRY(check_attributes(call));
    return sl_framing_of(call, &(sl_framing){0});
}

static sl_code reshape(sl_call *call) {
    const sl_tensor *files = call->in[0];
    if (files->rank != 1)
        return sl_fail(call->st, SL_INVALID_INPUT,
                       "the files have the shape %s; expected the bytes of one file per row",
                       sl_shape_text(call->symbols, files).text);
    if (call->symbols) {
        sl_framing framing;
        SL_TRY(sl_framing_of(call, &framing));
        const int64_t *size = sl_framing_size(&framing);
        sl_shape_pictures(call, files->shape[0],
                          size ? size[0] : sl_dim_fresh(call->symbols, "height"),
                          size ? size[1] : sl_dim_fresh(call->symbols, "width"));
        return SL_OK;
    }
    /* The files' outlines size the scratch, so the batch's limit is checked before any is decoded.
     */
    survey s;
    SL_TRY(take_survey(call, &s));
    sl_shape_pictures(call, files->shape[0], s.size[0], s.size[1]);
    call->scratch_bytes = s.share_bytes * (size_t)s.threads;
    return SL_OK;
}

static int map_axis(const sl_call *call, int input, int axis) {
    (void)input;
    return axis == 0 && sl_dim_known(call->symbols, call->out[0]->shape[1]) ? 0 : SL_AXIS_MIXED;
}

typedef struct {
    const sl_call *call;
    size_t share_bytes;
    const uint8_t *background;
    atomic_bool failed;
} job;

static sl_code decode_row(const job *j, int64_t row, uint8_t *scratch, sl_status *st) {
    sl_picture picture;
    sl_resampling how;
    SL_TRY(inspect(j->call, row, &picture, &how, st));
    uint8_t *pixels = scratch + sl_resample_scratch_bytes(&how);
    SL_TRY(sl_picture_decode(&picture, j->background, pixels, st));
    const sl_tensor *out = j->call->out[0];
    sl_resample(&how, (uint8_t *)out->data + row * out->strides[0], pixels, scratch);
    return SL_OK;
}

static void decode_rows(void *context, int64_t first, int64_t end, int thread) {
    job *j = context;
    uint8_t *scratch = (uint8_t *)j->call->scratch + (size_t)thread * j->share_bytes;
    sl_status st;
    for (int64_t row = first; row < end && !j->failed; row++)
        if (decode_row(j, row, scratch, &st) != SL_OK && !atomic_exchange(&j->failed, true))
            *j->call->st = st;
}

static sl_code run(sl_call *call) {
    survey s;
    SL_TRY(take_survey(call, &s));
    const sl_attr *given = &call->attr[BACKGROUND];
    uint8_t background[3];
    for (int i = 0; i < given->count; i++) background[i] = (uint8_t)given->integers[i];
    job j = {call, s.share_bytes, given->given ? background : NULL};
    sl_parallel(s.threads, call->in[0]->shape[0], picture_ns, decode_rows, &j);
    return j.failed ? call->st->code : SL_OK;
}

static const sl_port inputs[] = {{"file", SL_TYPE(SL_BYTES)}, {0}};
static const sl_port outputs[] = {{"picture", SL_TYPE(SL_U8)}, {0}};

static const sl_attribute attributes[] = {
    SL_FRAMING_ATTRIBUTES,
    [MAX_PIXELS] = {"max_pixels",
                    SL_ATTR_INTEGER,
                    "A file with more is refused before it is decoded.",
                    {.integer = 1 << 26}},
    [EXIF] = {"exif",
              SL_ATTR_BOOL,
              "Turn the picture upright as its EXIF orientation says.",
              {.integer = 1}},
    [BACKGROUND] = {"background", SL_ATTR_INTEGERS,
                    "[red, green, blue] to show through what is transparent. Without it, "
                    "transparency is ignored."},
    {0},
};

const sl_op sl_op_decode_image = {
    .name = "decode_image",
    .summary = "Turns JPEG or PNG files into RGB bytes of the shape [rows, height, width, 3], "
               "upright, resized and cropped.",
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .retype = retype,
    .reshape = reshape,
    .map_axis = map_axis,
    .prepare = sl_framing_prepare,
    .destroy = sl_free,
    .run = run,
};
