/* Text being built. A zeroed page is empty; after memory has run out, adding to it does nothing. */
#pragma once

#include "engine/array.h"
#include "engine/tensor.h"

typedef struct {
    SL_ARRAY(char) bytes;
    bool failed;
} sl_page;

/* Room for `bytes` more at the end, or NULL. The caller adds what it used to bytes.count. */
char *sl_page_room(sl_page *page, size_t bytes);
void sl_page_add(sl_page *page, const char *text, size_t bytes);
void sl_page_word(sl_page *page, const char *word);
void sl_page_print(sl_page *page, const char *format, ...) SL_PRINTF(2, 3);
void sl_page_number(sl_page *page, sl_dtype dtype, const void *data, int64_t index);
void sl_page_base64(sl_page *page, sl_string bytes);
/* The text, with a question mark for each byte that is not part of valid UTF-8. */
void sl_page_utf8(sl_page *page, sl_string text);

/* The rest write JSON. A string is mended as by sl_page_utf8. */
void sl_page_json_string(sl_page *page, sl_string text);
void sl_page_json_text(sl_page *page, const char *text);
void sl_page_json_float(sl_page *page, float number); /* null unless it is finite */
/* One element: null for a number that is not finite, and base64 for bytes. */
void sl_page_json_element(sl_page *page, const sl_tensor *tensor, int64_t index);
/* The axes from `axis` on, as nested lists, from the element `start`. */
void sl_page_json_tensor(sl_page *page, const sl_tensor *tensor, int axis, int64_t start);
