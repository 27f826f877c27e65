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

/* The file for an image classifier, which takes `pixel_values` and gives `logits`; or NULL. */
const char *sl_image_classifier_of(const json_t *config);
/* Whether either of those two finds the model. */
bool sl_config_is_built_in(const json_t *config);

/* Its model_type, for messages. */
const char *sl_config_type(const json_t *config);
/* Whether it is timm's, which also says how pictures are prepared. */
bool sl_config_is_timm(const json_t *config);
bool sl_config_classifies_images(const json_t *config);
/* The class that config.json names, or "". */
const char *sl_config_architecture(const json_t *config);
/* Whether that has `task`, such as "ForMaskedLM", in its name. */
bool sl_config_is_for(const json_t *config, const char *task);
/* The --task with which optimum-cli exports that model. */
const char *sl_export_task(const json_t *config);
