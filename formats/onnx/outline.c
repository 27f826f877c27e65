#include "formats/onnx/outline.h"

#include <inttypes.h>
#include <string.h>

#include "engine/units.h"
#include "engine/utf8.h"
#include "formats/onnx/onnx.pb-c.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 }; /* wire types */
enum { FIELD_COST = 80 }; /* protobuf-c's notes on a field, and a slot for its value */
enum { WINDOW_BYTES = 16384, MAX_VARINT_BYTES = 10, UNKNOWN_TO_ALL = 10000 };

typedef ProtobufCMessageDescriptor schema;
typedef ProtobufCFieldDescriptor member;

typedef struct {
    const sl_onnx_source *source;
    sl_onnx_outline *out;
    sl_status *st;
    uint64_t at;   /* the next byte of the file */
    uint64_t cost; /* memory that unpacking will take */
    uint64_t window_at;
    size_t window_bytes;
    uint8_t window[WINDOW_BYTES];
} reader;

typedef struct {
    uint64_t number;
    int wire;
    uint64_t value; /* of a varint */
    uint64_t bytes; /* of any other contents, which start at reader.at */
} field;

typedef struct {
    const schema *schema;
    uint64_t end;
    int depth;
    uint64_t seen; /* a bit for each field, by its number, that may stand only once */
} message;

/* Fields that are left out or moved, as outline.h says. Entries without a name are left out. */
static const struct {
    const schema *owner;
    uint64_t number;
    member carried;
} exceptions[] = {
    {&onnx__model_proto__descriptor, 14}, /* metadata_props */
    {&onnx__model_proto__descriptor, 20}, /* training_info */
    {&onnx__graph_proto__descriptor, 13}, /* value_info */
    {&onnx__node_proto__descriptor,
     8,
     {.name = "overload", .id = 6, .type = PROTOBUF_C_TYPE_STRING}},
    {&onnx__function_proto__descriptor,
     13,
     {.name = "overload", .id = 8, .type = PROTOBUF_C_TYPE_STRING}},
    {&onnx__function_proto__descriptor,
     11,
     {.name = "attribute_proto",
      .id = UNKNOWN_TO_ALL,
      .label = PROTOBUF_C_LABEL_REPEATED,
      .type = PROTOBUF_C_TYPE_MESSAGE,
      .descriptor = &onnx__attribute_proto__descriptor}},
};

/* How a field goes into the outline; NULL if it does not. */
static const member *member_for(const schema *owner, uint64_t number) {
    for (size_t i = 0; i < SL_COUNT_OF(exceptions); i++)
        if (exceptions[i].owner == owner && exceptions[i].number == number)
            return exceptions[i].carried.name ? &exceptions[i].carried : NULL;
    const member *found = protobuf_c_message_descriptor_get_field(owner, (unsigned)number);
    bool remark = found && (strcmp(found->name, "doc_string") == 0 ||
                            strcmp(found->name, "metadata_props") == 0);
    return remark ? NULL : found;
}

static sl_code damaged(reader *r, const char *what) {
    return sl_fail(r->st, SL_INVALID_INPUT, "not an ONNX model, or damaged: %s at byte %" PRIu64,
                   what, r->at);
}

/* Whether that many more bytes lie within the message. */
static sl_code check_room(reader *r, const message *m, uint64_t bytes) {
    if (bytes <= m->end - r->at) return SL_OK;
    if (m->depth > 1) return damaged(r, "a field runs past the end of its message");
    return sl_fail(r->st, SL_INVALID_INPUT,
                   "truncated, or not an ONNX model: the file ends after %" PRIu64
                   " bytes, in a field that needs %" PRIu64 " more",
                   m->end, bytes - (m->end - r->at));
}

static sl_code charge(reader *r, uint64_t bytes) {
    r->cost += SL_MIN(bytes, (uint64_t)SL_ONNX_MAX_OUTLINE_BYTES + 1);
    if (r->cost <= SL_ONNX_MAX_OUTLINE_BYTES) return SL_OK;
    return sl_fail(r->st, SL_TOO_LARGE, "too large: apart from raw weights, a model may take %s",
                   sl_size_text(SL_ONNX_MAX_OUTLINE_BYTES).text);
}

/* Takes bytes that check_room has allowed. */
static sl_code take(reader *r, uint8_t *to, size_t bytes) {
    uint64_t from = r->at;
    r->at += bytes;
    if (bytes > WINDOW_BYTES) return sl_onnx_source_read(r->source, from, bytes, to, r->st);
    if (r->at > r->window_at + r->window_bytes) {
        r->window_at = from;
        r->window_bytes = SL_MIN((uint64_t)WINDOW_BYTES, r->source->bytes - from);
        SL_TRY(sl_onnx_source_read(r->source, from, r->window_bytes, r->window, r->st));
    }
    memcpy(to, r->window + (from - r->window_at), bytes);
    return SL_OK;
}

static sl_code take_varint(reader *r, const message *m, uint64_t *out_value) {
    *out_value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        uint8_t byte;
        SL_TRY(check_room(r, m, 1));
        SL_TRY(take(r, &byte, 1));
        *out_value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) return SL_OK;
    }
    return damaged(r, "an overlong number");
}

static sl_code take_field(reader *r, const message *m, field *f) {
    uint64_t tag;
    SL_TRY(take_varint(r, m, &tag));
    *f = (field){.number = tag >> 3, .wire = (int)(tag & 7)};
    if (f->number == 0 || tag > UINT32_MAX) return damaged(r, "an invalid field number");
    switch (f->wire) {
    case VARINT: return take_varint(r, m, &f->value);
    case FIXED32: f->bytes = 4; break;
    case FIXED64: f->bytes = 8; break;
    case DELIMITED: SL_TRY(take_varint(r, m, &f->bytes)); break;
    default: return damaged(r, "an invalid wire type");
    }
    return check_room(r, m, f->bytes);
}

/* Writes a varint of at least `width` bytes, and returns its size. */
static size_t encode(uint8_t *to, uint64_t value, size_t width) {
    size_t size = 0;
    for (; value >= 0x80 || size + 1 < width; value >>= 7) to[size++] = (uint8_t)(value | 0x80);
    to[size] = (uint8_t)value;
    return size + 1;
}

/* Starts a field in the outline and leaves room for `bytes` of contents. */
static sl_code put_field(reader *r, uint64_t number, int wire, size_t bytes) {
    if (!sl_array_reserve(r->out, r->out->count + (size_t)2 * MAX_VARINT_BYTES + bytes))
        return sl_no_memory(r->st);
    r->out->count += encode(r->out->items + r->out->count, number << 3 | (unsigned)wire, 1);
    if (wire == DELIMITED)
        r->out->count += encode(r->out->items + r->out->count, bytes, SL_ONNX_LENGTH_BYTES);
    return SL_OK;
}

static sl_code claim(reader *r, message *m, uint64_t number) {
    uint64_t bit = UINT64_C(1) << number % 64;
    if (m->seen & bit) return damaged(r, "a field given twice");
    m->seen |= bit;
    return SL_OK;
}

static sl_code copy_message(reader *r, message *m);

static sl_code copy_nested(reader *r, message *m, const field *f, const member *as) {
    message inner = {as->descriptor, r->at + f->bytes, m->depth + 1};
    if (inner.depth > SL_ONNX_MAX_NESTING)
        return sl_fail(r->st, SL_TOO_LARGE, "nested too deeply: the limit is %d levels",
                       SL_ONNX_MAX_NESTING);
    /* protobuf-c would merge the two, at a cost that grows with the square of their number. */
    if (as->label != PROTOBUF_C_LABEL_REPEATED) SL_TRY(claim(r, m, f->number));
    SL_TRY(charge(r, inner.schema->sizeof_message));
    SL_TRY(put_field(r, as->id, DELIMITED, 0));
    size_t start = r->out->count;
    SL_TRY(copy_message(r, &inner));
    encode(r->out->items + start - SL_ONNX_LENGTH_BYTES, r->out->count - start,
           SL_ONNX_LENGTH_BYTES);
    return SL_OK;
}

static bool holds_weights(const message *m, const field *f) {
    return m->schema == &onnx__tensor_proto__descriptor && f->wire == DELIMITED &&
           (f->number == SL_ONNX_RAW_DATA || f->number == SL_ONNX_FLOAT_DATA ||
            f->number == SL_ONNX_DOUBLE_DATA);
}

static sl_code put_extent(reader *r, message *m, const field *f) {
    if (f->bytes == 0) return SL_OK;
    sl_onnx_extent extent = {f->number, r->at, f->bytes};
    SL_TRY(claim(r, m, SL_ONNX_RAW_DATA));
    SL_TRY(put_field(r, SL_ONNX_RAW_DATA, DELIMITED, sizeof extent));
    memcpy(r->out->items + r->out->count, &extent, sizeof extent);
    r->out->count += sizeof extent;
    r->at += f->bytes;
    return SL_OK;
}

static sl_code copy_plain(reader *r, const field *f, const member *as) {
    bool name = as->type == PROTOBUF_C_TYPE_STRING;
    if (name && f->bytes > SL_ONNX_MAX_NAME_BYTES)
        return sl_fail(r->st, SL_TOO_LARGE, "a name of %" PRIu64 " bytes: the limit is %d",
                       f->bytes, SL_ONNX_MAX_NAME_BYTES);
    /* One byte of a packed list of integers can become eight. */
    SL_TRY(charge(r, f->bytes));
    if (!name && as->type != PROTOBUF_C_TYPE_BYTES) SL_TRY(charge(r, f->bytes * 7));
    SL_TRY(put_field(r, as->id, f->wire, f->bytes));
    uint8_t *contents = r->out->items + r->out->count;
    if (f->wire == VARINT) {
        r->out->count += encode(contents, f->value, 1);
        return SL_OK;
    }
    SL_TRY(take(r, contents, f->bytes));
    r->out->count += f->bytes;
    if (name && (memchr(contents, 0, f->bytes) || !sl_utf8_valid(contents, f->bytes)))
        return damaged(r, "a name that is not UTF-8 text");
    return SL_OK;
}

static bool fits(const field *f, const member *as) {
    if (f->wire == DELIMITED && as->label == PROTOBUF_C_LABEL_REPEATED) return true;
    switch (as->type) {
    case PROTOBUF_C_TYPE_FLOAT: return f->wire == FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE: return f->wire == FIXED64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return f->wire == DELIMITED;
    default: return f->wire == VARINT;
    }
}

static sl_code copy_message(reader *r, message *m) {
    while (r->at < m->end) {
        field f;
        SL_TRY(take_field(r, m, &f));
        SL_TRY(charge(r, FIELD_COST));
        const member *as = member_for(m->schema, f.number);
        if (!as)
            r->at += f.bytes;
        else if (!fits(&f, as))
            return damaged(r, "a field of the wrong wire type");
        else if (as->type == PROTOBUF_C_TYPE_MESSAGE)
            SL_TRY(copy_nested(r, m, &f, as));
        else
            SL_TRY(holds_weights(m, &f) ? put_extent(r, m, &f) : copy_plain(r, &f, as));
    }
    return SL_OK;
}

sl_code sl_onnx_outline_read(const sl_onnx_source *source, sl_onnx_outline *outline,
                             sl_status *st) {
    reader r = {.source = source, .out = outline, .st = st};
    return copy_message(&r, &(message){&onnx__model_proto__descriptor, source->bytes, 1});
}
