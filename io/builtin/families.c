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

const char *sl_config_architecture(const json_t *config) {
    const json_t *first = json_array_get(json_object_get(config, "architectures"), 0);
    return json_is_string(first) ? json_string_value(first) : "";
}

bool sl_config_is_for(const json_t *config, const char *task) {
    return strstr(sl_config_architecture(config), task) != NULL;
}

const char *sl_export_task(const json_t *config) {
    return sl_config_is_for(config, "ForSequenceClassification") ? "text-classification"
                                                                 : "feature-extraction";
}
