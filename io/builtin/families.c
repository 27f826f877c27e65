#include "io/builtin/families.h"

#include <string.h>

#include "formats/json.h"
#include "io/builtin/files.h"

#define FILES(name) SL_BUILTIN_PREFIX name ".yaml", SL_BUILTIN_PREFIX name "-classifier.yaml"

static const sl_family families[] = {
    {"bert", FILES("bert"), "classifier.weight"},
    {"camembert", FILES("roberta"), "classifier.out_proj.weight"},
    {"distilbert", FILES("distilbert"), "classifier.weight"},
    {"roberta", FILES("roberta"), "classifier.out_proj.weight"},
    {"xlm-roberta", FILES("roberta"), "classifier.out_proj.weight"},
};

const sl_family *sl_family_of(const json_t *config) {
    for (size_t i = 0; i < SL_COUNT_OF(families); i++)
        if (strcmp(families[i].model_type, sl_json_text(config, "model_type", "")) == 0)
            return &families[i];
    return NULL;
}

static const struct {
    const char *architecture, *file;
} image_classifiers[] = {
    {"ResNetForImageClassification", SL_BUILTIN_PREFIX "resnet.yaml"},
    {"ViTForImageClassification", SL_BUILTIN_PREFIX "vit.yaml"},
};

const char *sl_image_classifier_of(const json_t *config) {
    for (size_t i = 0; i < SL_COUNT_OF(image_classifiers); i++)
        if (strcmp(image_classifiers[i].architecture, sl_config_architecture(config)) == 0)
            return image_classifiers[i].file;
    return NULL;
}

bool sl_config_is_built_in(const json_t *config) {
    return sl_family_of(config) || sl_image_classifier_of(config);
}

const char *sl_config_type(const json_t *config) {
    return sl_json_text(config, "model_type", sl_config_is_timm(config) ? "timm" : "");
}

bool sl_config_is_timm(const json_t *config) {
    return json_is_object(json_object_get(config, "pretrained_cfg"));
}

bool sl_config_classifies_images(const json_t *config) {
    return sl_config_is_for(config, "ForImageClassification") || sl_config_is_timm(config);
}

const char *sl_config_architecture(const json_t *config) {
    const json_t *first = json_array_get(json_object_get(config, "architectures"), 0);
    return json_is_string(first) ? json_string_value(first) : "";
}

bool sl_config_is_for(const json_t *config, const char *task) {
    return strstr(sl_config_architecture(config), task) != NULL;
}

const char *sl_export_task(const json_t *config) {
    if (sl_config_classifies_images(config)) return "image-classification";
    return sl_config_is_for(config, "ForSequenceClassification") ? "text-classification"
                                                                 : "feature-extraction";
}
