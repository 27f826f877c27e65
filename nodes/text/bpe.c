/* Byte-pair encoding: a word starts as one token for each character, and the two neighbours whose
 * merge is listed first are joined, the leftmost in a tie, until no merge is left. */
#include "engine/alloc.h"
#include "formats/json.h"
#include "nodes/text/merges.h"

#define NO_NEIGHBOUR UINT32_MAX

typedef struct {
    sl_vocabulary base;
    sl_merges merges;
    sl_trie_node continuation; /* after the prefix of all characters but a word's first */
    sl_chars suffix;           /* of its last */
    bool names_unknown;        /* else a character that is no entry is left out */
    bool fuse_unknown, ignore_merges;
} bpe;

static int32_t id_of_char(const bpe *b, const sl_char word[], size_t count, size_t at) {
    const sl_trie *entries = &b->base.entries;
    sl_trie_node node = sl_trie_next(entries, at ? b->continuation : SL_TRIE_ROOT, word[at].code);
    if (at + 1 == count) node = sl_trie_find(entries, node, b->suffix.items, b->suffix.count);
    return sl_trie_value(entries, node);
}

static bool flush(sl_token *unknown, sl_tokens *out) {
    if (!unknown->end) return true;
    bool pushed = sl_array_push(out, *unknown);
    unknown->end = 0;
    return pushed;
}

/* As in `tokenizers`, an unknown token waits for the next entry, so bytes may overtake it. */
static bool spell(const bpe *b, const sl_char word[], uint32_t count, sl_tokens *out,
                  sl_text_scratch *scratch) {
    sl_token unknown = {b->base.unknown_id};
    for (uint32_t at = 0; at < count; at++) {
        int32_t ids[4] = {id_of_char(b, word, count, at)};
        if (ids[0] >= 0 && !flush(&unknown, out)) return false;
        int size = ids[0] >= 0 ? 1 : sl_vocabulary_bytes(&b->base, word[at].code, ids);
        for (int i = 0; i < size; i++)
            if (!sl_array_push(out, ((sl_token){ids[i], 0, at, at + 1}))) return false;
        if (size || !b->names_unknown) continue;
        if (!sl_vocabulary_has_unknown(&b->base, scratch)) return false;
        if (!b->fuse_unknown && !flush(&unknown, out)) return false;
        if (!unknown.end) unknown.start = at;
        unknown.end = at + 1;
    }
    return flush(&unknown, out);
}

typedef struct {
    uint32_t previous, next;
    uint32_t rank; /* of the merge with the next */
} neighbours;

/* A heap keeps the time for a long word near linear. An entry is a rank above a token's index, and
 * is stale once that token has another rank. */
typedef struct {
    const sl_merges *merges;
    sl_token *tokens;
    neighbours *links;
    uint64_t *heap;
    size_t waiting;
} joining;

static void push(joining *j, uint64_t entry) {
    size_t at = j->waiting++;
    for (; at && j->heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        j->heap[at] = j->heap[(at - 1) / 2];
    j->heap[at] = entry;
}

static uint64_t pop(joining *j) {
    uint64_t *heap = j->heap, first = heap[0], moved = heap[--j->waiting];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < j->waiting; at = child) {
        child += heap[child + 1] < heap[child]; /* at worst that is `moved`, just past the end */
        if (moved <= heap[child]) break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return first;
}

static void rank_pair(joining *j, uint32_t left) {
    neighbours *link = &j->links[left];
    link->rank = link->next == NO_NEIGHBOUR
                     ? SL_NO_MERGE
                     : sl_merges_rank(j->merges, j->tokens[left].id, j->tokens[link->next].id);
    if (link->rank != SL_NO_MERGE) push(j, (uint64_t)link->rank << 32 | left);
}

static void join(joining *j, uint32_t left) {
    neighbours *link = &j->links[left], *gone = &j->links[link->next];
    j->tokens[left].id = j->merges->results[link->rank];
    j->tokens[left].end = SL_MAX(j->tokens[left].end, j->tokens[link->next].end);
    gone->rank = SL_NO_MERGE;
    link->next = gone->next;
    if (link->next != NO_NEIGHBOUR) j->links[link->next].previous = left;
    if (link->previous != NO_NEIGHBOUR) rank_pair(j, link->previous);
    rank_pair(j, left);
}

/* Joins the tokens from `first` on, of which there are several. */
static bool merge_all(const bpe *b, sl_tokens *tokens, size_t first, sl_text_scratch *scratch) {
    size_t count = tokens->count - first;
    /* Each of the fewer than `count` merges takes one entry and adds two. */
    uint64_t *heap = sl_text_scratch_take(scratch, count * (2 * sizeof *heap + sizeof(neighbours)));
    if (!heap) return false;
    joining j = {&b->merges, tokens->items + first, (neighbours *)(heap + 2 * count), heap};
    for (uint32_t i = 0; i < count; i++) {
        j.links[i] = (neighbours){i ? i - 1 : NO_NEIGHBOUR, i + 1 < count ? i + 1 : NO_NEIGHBOUR};
        rank_pair(&j, i);
    }
    while (j.waiting) {
        uint64_t entry = pop(&j);
        if (j.links[(uint32_t)entry].rank == entry >> 32) join(&j, (uint32_t)entry);
    }
    tokens->count = first;
    for (uint32_t i = 0; i != NO_NEIGHBOUR; i = j.links[i].next)
        tokens->items[tokens->count++] = j.tokens[i];
    return true;
}

static bool bpe_encode(const sl_vocabulary *self, const sl_char word[], size_t count,
                       sl_tokens *out, sl_text_scratch *scratch) {
    const bpe *b = (const bpe *)self;
    int32_t whole = b->ignore_merges ? sl_vocabulary_id(self, word, count) : -1;
    if (whole >= 0) return sl_array_push(out, ((sl_token){whole, 0, 0, (uint32_t)count}));
    size_t first = out->count;
    return spell(b, word, (uint32_t)count, out, scratch) &&
           (out->count - first < 2 || merge_all(b, out, first, scratch));
}

static void bpe_deinit(sl_vocabulary *self) {
    sl_merges_deinit(&((bpe *)self)->merges);
    sl_free(((bpe *)self)->suffix.items);
}

sl_code sl_bpe_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st) {
    if (json_number_value(json_object_get(json, "dropout")) != 0)
        return sl_fail(st, SL_UNSUPPORTED,
                       "the option 'dropout' of the model 'BPE' is not supported, since it gives "
                       "random tokens for training; set it to null");
    const char *prefix = sl_json_text(json, "continuing_subword_prefix", "");
    const char *suffix = sl_json_text(json, "end_of_word_suffix", "");
    if (sl_json_flag(json, "byte_fallback", false) && (*prefix || *suffix))
        return sl_fail(st, SL_UNSUPPORTED,
                       "the option 'byte_fallback' of the model 'BPE' is not supported with a "
                       "continuing_subword_prefix or an end_of_word_suffix");
    SL_TRY(sl_vocabulary_create(json, sizeof(bpe), NULL, out_vocabulary, st));
    bpe *b = (bpe *)*out_vocabulary;
    b->base.encode = bpe_encode;
    b->base.deinit = bpe_deinit;
    b->continuation = sl_vocabulary_find(&b->base, SL_TRIE_ROOT, sl_whole_text(prefix));
    b->names_unknown = sl_json_text(json, "unk_token", NULL) != NULL;
    b->fuse_unknown = sl_json_flag(json, "fuse_unk", false);
    b->ignore_merges = sl_json_flag(json, "ignore_merges", false);
    if (!sl_chars_set(&b->suffix, suffix)) return sl_no_memory(st);
    SL_TRY(sl_vocabulary_remember_words(&b->base, st));
    return sl_merges_init(&b->merges, json_object_get(json, "merges"), &b->base, prefix, st);
}
