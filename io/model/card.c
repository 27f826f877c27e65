/* What a folder says of its model beyond how to run it: its name on the hub, and its prompts. */
#include <string.h>

#include "engine/log.h"
#include "io/model/build.h"

static bool reads_the_text(const sl_model_build *build) {
    const sl_value *text = build->use->text;
    return !text->producer && text->readers.count == 1 && strcmp(text->name, "text") == 0;
}

static bool copy_prompts(sl_model_card *card, json_t *prompts, sl_region *region) {
    if (json_object_size(prompts) == 0) return true;
    card->prompts = sl_region_alloc(region, json_object_size(prompts), sizeof(sl_prompt));
    if (!card->prompts) return false;
    const char *name;
    json_t *text;
    json_object_foreach(prompts, name, text) {
        sl_prompt prompt = {name, json_string_value(text)};
        if (!sl_region_keep(region, &prompt.name) || !sl_region_keep(region, &prompt.text))
            return false;
        if (prompt.text) card->prompts[card->prompt_count++] = prompt;
    }
    return true;
}

sl_code sl_model_fill_card(const sl_model_build *build) {
    if (!reads_the_text(build)) return SL_OK;
    sl_model_card *card = &build->graph->card;
    sl_region *region = build->folder.region;
    const char *source = build->use->source;
    bool on_hub = strncmp(source, "hf:", 3) == 0;
    if (on_hub)
        card->hub_name =
            sl_region_format(region, "%.*s", (int)strcspn(source + 3, "@"), source + 3);
    const char *path =
        sl_region_format(region, "%s/config_sentence_transformers.json", build->folder.path);
    if (!path || (on_hub && !card->hub_name)) return sl_folder_no_memory(&build->folder);

    /* The model runs without its prompts, so a broken file does not keep it from loading. */
    json_t *json;
    sl_status st;
    if (sl_json_read(path, &json, &st) != SL_OK && st.code != SL_NOT_FOUND)
        sl_log(SL_LOG_WARNING, "the model has no prompts: %s", st.text);
    bool copied = copy_prompts(card, json_object_get(json, "prompts"), region);
    json_decref(json);
    return copied ? SL_OK : sl_folder_no_memory(&build->folder);
}
