#include "formats/json.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "formats/loaded.h"

static size_t read_some(void *buffer, size_t size, void *file) {
    return fread(buffer, 1, size, file);
}

sl_code sl_json_read(const char *path, json_t **out_json, sl_status *st) {
    *out_json = NULL;
    FILE *file = fopen(path, "rbe");
    if (!file) {
        sl_code code = errno == ENOENT ? SL_NOT_FOUND : SL_IO;
        return sl_fail(st, code, "cannot read %s: %s", path, strerror(errno));
    }
    sl_loaded_note(path);
    char mark[3];
    bool marked = fread(mark, 1, 3, file) == 3 && memcmp(mark, "\xEF\xBB\xBF", 3) == 0;
    json_error_t error = {0};
    if (!ferror(file) && (marked || fseek(file, 0, SEEK_SET) == 0))
        *out_json = json_load_callback(read_some, file, JSON_DECODE_INT_AS_REAL, &error);
    int cause = errno;
    fclose(file);
    if (*out_json) return SL_OK;
    if (!*error.text) return sl_fail(st, SL_IO, "cannot read %s: %s", path, strerror(cause));
    return sl_fail(st, SL_INVALID_INPUT, "%s is not valid JSON: line %d, column %d: %s", path,
                   error.line, error.column, error.text);
}

const char *sl_json_text(const json_t *object, const char *key, const char *otherwise) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : otherwise;
}

bool sl_json_flag(const json_t *object, const char *key, bool otherwise) {
    const json_t *value = json_object_get(object, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

int32_t sl_json_index(const json_t *value) {
    double number = json_is_number(value) ? json_number_value(value) : -1;
    return number >= 0 && number <= INT32_MAX && number == (int32_t)number ? (int32_t)number : -1;
}
