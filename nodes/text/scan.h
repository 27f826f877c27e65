/* Tokenizing one text a piece at a time, so that the caller can stop when it has enough and memory
 * does not grow with the text. Each piece is decoded, passes through the chain of steps, and has
 * its finished words encoded by the vocabulary. */
#pragma once

#include "nodes/text/template.h"
#include "nodes/text/vocabulary.h"

/* Text that waits for its end, as a word does, is broken after about this many characters. */
enum { SL_SCAN_MOST_WAITING = 1 << 20 };

/* Immutable, so threads may share it. */
typedef struct {
    sl_text_chain chain;
    sl_vocabulary *vocabulary;
    sl_trimming trimming;
} sl_scanner;

/* A zeroed scan is ready for sl_scan_start, and keeps its memory from one text to the next. */
typedef struct {
    sl_tokens tokens; /* found so far; the caller may drop some from the end */
    bool finished;
    size_t most_waiting; /* characters before one step, in any text so far */

    const sl_scanner *scanner;
    sl_string text;
    size_t at; /* the next byte to read */
    sl_text_flow flow;
} sl_scan;

/* The text is under 4 GiB, and is borrowed until the scan is finished or left. */
void sl_scan_start(sl_scan *scan, const sl_scanner *scanner, sl_string text);
/* Reads one more piece of an unfinished text. If it fails, sl_text_flow_failure says why. */
bool sl_scan_advance(sl_scan *scan);
void sl_scan_deinit(sl_scan *scan);
