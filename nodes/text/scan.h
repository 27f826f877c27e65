/* Tokenizing one text a piece at a time, so that the caller can stop when it has enough and memory
 * does not grow with the text. Each piece passes through these steps, and a step holds back the
 * characters whose fate depends on the next piece:
 *
 *     decode, added tokens, normalizer, normalised added tokens, pre-tokenizer, vocabulary */
#pragma once

#include "nodes/text/added.h"
#include "nodes/text/vocabulary.h"

typedef struct sl_scan sl_scan;

/* The steps. Immutable, so threads may share them. */
typedef struct {
    sl_added_set added, added_normal;
    sl_normalizer normalizer;
    /* The pre-tokenizer: encodes the words of `text`, and leaves there the start of an unfinished
     * one unless `last`. False if memory ran out. */
    bool (*split)(sl_scan *scan, sl_chars *text, bool last);
    sl_vocabulary *vocabulary;
} sl_scanner;

/* A zeroed scan is ready for sl_scan_start, and keeps its memory from one text to the next. */
struct sl_scan {
    sl_tokens tokens; /* found so far; the caller may drop some from the end */
    bool finished;

    const sl_scanner *scanner;
    sl_string text;
    size_t at;   /* the next byte to read */
    size_t held; /* characters of `ready` that the pre-tokenizer has seen already */
    sl_added_search search, search_normal;
    sl_chars decoded, marked, normal, ready, work[2];
};

/* The text is under 4 GiB, and is borrowed until the scan is finished or left. */
void sl_scan_start(sl_scan *scan, const sl_scanner *scanner, sl_string text);
/* Reads one more piece of an unfinished text; false if memory ran out. */
bool sl_scan_advance(sl_scan *scan);
void sl_scan_deinit(sl_scan *scan);

/* BertPreTokenizer: white space ends a word, and each punctuation sign is a word of its own. */
bool sl_split_bert(sl_scan *scan, sl_chars *text, bool last);
