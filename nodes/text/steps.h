/* The steps of tokenizer.json. Each function appends to a chain, which owns what it got, also after
 * a failure. */
#pragma once

#include "formats/json.h"
#include "nodes/text/chain.h"
#include "nodes/text/pattern.h"

/* The sections of the file, any of which may be NULL or null. */
/* added.c: the added tokens that are looked for in the text as given; or, with `normalized`, those
 * that are looked for in what the chain's steps from `first` on make of it. */
sl_code sl_add_added_tokens(sl_text_chain *chain, const json_t *list, bool normalized, int first,
                            sl_status *st);
sl_code sl_add_normalizer(sl_text_chain *chain, const json_t *json, sl_status *st);
sl_code sl_add_pre_tokenizer(sl_text_chain *chain, const json_t *json, sl_status *st);

/* letters.c: rules that rewrite one character at a time. */
typedef enum {
    SL_LETTERS_CLEAN,
    SL_LETTERS_SPACE_IDEOGRAPHS,
    SL_LETTERS_DROP_ACCENTS,
    SL_LETTERS_DROP_MARKS,
    SL_LETTERS_LOWER,
    SL_LETTERS_NMT,
    SL_LETTERS_NFD,
    SL_LETTERS_NFKD,
    SL_LETTERS_NFC,
    SL_LETTERS_NFKC,
} sl_letter_rule;
sl_code sl_add_letter_rule(sl_text_chain *chain, sl_letter_rule which, sl_status *st);

/* charsmap.c: SentencePiece's precompiled character map. */
sl_code sl_add_charsmap(sl_text_chain *chain, const char *base64, sl_status *st);

/* replace.c */
sl_code sl_add_replace(sl_text_chain *chain, sl_pattern_text pattern, const char *content,
                       sl_status *st);

/* prefix.c: puts text before what follows each edge. */
typedef struct {
    const char *text;
    int32_t marker;  /* unless it is 0: every space becomes this, and no prefix goes before it */
    bool only_first; /* only before the first character of the source text */
} sl_prefix;
sl_code sl_add_prefix(sl_text_chain *chain, sl_prefix prefix, sl_status *st);

/* byte_level.c: each byte of the text as one printable character, as GPT-2 has them. */
enum { SL_BYTE_LEVEL_SPACE = 0x120 };
sl_code sl_add_byte_level(sl_text_chain *chain, sl_status *st);

/* split.c: breaks the text into words at delimiters. */
typedef enum {
    SL_SPLIT_REMOVED,
    SL_SPLIT_ISOLATED,
    SL_SPLIT_WITH_PREVIOUS,
    SL_SPLIT_WITH_NEXT,
    SL_SPLIT_CONTIGUOUS,
} sl_split_behavior;

typedef struct {
    sl_split_behavior behavior;
    /* The delimiters: a pattern's matches, else a class's characters, else one character. */
    sl_pattern_text pattern;
    bool (*is_delimiter)(int32_t code);
    int32_t delimiter;
    bool invert;       /* with a pattern: what lies between its matches */
    bool drops_spaces; /* without one: white space is removed first, and ends a word */
} sl_split;
sl_code sl_add_split(sl_text_chain *chain, sl_split split, sl_status *st);
