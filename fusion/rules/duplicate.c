/* Common subexpressions: a node that computes what an earlier one does. Each node is spelt as a key
 * of words, in which a list, a text or a small constant stands as the address of its first copy. */
#include <string.h>

#include "fusion/match.h"

/* Weights are left alone: comparing them would read them all in every walk. */
enum { MOST_COMPARED_BYTES = 256 };
enum { HEAD_WORDS = 3, TENSOR_WORDS = 3, ATTRIBUTE_WORDS = 3 + TENSOR_WORDS };

typedef uint64_t word;

static word first_copy(sl_match *m, const void *bytes, size_t size) {
    const void *found = sl_map_get(&m->sweep->by_contents, bytes, size);
    if (!found) found = sl_match_remember(m, &m->sweep->by_contents, bytes, size, (void *)bytes);
    return (uintptr_t)found;
}

static void spell_tensor(sl_match *m, const sl_tensor *tensor, word out[TENSOR_WORDS]) {
    out[0] = (uintptr_t)tensor;
    if (!tensor || !tensor->data || sl_dtype_in(tensor->dtype, SL_TEXTS) ||
        sl_tensor_bytes(tensor) > MOST_COMPARED_BYTES)
        return;
    out[0] = tensor->dtype;
    out[1] = first_copy(m, tensor->shape, (size_t)tensor->rank * sizeof(sl_dim));
    out[2] = first_copy(m, tensor->data, (size_t)sl_tensor_bytes(tensor));
}

static void spell_attribute(sl_match *m, const sl_attr *attr, word out[ATTRIBUTE_WORDS]) {
    out[0] = attr->given;
    out[1] = (word)attr->integer;
    memcpy(&out[2], &attr->real, sizeof attr->real);
    if (attr->text)
        out[3] = first_copy(m, attr->text, strlen(attr->text));
    else if (attr->integers)
        out[3] = first_copy(m, attr->integers, (size_t)attr->count * sizeof(int64_t));
    else
        spell_tensor(m, attr->tensor, &out[3]);
}

/* The group comes last, so that the key without it finds a twin in any group. */
static const word *spell_node(sl_match *m, const sl_node *node, size_t *out_bytes) {
    size_t attributes = (size_t)sl_attribute_count(node->op->attributes);
    size_t count =
        HEAD_WORDS + (size_t)node->in_count * TENSOR_WORDS + attributes * ATTRIBUTE_WORDS + 1;
    word *key = sl_match_alloc(m, count, sizeof(word)), *next = key;
    if (!key) return NULL;
    *next++ = (uintptr_t)node->op;
    *next++ = (word)node->out_count;
    *next++ = node->ignores_padding;
    for (int i = 0; i < node->in_count; i++, next += TENSOR_WORDS)
        spell_tensor(m, node->in[i] ? &node->in[i]->tensor : NULL, next);
    for (size_t i = 0; i < attributes; i++, next += ATTRIBUTE_WORDS)
        spell_attribute(m, &node->attr[i], next);
    *next = (uintptr_t)node->group;
    *out_bytes = count * sizeof(word);
    return key;
}

/* The earlier node of that key, unless a rule has removed it. The root takes its place if so. */
static sl_node *find_twin(sl_match *m, const word *key, size_t bytes) {
    sl_node *twin = sl_map_get(&m->sweep->by_key, key, bytes);
    if (twin && twin->out[0]->producer) return twin;
    sl_match_remember(m, &m->sweep->by_key, key, bytes, m->root);
    return NULL;
}

static bool pattern(sl_match *m) {
    /* The matcher tries a sum in both orders, and the second try would find the root itself. */
    if (sl_node_is_glue(m->root) || (m->root->in_count && m->first != m->root->in[0])) return false;
    if (m->root->op->flags & SL_OP_UNIQUE) return false;
    size_t bytes;
    const word *key = spell_node(m, m->root, &bytes);
    if (!key) return false;
    sl_node *twin = find_twin(m, key, bytes);
    if (!twin) twin = find_twin(m, key, bytes - sizeof(word));
    if (!twin || twin == m->root) return false;
    m->node[0] = sl_match_through(m, twin->out[0], twin->op);
    return m->node[0] != NULL;
}

/* The root's readers were planned with its own symbols. */
static const char *guard(sl_match *m) {
    for (int i = 0; i < m->root->out_count; i++) {
        const sl_tensor *own = &m->root->out[i]->tensor, *twin = &m->node[0]->out[i]->tensor;
        if ((own->rank != SL_UNKNOWN_RANK || twin->rank != SL_UNKNOWN_RANK) &&
            !sl_tensor_same_shape(own, twin))
            return "the data decides the size of each one's result";
    }
    return NULL;
}

static sl_code rewrite(sl_match *m) { return sl_match_bypass_all(m, m->node[0]->out); }

const sl_rule sl_rule_duplicate = {
    .name = "duplicate",
    .simplifies = true,
    .pattern = pattern,
    .guard = guard,
    .rewrite = rewrite,
};
