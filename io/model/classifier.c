/* The head of a classifier or reranker: scores and labels, as transformers' text-classification
 * pipeline gives them. */
#include <string.h>

#include "formats/labels.h"
#include "io/model/build.h"
#include "nodes/math/ops.h"
#include "nodes/nn/ops.h"
#include "nodes/tensor/ops.h"

sl_value *sl_model_label_table(const sl_model_build *build, sl_dim count) {
    sl_string *names = sl_region_alloc(build->folder.region, (size_t)count, sizeof *names);
    if (!names) return sl_model_no_memory(build);
    sl_status st;
    if (sl_labels_read(build->layout.config, count, build->folder.region, names, &st) != SL_OK) {
        (void)sl_folder_problem(&build->folder, "config.json: %s", st.text);
        return NULL;
    }
    sl_tensor table = sl_tensor_shaped(SL_STRING, 1, &count);
    sl_tensor_attach(&table, names);
    return sl_model_constant(build, "label_names", &table);
}

sl_value *sl_model_add_scores(const sl_model_build *build, sl_value *logits, int64_t count) {
    const char *problem = sl_json_text(build->layout.config, "problem_type", "");
    if (strcmp(problem, "regression") == 0) return logits;
    bool apart = count == 1 || strcmp(problem, "multi_label_classification") == 0;
    return sl_model_add(build, apart ? &sl_op_sigmoid : &sl_op_softmax, "scores", &logits, 1, NULL);
}

static sl_value *first_column(const sl_model_build *build, const char *name, sl_value *ranked) {
    sl_value *inputs[] = {ranked, sl_model_integer(build, "best", 0)};
    return sl_model_add(build, &sl_op_gather, name, inputs, 2, (sl_model_attr[]){{"axis", 1}, {0}});
}

sl_code sl_model_check_logits(const sl_model_build *build, const sl_value *logits) {
    sl_dim count = logits->tensor.shape[1];
    if (sl_dim_known(build->graph->symbols, count) && count >= 1 && count <= SL_MAX_LABELS)
        return SL_OK;
    return sl_folder_problem(&build->folder,
                             "the model's logits are %s; expected a fixed 1 to %d for each %s",
                             sl_shape_text(build->graph->symbols, &logits->tensor).text,
                             SL_MAX_LABELS, build->layout.preprocessor ? "picture" : "text");
}

static sl_code add_classifier(const sl_model_build *build, sl_value *result,
                              sl_model_outputs *out_outputs) {
    SL_TRY(sl_model_check_logits(build, result));
    sl_dim count = result->tensor.shape[1];
    sl_value *logits = sl_model_cast(build, result, "logits_float32", SL_F32);
    /* Logits are ranked, not scores, which round to the same 0 or 1 far from the border. */
    sl_value *inputs[] = {logits, sl_model_integer(build, "label_count", count)};
    sl_value *ranked = sl_model_add(build, &sl_op_top_k, "ranking", inputs, 2, NULL);
    if (!ranked) return SL_INVALID_INPUT;
    sl_value *lookup[] = {sl_model_label_table(build, count), ranked->producer->out[1]};
    sl_value *labels = sl_model_add(build, &sl_op_gather, "labels", lookup, 2, NULL);
    sl_value *scores = sl_model_add_scores(build, ranked, count);
    sl_value *score = first_column(build, "score", scores);
    sl_value *label = first_column(build, "label", labels);
    *out_outputs = (sl_model_outputs){
        {{"logits", logits},
         {"score", score},
         {"label", label},
         {"scores", scores},
         {"labels", labels}},
        5,
    };
    return score && label ? SL_OK : SL_INVALID_INPUT;
}

static int find_logits(const sl_model_build *build) {
    int named = sl_model_find_output(build, "logits");
    if (named >= 0) return build->results[named]->tensor.rank == 2 ? named : -1;
    /* The config alone is not enough: the encoder may have been exported without its head. */
    bool first = build->ports->output_count > 0 && build->results[0]->tensor.rank == 2 &&
                 sl_config_is_for(build->layout.config, "ForSequenceClassification") &&
                 build->results[0]->tensor.shape[1] != sl_model_hidden_size(build);
    return first ? 0 : -1;
}

const sl_model_head sl_classifier_head = {find_logits, add_classifier};
