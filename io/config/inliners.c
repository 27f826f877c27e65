/* The operators that put a whole model's nodes in their place. */
#include "io/config/pipeline.h"
#include "io/config/precompute.h"
#include "io/onnx/import.h"

enum { PATH, POOLING };

static const sl_port no_ports[] = {{0}};

static sl_value **onnx_operands(sl_loader *loader, const sl_node_draft *draft,
                                const sl_onnx_ports *model) {
    sl_port *ports = sl_loader_alloc(loader, (size_t)model->input_count + 1, sizeof *ports);
    if (!ports) return NULL;
    for (int i = 0; i < model->input_count; i++) ports[i].name = model->inputs[i].name;
    return sl_read_operands(loader, draft, ports, &(int){0});
}

static void inline_onnx(sl_loader *loader, const sl_node_draft *draft, sl_onnx *model) {
    const sl_onnx_ports *ports = sl_onnx_ports_of(model);
    size_t count = (size_t)ports->output_count;
    sl_value **inputs = onnx_operands(loader, draft, ports);
    sl_value **outputs = sl_loader_alloc(loader, count, sizeof(void *));
    if (!outputs || !sl_loader_allot(loader, draft->definition, count)) return;
    sl_onnx_site site = {draft->name, draft->group, draft->place};
    bool built = inputs && sl_onnx_inline(model, loader->graph, inputs, &site, outputs,
                                          loader->problems) == SL_OK;
    for (size_t i = 0; i < count; i++) {
        if (built) draft->definition->outputs[i].value = outputs[i];
        sl_loader_name_port(loader, draft->definition, i, ports->outputs[i]);
    }
}

static void build_onnx(sl_loader *loader, sl_node_draft *draft) {
    sl_onnx *model = NULL;
    if (draft->attr[PATH].given)
        model =
            sl_onnx_open(draft->attr[PATH].text, draft->attributes[PATH]->place, loader->problems);
    if (model)
        inline_onnx(loader, draft, model);
    else
        sl_check_references(loader, draft->operands);
    sl_onnx_close(model);
}

static const char *const poolings[] = {"mean", "cls", NULL};

static void build_model(sl_loader *loader, sl_node_draft *draft) {
    static const sl_port ports[] = {{"text"}, {"pair", .flags = SL_PORT_OPTIONAL}, {0}};
    sl_value **inputs = sl_read_operands(loader, draft, ports, &(int){0});
    if (!inputs || !draft->sound) return;
    sl_model_settings settings = loader->settings->model;
    if (draft->attr[POOLING].given) settings.pooling = poolings[draft->attr[POOLING].integer];
    sl_model_use use = {draft->attr[PATH].text, draft->name, draft->group,
                        draft->place,           inputs[0],   inputs[1]};
    sl_model_outputs outputs = {0};
    sl_code code =
        sl_can_precompute(loader, &use)
            ? sl_precompute(loader, &use, &settings, &outputs)
            : sl_model_inline(loader->graph, &use, &settings, &outputs, loader->problems);
    if (code != SL_OK || !sl_loader_allot(loader, draft->definition, outputs.count)) return;
    for (size_t i = 0; i < outputs.count; i++) {
        draft->definition->outputs[i].value = outputs.items[i].value;
        sl_loader_name_port(loader, draft->definition, i, outputs.items[i].name);
    }
}

static const sl_attribute onnx_attributes[] = {
    [PATH] = {"path", SL_ATTR_PATH, "An .onnx file.", .required = true},
    {0},
};

static const sl_attribute model_attributes[] = {
    [PATH] = {"path", SL_ATTR_PATH, "A model folder, or hf:ORG/NAME[@REVISION].", .required = true},
    [POOLING] = {"pooling", SL_ATTR_CHOICE, "Overrides the folder's.", .choices = poolings},
    {0},
};

const sl_inliner sl_inliners[] = {
    {{.name = "onnx",
      .summary = "An ONNX model. Its ports are the model's inputs and outputs.",
      .inputs = no_ports,
      .attributes = onnx_attributes},
     build_onnx},
    {{.name = "model",
      .summary = "A model folder. It takes text and an optional pair, or a picture, and has the "
                 "folder's outputs.",
      .inputs = no_ports,
      .attributes = model_attributes},
     build_model},
    {{.name = "pipeline",
      .summary = "Another pipeline file. Its ports are that file's inputs and outputs.",
      .inputs = no_ports,
      .attributes = sl_pipeline_attributes},
     sl_build_pipeline},
    {{0}},
};
