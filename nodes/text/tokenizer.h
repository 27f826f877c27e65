/* A tokenizer.json, giving the ids that Hugging Face's `tokenizers` package gives. */
#pragma once

#include "engine/graph.h"
#include "nodes/text/scan.h"
#include "nodes/text/template.h"

/* Immutable, so threads may share it. */
typedef struct {
    sl_scanner scanner;
    sl_template template;
    int32_t pad_id;
} sl_tokenizer;

/* The file's own padding and truncation are left out; any other step that is not implemented is
 * refused by name. With `lowercase`, text is put in lower case before the file's normalizer. */
sl_code sl_tokenizer_load(const char *path, bool lowercase, sl_tokenizer **out_tokenizer,
                          sl_status *st);
void sl_tokenizer_destroy(sl_tokenizer *tokenizer);

/* That of a tokenize node in a plan's graph, for as long as the plan lives; else NULL. */
const sl_tokenizer *sl_tokenizer_of(const sl_graph *graph, const sl_node *node);

/* How many special tokens surround one text, or a pair. */
size_t sl_tokenizer_specials(const sl_tokenizer *tokenizer, bool pair);

/* Tokenized texts, end to end, and one thread's working memory. A zeroed one is empty. */
typedef struct {
    sl_tokens tokens;
    size_t truncated; /* how many of the texts and pairs were cut */
    sl_scan scans[2];
} sl_encoder;

/* Appends at most max_tokens tokens, which must leave room for the special ones, for a text or,
 * unless `pair` is NULL, for two. Texts lose their ends, or with `keep_ends` their starts; a pair
 * loses tokens from its longer text first. */
sl_code sl_encode(sl_encoder *encoder, const sl_tokenizer *tokenizer, sl_string text,
                  const sl_string *pair, size_t max_tokens, bool keep_ends, sl_status *st);
void sl_encoder_deinit(sl_encoder *encoder);
