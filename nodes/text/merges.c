#include "nodes/text/merges.h"

#include "engine/alloc.h"

typedef struct sl_merge {
    int32_t left, right;
    uint32_t rank_plus_1; /* 0 in a free slot */
} merge;

/* The slot that holds that pair, or the free one where it belongs. */
static inline merge *slot_of(const sl_merges *merges, int32_t left, int32_t right) {
    uint64_t hash = ((uint64_t)left << 32 | (uint32_t)right) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    for (uint32_t at = (uint32_t)(hash * merges->capacity >> 32);;) {
        merge *slot = &merges->slots[at];
        if (!slot->rank_plus_1 || (slot->left == left && slot->right == right)) return slot;
        if (++at == merges->capacity) at = 0;
    }
}

uint32_t sl_merges_rank(const sl_merges *merges, int32_t left, int32_t right) {
    return slot_of(merges, left, right)->rank_plus_1 - 1;
}

/* Newer files write ["a", "b"], and older ones "a b". */
static bool read_pair(const json_t *entry, sl_string out_pair[2]) {
    const char *left = json_string_value(json_array_get(entry, 0));
    const char *right = json_string_value(json_array_get(entry, 1));
    if (json_is_string(entry)) {
        left = json_string_value(entry);
        const char *space = strchr(left, ' ');
        if (!space || strchr(space + 1, ' ')) return false;
        out_pair[0] = (sl_string){left, (size_t)(space - left)};
        right = space + 1;
    } else if (left && right && json_array_size(entry) == 2) {
        out_pair[0] = sl_whole_text(left);
    } else {
        return false;
    }
    out_pair[1] = sl_whole_text(right);
    return true;
}

static sl_code add(sl_merges *merges, uint32_t rank, const sl_string pair[2],
                   const sl_vocabulary *v, size_t prefix_size, sl_status *st) {
    size_t cut = SL_MIN(prefix_size, pair[1].size);
    sl_string tail = {pair[1].data + cut, pair[1].size - cut};
    sl_trie_node first = sl_vocabulary_find(v, SL_TRIE_ROOT, pair[0]);
    int32_t left = sl_trie_value(&v->entries, first);
    int32_t right = sl_trie_value(&v->entries, sl_vocabulary_find(v, SL_TRIE_ROOT, pair[1]));
    int32_t result = sl_trie_value(&v->entries, sl_vocabulary_find(v, first, tail));
    if (left < 0 || right < 0 || result < 0)
        return sl_fail(st, SL_INVALID_INPUT, "the vocab lacks %s of the merge '%.*s %s'",
                       left < 0 || right < 0 ? "a part" : "the result", (int)pair[0].size,
                       pair[0].data, pair[1].data);
    *slot_of(merges, left, right) = (merge){left, right, rank + 1};
    merges->results[rank] = result;
    return SL_OK;
}

sl_code sl_merges_init(sl_merges *merges, const json_t *list, const sl_vocabulary *vocabulary,
                       const char *prefix, sl_status *st) {
    size_t count = json_array_size(list);
    if (!json_is_array(list) || count > INT32_MAX / 4)
        return sl_fail(st, SL_INVALID_INPUT, "the model needs a list of 'merges'");
    /* Most pairs that are looked up are not there, and a sparse table says so soonest. */
    merges->capacity = (uint32_t)(3 * count + 1);
    merges->slots = sl_calloc(merges->capacity, sizeof(merge));
    merges->results = sl_calloc(count + 1, sizeof *merges->results);
    if (!merges->slots || !merges->results) return sl_no_memory(st);
    for (uint32_t rank = 0; rank < count; rank++) {
        const json_t *entry = json_array_get(list, rank);
        const char *line = json_string_value(entry);
        if (line && strncmp(line, "#version", strlen("#version")) == 0) continue;
        sl_string pair[2];
        if (!read_pair(entry, pair))
            return sl_fail(st, SL_INVALID_INPUT, "merge %u must be two tokens", rank + 1);
        SL_TRY(add(merges, rank, pair, vocabulary, strlen(prefix), st));
    }
    return SL_OK;
}

void sl_merges_deinit(sl_merges *merges) {
    sl_free(merges->slots);
    sl_free(merges->results);
}
