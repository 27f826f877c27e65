/* The model families that run from a checkpoint's model.safetensors, with no ONNX export. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Each file has the parameter `model`, which is the folder, takes a tokenizer's outputs by their
 * names, and has the outputs that an export would have. */
typedef struct {
    const char *model_type; /* as in config.json */
    const char *encoder, *classifier;
    const char *classifier_key; /* a tensor that only a checkpoint with that head has */
} sl_family;

/* The family of the model that config.json describes, or NULL. Accepts NULL. */
const sl_family *sl_family_of(const json_t *config);

/* The class that config.json names, or "". */
const char *sl_config_architecture(const json_t *config);
/* Whether that has `task`, such as "ForMaskedLM", in its name. */
bool sl_config_is_for(const json_t *config, const char *task);
/* The --task with which optimum-cli exports that model. */
const char *sl_export_task(const json_t *config);
