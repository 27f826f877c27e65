#include "formats/data/page.h"

#include <jansson.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/utf8.h"
#include "formats/data/number.h"

char *sl_page_room(sl_page *page, size_t bytes) {
    page->failed = page->failed || !sl_array_reserve(&page->bytes, page->bytes.count + bytes + 1);
    return page->failed ? NULL : page->bytes.items + page->bytes.count;
}

void sl_page_add(sl_page *page, const char *text, size_t bytes) {
    char *room = sl_page_room(page, bytes);
    if (!room || bytes == 0) return;
    memcpy(room, text, bytes);
    page->bytes.count += bytes;
}

void sl_page_word(sl_page *page, const char *word) { sl_page_add(page, word, strlen(word)); }

void sl_page_number(sl_page *page, sl_dtype dtype, const void *data, int64_t index) {
    char *room = sl_page_room(page, SL_NUMBER_TEXT_BYTES);
    if (room) page->bytes.count += sl_number_text(dtype, data, index, room);
}

void sl_page_print(sl_page *page, const char *format, ...) {
    for (size_t bytes = 64;;) {
        char *room = sl_page_room(page, bytes);
        if (!room) return;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(room, bytes + 1, format, arguments);
        va_end(arguments);
        size_t needed = (size_t)SL_MAX(length, 0);
        if (needed <= bytes) {
            page->bytes.count += needed;
            return;
        }
        bytes = needed;
    }
}

void sl_page_base64(sl_page *page, sl_string bytes) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *from = (const uint8_t *)bytes.data;
    size_t size = (bytes.size + 2) / 3 * 4;
    char *to = sl_page_room(page, size);
    if (!to) return;
    for (size_t at = 0; at < bytes.size; at += 3, to += 4) {
        bool second = at + 1 < bytes.size, third = at + 2 < bytes.size;
        uint32_t bits = (uint32_t)from[at] << 16 | (second ? (uint32_t)from[at + 1] << 8 : 0) |
                        (third ? from[at + 2] : 0);
        to[0] = digits[bits >> 18];
        to[1] = digits[bits >> 12 & 63];
        to[2] = (char)(second ? digits[bits >> 6 & 63] : '=');
        to[3] = (char)(third ? digits[bits & 63] : '=');
    }
    page->bytes.count += size;
}

void sl_page_utf8(sl_page *page, sl_string text) {
    for (;;) {
        size_t valid = sl_utf8_valid_prefix(text.data, text.size);
        sl_page_add(page, text.data, valid);
        if (valid == text.size) return;
        sl_page_word(page, "?");
        text = (sl_string){text.data + valid + 1, text.size - valid - 1};
    }
}

static int add_dumped(const char *text, size_t bytes, void *page) {
    sl_page_add(page, text, bytes);
    return 0;
}

static bool is_plain(sl_string text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~' || text.data[i] == '"' || text.data[i] == '\\')
            return false;
    return true;
}

void sl_page_json_string(sl_page *page, sl_string text) {
    if (is_plain(text)) { /* as most names are, which spares four allocations */
        sl_page_word(page, "\"");
        sl_page_add(page, text.data, text.size);
        sl_page_word(page, "\"");
        return;
    }
    sl_page mended = {0};
    sl_page_utf8(&mended, text);
    json_t *string =
        mended.failed ? NULL : json_stringn_nocheck(mended.bytes.items, mended.bytes.count);
    if (!string || json_dump_callback(string, add_dumped, page, JSON_ENCODE_ANY) != 0)
        page->failed = true;
    json_decref(string);
    sl_free(mended.bytes.items);
}

void sl_page_json_text(sl_page *page, const char *text) {
    sl_page_json_string(page, (sl_string){text, strlen(text)});
}

void sl_page_json_float(sl_page *page, float number) {
    sl_page_json_element(page, &(sl_tensor){.dtype = SL_F32, .data = &number}, 0);
}

void sl_page_json_element(sl_page *page, const sl_tensor *tensor, int64_t index) {
    if (tensor->dtype == SL_STRING) {
        sl_page_json_string(page, ((const sl_string *)tensor->data)[index]);
    } else if (tensor->dtype == SL_BYTES) {
        sl_page_word(page, "\"");
        sl_page_base64(page, ((const sl_string *)tensor->data)[index]);
        sl_page_word(page, "\"");
    } else if (isfinite(sl_tensor_real(tensor, index))) {
        sl_page_number(page, tensor->dtype, tensor->data, index);
    } else {
        sl_page_word(page, "null");
    }
}

void sl_page_json_tensor(sl_page *page, const sl_tensor *tensor, int axis, int64_t start) {
    if (axis == tensor->rank) {
        sl_page_json_element(page, tensor, start);
        return;
    }
    sl_page_word(page, "[");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        if (i > 0) sl_page_word(page, ",");
        sl_page_json_tensor(page, tensor, axis + 1, start + i * tensor->strides[axis]);
    }
    sl_page_word(page, "]");
}
