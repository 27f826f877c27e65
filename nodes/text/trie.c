#include "nodes/text/trie.h"

#include "engine/alloc.h"

/* Fields are shifted by one so that zeroed memory is an empty table. */
typedef struct sl_trie_edge {
    sl_trie_node parent;
    uint32_t code_plus_1;  /* 0 in a free slot */
    uint32_t value_plus_1; /* 0 where no string ends */
} edge;

bool sl_trie_init(sl_trie *trie, size_t chars) {
    if (chars > INT32_MAX) return false;
    trie->capacity = (uint32_t)(chars + chars / 4 + 16);
    trie->edges = sl_calloc(trie->capacity, sizeof(edge));
    return trie->edges != NULL;
}

void sl_trie_deinit(sl_trie *trie) {
    sl_free(trie->edges);
    *trie = (sl_trie){0};
}

/* The slot that holds that edge, or the free one where it belongs. */
static inline uint32_t slot_of(const sl_trie *trie, sl_trie_node parent, int32_t code) {
    uint32_t key = (uint32_t)code + 1;
    uint64_t hash = ((uint64_t)parent << 21 ^ key) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    uint32_t slot = (uint32_t)(hash * trie->capacity >> 32);
    for (;;) {
        const edge *e = &trie->edges[slot];
        if (!e->code_plus_1 || (e->code_plus_1 == key && e->parent == parent)) return slot;
        if (++slot == trie->capacity) slot = 0;
    }
}

void sl_trie_put(sl_trie *trie, const sl_chars *string, int32_t value) {
    sl_trie_node node = SL_TRIE_ROOT;
    SL_EACH (c, *string) {
        uint32_t slot = slot_of(trie, node, c->code);
        trie->edges[slot].parent = node;
        trie->edges[slot].code_plus_1 = (uint32_t)c->code + 1;
        node = slot;
    }
    if (node != SL_TRIE_ROOT) trie->edges[node].value_plus_1 = (uint32_t)value + 1;
}

sl_trie_node sl_trie_next(const sl_trie *trie, sl_trie_node from, int32_t code) {
    uint32_t slot = slot_of(trie, from, code);
    return trie->edges[slot].code_plus_1 ? slot : SL_TRIE_NOWHERE;
}

sl_trie_node sl_trie_find(const sl_trie *trie, sl_trie_node from, const sl_char text[],
                          size_t count) {
    for (size_t i = 0; i < count && from != SL_TRIE_NOWHERE; i++)
        from = sl_trie_next(trie, from, text[i].code);
    return from;
}

int32_t sl_trie_value(const sl_trie *trie, sl_trie_node node) {
    return node < trie->capacity ? (int32_t)(trie->edges[node].value_plus_1 - 1) : -1;
}

size_t sl_trie_longest(const sl_trie *trie, sl_trie_node from, const sl_char text[], size_t count,
                       int32_t *out_value) {
    size_t longest = 0;
    for (size_t i = 0; i < count; i++) {
        from = slot_of(trie, from, text[i].code);
        const edge *e = &trie->edges[from];
        if (!e->code_plus_1) break;
        if (!e->value_plus_1) continue;
        longest = i + 1;
        *out_value = (int32_t)(e->value_plus_1 - 1);
    }
    return longest;
}
