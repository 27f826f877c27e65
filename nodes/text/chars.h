/* Text on its way through a tokenizer: characters that remember where they came from. */
#pragma once

#include "engine/array.h"
#include "engine/dtype.h"

typedef struct {
    int32_t code;        /* a code point; or ~id, below zero, for an added token already found */
    uint32_t start, end; /* the bytes of the source text that it stands for */
} sl_char;

enum {
    SL_CHAR_STRIPPED = INT32_MIN, /* white space that belongs to the added token before it */
    SL_CHAR_BREAK,                /* between two words */
};

typedef SL_ARRAY(sl_char) sl_chars;

/* Appends up to `most` characters of the text from byte *at, and moves *at past them. Bytes that
 * are not UTF-8 read as U+FFFD. The text is under 4 GiB. False if memory ran out. */
bool sl_chars_decode(sl_chars *chars, sl_string text, size_t *at, size_t most);
/* Makes `chars` the characters of a C string; false if memory ran out. */
bool sl_chars_set(sl_chars *chars, const char *text);
bool sl_chars_append(sl_chars *chars, const sl_char more[], size_t count); /* likewise */
void sl_chars_drop_front(sl_chars *chars, size_t count);

/* Classes of characters, as the `tokenizers` package draws them. An added token is in none. */
bool sl_char_is_separator(int32_t code);
static inline bool sl_char_is_space(int32_t code) {
    if (code > 0x85) return sl_char_is_separator(code);
    return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
}
bool sl_char_is_punctuation(int32_t code); /* ASCII's symbols included */
bool sl_char_is_control(int32_t code);     /* format and private-use characters included */
bool sl_char_is_ideograph(int32_t code);
bool sl_char_is_number(int32_t code);
bool sl_char_is_mark(int32_t code);
bool sl_char_is_accent(int32_t code); /* a mark that takes no space */
bool sl_char_is_word(int32_t code);   /* \w of a regular expression */
/* Whether the text before this character normalises the same without it and all that follows. */
bool sl_char_starts_afresh(int32_t code);
