#include "io/model/folder.h"

#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "io/hub/hub.h"
#include "io/model/build.h"
#include "nodes/text/ops.h"

/* The first that finds its output is used. */
static const sl_model_head *const heads[] = {
    &sl_classifier_head,
    &sl_embedding_head,
};

/* These answer per token. A config may name one although the export has left it out. */
static const struct {
    const char *task, *name;
} other_heads[] = {
    {"ForTokenClassification", "a token classifier"},
    {"ForMaskedLM", "a masked language model"},
    {"ForQuestionAnswering", "a question-answering model"},
};

static sl_code locate(sl_model_build *build) {
    sl_folder *folder = &build->folder;
    if (strncmp(folder->path, "hf:", 3) != 0) return SL_OK;
    sl_status st;
    char *cached;
    if (sl_hub_fetch(folder->path + 3, false, build->settings->progress, &cached, &st) != SL_OK)
        return sl_problem(folder->problems, folder->place, "%s", st.text);
    const char *path = sl_region_format(folder->region, "%s", cached);
    sl_free(cached);
    if (!path) return sl_folder_no_memory(folder);
    folder->path = path;
    return SL_OK;
}

static sl_code add_tokenizer(sl_model_build *build) {
    sl_value *texts[] = {build->use->text, build->use->text_pair};
    if (!texts[0]) return sl_folder_problem(&build->folder, "%s", "the model needs a text input");
    sl_model_attr attrs[] = {
        {"tokenizer", .text = build->layout.tokenizer},
        {"max_tokens", build->layout.max_tokens},
        {"lowercase", build->layout.lowercase},
        {0},
    };
    sl_value *ids =
        sl_model_add(build, &sl_op_tokenize, "tokenize", texts, texts[1] ? 2 : 1, attrs);
    if (!ids) return SL_INVALID_INPUT;
    build->tokenize = ids->producer;
    return SL_OK;
}

typedef sl_value *feeder(const sl_model_build *build, const sl_onnx_input *input);

static sl_code add_onnx(sl_model_build *build, sl_onnx *model, feeder *feed) {
    const sl_onnx_ports *ports = build->ports = sl_onnx_ports_of(model);
    size_t count = (size_t)ports->input_count + (size_t)ports->output_count;
    sl_value **inputs = sl_region_alloc(build->folder.region, count, sizeof(sl_value *));
    if (!inputs) return sl_folder_no_memory(&build->folder);
    build->results = inputs + ports->input_count;

    bool fed = true;
    for (int i = 0; i < ports->input_count; i++) {
        inputs[i] = feed(build, &ports->inputs[i]);
        fed = fed && inputs[i];
    }
    if (!fed) return SL_INVALID_INPUT;
    sl_onnx_site site = {build->use->prefix, build->use->group, build->use->place};
    return sl_onnx_inline(model, build->graph, inputs, &site, build->results,
                          build->folder.problems);
}

static sl_code add_head(const sl_model_build *build, sl_model_outputs *out_outputs) {
    if (build->layout.preprocessor) return sl_model_add_image_head(build, out_outputs);
    for (size_t i = 0; i < SL_COUNT_OF(heads); i++) {
        int found = heads[i]->find(build);
        if (found >= 0) return heads[i]->add(build, build->results[found], out_outputs);
    }
    char names[160] = "";
    for (int i = 0; i < build->ports->output_count; i++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s'%s'", i ? ", " : "",
                 build->ports->outputs[i]);
    }
    const char *kind = "this model";
    for (size_t i = 0; i < SL_COUNT_OF(other_heads); i++)
        if (sl_config_is_for(build->layout.config, other_heads[i].task)) kind = other_heads[i].name;
    return sl_folder_problem(
        &build->folder,
        "%s cannot run as a folder: it outputs %s, but no hidden states to pool and no logits of "
        "the shape [rows, labels]. Run it from a pipeline file, with a tokenize and an onnx node",
        kind, names);
}

static void mark_padding(const sl_model_build *build, bool masked) {
    if (!build->tokenize) return;
    if (!masked) {
        sl_log(SL_LOG_WARNING,
               "%s takes no attention_mask, so padding a text to the length of others may change "
               "its answer",
               build->layout.onnx);
        return;
    }
    for (sl_node *node = build->tokenize; node; node = node->next) node->ignores_padding = true;
}

/* The heads see it as they would see an export with that one output. */
static sl_code add_checkpoint(const sl_model_build *build, sl_model_outputs *out_outputs) {
    sl_terminal result;
    SL_TRY(sl_model_add_checkpoint(build, &result));
    sl_model_build headed = *build;
    headed.ports = &(sl_onnx_ports){.outputs = &result.name, .output_count = 1};
    headed.results = &result.value;
    SL_TRY(add_head(&headed, out_outputs));
    mark_padding(build, true);
    return SL_OK;
}

static sl_code open_folder(sl_model_build *build) {
    SL_TRY(locate(build));
    return sl_folder_read_layout(&build->folder, &build->layout);
}

static sl_code add_export(sl_model_build *build, sl_onnx *model, sl_model_outputs *out_outputs) {
    const int input_count = sl_onnx_ports_of(model)->input_count;
    if (build->layout.preprocessor && input_count != 1)
        return sl_folder_problem(&build->folder,
                                 "the model has %d inputs; expected one, for pixels", input_count);
    SL_TRY(add_onnx(build, model, build->tokenize ? sl_model_feed : sl_model_add_pixels));
    SL_TRY(add_head(build, out_outputs));
    mark_padding(build, sl_onnx_find_input(model, "attention_mask") >= 0);
    return SL_OK;
}

static sl_code add_model(sl_model_build *build, sl_model_outputs *out_outputs) {
    if (build->layout.tokenizer) {
        SL_TRY(add_tokenizer(build));
        SL_TRY(sl_model_fill_card(build));
    } else if (build->use->text_pair) {
        return sl_folder_problem(&build->folder, "%s", "an image classifier takes no pair");
    }
    if (!build->layout.onnx) return add_checkpoint(build, out_outputs);
    sl_onnx *model = sl_onnx_open(build->layout.onnx, build->use->place, build->folder.problems);
    if (!model) return SL_INVALID_INPUT;
    sl_code code = add_export(build, model, out_outputs);
    sl_onnx_close(model);
    return code;
}

sl_code sl_model_inline(sl_graph *graph, const sl_model_use *use, const sl_model_settings *settings,
                        sl_model_outputs *out_outputs, sl_problems *problems) {
    sl_model_build build = {
        graph, use, settings, {use->source, use->place, problems, &graph->region}};
    sl_code code = open_folder(&build);
    if (code == SL_OK) code = add_model(&build, out_outputs);
    json_decref(build.layout.config);
    return code;
}

/* `use` is the build's, and gets the graph's inputs. */
static sl_code fill_graph(sl_model_build *build, sl_model_use *use) {
    sl_graph *graph = build->graph;
    SL_TRY(open_folder(build));
    const bool for_texts = build->layout.tokenizer != NULL;
    sl_tensor type = sl_tensor_shaped(for_texts ? SL_STRING : SL_BYTES, 1, &graph->rows);
    use->text = sl_graph_input(graph, for_texts ? "text" : "image", &type, false);
    if (for_texts) use->text_pair = sl_graph_input(graph, "text_pair", &type, true);
    if (!use->text || (for_texts && !use->text_pair)) return sl_folder_no_memory(&build->folder);
    sl_model_outputs outputs = {0};
    SL_TRY(add_model(build, &outputs));
    for (size_t i = 0; i < outputs.count - outputs.spare; i++)
        if (!sl_graph_output(graph, outputs.items[i].name, outputs.items[i].value))
            return sl_folder_no_memory(&build->folder);
    return SL_OK;
}

sl_graph *sl_model_load(const char *source, const char *name, const sl_model_settings *settings,
                        sl_problems *problems) {
    sl_graph *graph = sl_graph_create(name);
    sl_model_use use = {source};
    sl_model_build build = {
        graph, &use, settings, {source, .problems = problems, graph ? &graph->region : NULL}};
    sl_code code = graph ? fill_graph(&build, &use) : sl_folder_no_memory(&build.folder);
    json_decref(build.layout.config);
    if (code == SL_OK) return graph;
    sl_graph_destroy(graph);
    return NULL;
}
