/* A set of strings with a number each, searched by prefix. Reading is safe from any thread. */
#pragma once

#include "nodes/text/chars.h"

/* Stands for a prefix of some string. It is the index of the edge that leads there. */
typedef uint32_t sl_trie_node;
#define SL_TRIE_ROOT UINT32_MAX
#define SL_TRIE_NOWHERE (UINT32_MAX - 1)

typedef struct {
    struct sl_trie_edge *edges; /* a hash table, by parent and character */
    uint32_t capacity;
} sl_trie;

/* Makes room for strings of `chars` characters in all; false if memory ran out. */
bool sl_trie_init(sl_trie *trie, size_t chars);
void sl_trie_deinit(sl_trie *trie);
/* Adds or replaces a string. An empty one is left out. `value` is not negative. */
void sl_trie_put(sl_trie *trie, const sl_chars *string, int32_t value);

/* The node that `from` leads to with one more character, or with several; SL_TRIE_NOWHERE if no
 * string goes on like that. */
sl_trie_node sl_trie_next(const sl_trie *trie, sl_trie_node from, int32_t code);
sl_trie_node sl_trie_find(const sl_trie *trie, sl_trie_node from, const sl_char text[],
                          size_t count);
/* The value of the string that ends at any node, or -1. */
int32_t sl_trie_value(const sl_trie *trie, sl_trie_node node);
/* The most characters of `text` that complete a string after `from`, with that string's value;
 * 0 if none do. */
size_t sl_trie_longest(const sl_trie *trie, sl_trie_node from, const sl_char text[], size_t count,
                       int32_t *out_value);
