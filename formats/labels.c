#include "formats/labels.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/data/lines.h"

static const char *key_of(const json_t *config) {
    return json_is_array(json_object_get(config, "label_names")) ? "label_names" : "id2label";
}

size_t sl_labels_count(const json_t *config) {
    const json_t *given = json_object_get(config, key_of(config));
    return json_array_size(given) + json_object_size(given);
}

sl_code sl_labels_read(const json_t *config, int64_t count, sl_region *region,
                       sl_string out_names[], sl_status *st) {
    const json_t *given = json_object_get(config, key_of(config));
    const bool listed = strcmp(key_of(config), "id2label") != 0;
    const bool valid = listed || !given || json_is_null(given) || json_is_object(given);
    size_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, i);
        const char *name = listed ? json_string_value(json_array_get(given, (size_t)i))
                                  : sl_json_text(given, number, NULL);
        found += name != NULL;
        if (!name) name = sl_region_format(region, "LABEL_%s", number);
        if (!name) return sl_no_memory(st);
        out_names[i] = (sl_string){name, strlen(name)};
    }
    if (valid && found == sl_labels_count(config)) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s must map numbers from 0 to %" PRId64
                   " to text, since the model gives %" PRId64 " logits",
                   key_of(config), count - 1, count);
}

sl_code sl_labels_load_lines(const char *path, int64_t count, sl_tensor *out_names, sl_status *st) {
    SL_TRY(sl_lines_load(path, out_names, st));
    sl_lines_trim(out_names);
    if (count < 0 || out_names->shape[0] == count) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT,
                   "%s has %" PRId64 " labels, but there are %" PRId64 " numbers to choose from",
                   path, out_names->shape[0], count);
}
