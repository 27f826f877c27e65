#include "formats/onnx/file.h"

#include <string.h>

#include "engine/alloc.h"
#include "formats/onnx/outline.h"

/* What people end up with instead of a model, by how it starts. */
static const struct {
    const char *start, *what;
} impostors[] = {
    {"version https://git-lfs", "a Git LFS pointer (run 'git lfs pull' to fetch the model)"},
    {"<", "a web page or other markup"},
    {"{", "JSON"},
    {"PK\3\4", "a ZIP archive, such as a PyTorch checkpoint"},
    {"\x1f\x8b", "compressed with gzip"},
    {"GGUF", "a GGUF model"},
};

/* Replaces the error if the file is recognisably something else. */
static sl_code name_impostor(const sl_onnx_source *source, sl_status *st) {
    char head[128] = "";
    sl_status unused;
    if (sl_onnx_source_read(source, 0, SL_MIN(source->bytes, sizeof head - 1), head, &unused))
        return st->code;
    const char *start = head + (strncmp(head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    start += strspn(start, " \t\r\n");
    for (size_t i = 0; i < SL_COUNT_OF(impostors); i++)
        if (strncmp(start, impostors[i].start, strlen(impostors[i].start)) == 0)
            return sl_fail(st, SL_INVALID_INPUT, "not an ONNX model: it is %s", impostors[i].what);
    return st->code;
}

typedef struct {
    sl_region *region;
    bool exhausted;
} unpacker;

static void *allocate(void *context, size_t bytes) {
    unpacker *u = context;
    void *block = sl_region_alloc(u->region, 1, SL_MAX(bytes, 1));
    u->exhausted |= !block;
    return block;
}

static void leave_to_region(void *context, void *block) {
    (void)context;
    (void)block;
}

static void *unpack(sl_onnx_file *file, const ProtobufCMessageDescriptor *schema,
                    const uint8_t *data, size_t bytes, sl_status *st) {
    unpacker u = {&file->region, false};
    ProtobufCAllocator allocator = {allocate, leave_to_region, &u};
    void *message = protobuf_c_message_unpack(schema, &allocator, bytes, data);
    if (u.exhausted)
        sl_no_memory(st);
    else if (!message)
        sl_status_set(st, SL_INVALID_INPUT, "not an ONNX model, or damaged: a malformed list");
    return u.exhausted ? NULL : message;
}

static sl_code read_model(sl_onnx_file *file, sl_status *st) {
    sl_onnx_outline outline = {0};
    if (sl_onnx_outline_read(&file->source, &outline, st) == SL_OK)
        file->model =
            unpack(file, &onnx__model_proto__descriptor, outline.items, outline.count, st);
    sl_free(outline.items);
    if (!file->model) return st->code;
    if (!file->model->graph)
        return sl_fail(st, SL_INVALID_INPUT, "truncated, or not an ONNX model: it has no graph");
    return SL_OK;
}

sl_code sl_onnx_file_open(sl_onnx_file *file, const char *path, sl_status *st) {
    file->path = sl_region_format(&file->region, "%s", path);
    if (!file->path) return sl_no_memory(st);
    SL_TRY(sl_onnx_source_open(&file->source, path, st));
    if (file->source.bytes == 0)
        return sl_fail(st, SL_INVALID_INPUT, "not an ONNX model: the file is empty");
    return read_model(file, st) == SL_OK ? SL_OK : name_impostor(&file->source, st);
}

void sl_onnx_file_close(sl_onnx_file *file) {
    sl_onnx_source_close(&file->source);
    sl_onnx_source_close(&file->external);
    sl_region_deinit(&file->region);
    *file = (sl_onnx_file){0};
}

sl_code sl_onnx_function_defaults(sl_onnx_file *file, const Onnx__FunctionProto *function,
                                  Onnx__AttributeProto ***out_defaults, sl_status *st) {
    size_t count = function->base.n_unknown_fields;
    Onnx__AttributeProto **defaults = sl_region_alloc(&file->region, count + 1, sizeof(void *));
    if (!defaults) return sl_no_memory(st);
    for (size_t i = 0; i < count; i++) {
        const ProtobufCMessageUnknownField *field = &function->base.unknown_fields[i];
        defaults[i] =
            unpack(file, &onnx__attribute_proto__descriptor, field->data + SL_ONNX_LENGTH_BYTES,
                   field->len - SL_ONNX_LENGTH_BYTES, st);
        if (!defaults[i]) return st->code;
    }
    *out_defaults = defaults;
    return SL_OK;
}
