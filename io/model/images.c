/* An image classifier's steps before its model and after it, as transformers' image-classification
 * pipeline has them. */
#include <unistd.h>

#include "formats/labels.h"
#include "io/model/build.h"
#include "nodes/image/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

enum { BEST = 5 };

static bool is_depth(int64_t size) { return size == 1 || size == 3; }

sl_value *sl_model_add_pixels(const sl_model_build *build, const sl_onnx_input *input) {
    const sl_model_attr steps = {"preprocessor", .text = build->layout.preprocessor};
    sl_model_attr normalizing[4] = {steps};
    if (input && input->rank == 4) {
        const bool channels_last = !is_depth(input->shape[1]) && is_depth(input->shape[3]);
        normalizing[1] = (sl_model_attr){"layout", channels_last ? SL_NHWC : SL_NCHW};
        if (input->shape[channels_last ? 3 : 1] == 1)
            normalizing[2] = (sl_model_attr){"channels", SL_GREY};
    }
    sl_value *picture = sl_model_add(build, &sl_op_decode_image, "decode_image", &build->use->text,
                                     1, (sl_model_attr[]){steps, {0}});
    sl_value *pixels =
        sl_model_add(build, &sl_op_normalize_image, "normalize_image", &picture, 1, normalizing);
    return input ? sl_model_cast(build, pixels, "pixels", input->dtype) : pixels;
}

/* From labels.txt where the folder has one. */
static sl_value *label_table(const sl_model_build *build, int64_t count) {
    const sl_folder *folder = &build->folder;
    const char *path = sl_region_format(folder->region, "%s/labels.txt", folder->path);
    if (!path) return sl_model_no_memory(build);
    if (access(path, F_OK) != 0) return sl_model_label_table(build, count);
    sl_tensor names = {0};
    sl_status st;
    sl_value *table = NULL;
    if (sl_labels_load_lines(path, count, &names, &st) == SL_OK)
        table = sl_model_constant(build, "label_names", &names);
    else
        sl_problem(folder->problems, folder->place, "%s", st.text);
    sl_tensor_release(&names);
    return table;
}

sl_code sl_model_add_image_head(const sl_model_build *build, sl_model_outputs *out_outputs) {
    const int named = sl_model_find_output(build, "logits");
    sl_value *result = build->ports->output_count ? build->results[SL_MAX(named, 0)] : NULL;
    if (!result || result->tensor.rank != 2)
        return sl_folder_problem(
            &build->folder, "%s",
            "this model cannot run as a folder: it gives no logits of the shape "
            "[rows, labels]. Run it from a pipeline file, with a decode_image, a "
            "normalize_image and an onnx node");
    SL_TRY(sl_model_check_logits(build, result));
    const int64_t count = result->tensor.shape[1];
    sl_value *logits = sl_model_cast(build, result, "logits_float32", SL_F32);
    if (!logits) return SL_INVALID_INPUT;
    /* Models from Keras and from the ONNX model zoo often end in their own softmax. */
    const bool scored = logits->producer && logits->producer->op == &sl_op_softmax;
    sl_value *inputs[] = {scored ? logits : sl_model_add_scores(build, logits, count),
                          sl_model_integer(build, "best_count", SL_MIN(count, BEST))};
    sl_value *scores = sl_model_add(build, &sl_op_top_k, "best", inputs, 2, NULL);
    if (!scores) return SL_INVALID_INPUT;
    sl_value *lookup[] = {label_table(build, count), scores->producer->out[1]};
    sl_value *labels = sl_model_add(build, &sl_op_gather, "labels", lookup, 2, NULL);
    *out_outputs = (sl_model_outputs){
        {{"labels", labels}, {"scores", scores}, {"logits", logits}}, .count = 3, .spare = 1};
    return labels ? SL_OK : SL_INVALID_INPUT;
}
