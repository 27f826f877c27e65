/* Unigram: of all the ways to spell a word in entries, the one whose scores have the largest sum.
 * A character that is no entry may be unknown, at a price, and unknown neighbours are one token. */
#include <math.h>

#include "engine/alloc.h"
#include "formats/json.h"
#include "nodes/text/vocabulary.h"

enum { UNKNOWN_PENALTY = 10 }; /* below the lowest score */
#define NOT_REACHED UINT32_MAX

typedef struct {
    sl_vocabulary base;
    double *scores; /* by id */
    double unknown_score;
} unigram;

/* The best spelling of the characters up to a place, by its last token. */
typedef struct {
    double score;
    uint32_t link; /* where that token starts; after `turn`, where the next one ends */
    int32_t id;
} ending;

/* In a tie the first offer stays, which is the longer token. */
static inline void offer(ending *to, double score, uint32_t start, int32_t id) {
    if (to->link == NOT_REACHED || score > to->score) *to = (ending){score, start, id};
}

static void search(const unigram *u, const sl_char word[], uint32_t count, ending best[]) {
    const sl_trie *entries = &u->base.entries;
    best[0] = (ending){0};
    for (uint32_t i = 1; i <= count; i++) best[i].link = NOT_REACHED;
    for (uint32_t start = 0; start < count; start++) {
        double so_far = best[start].score;
        bool known = false;
        sl_trie_node node = SL_TRIE_ROOT;
        for (uint32_t at = start; at < count && node != SL_TRIE_NOWHERE; at++) {
            int32_t id = sl_trie_value(entries, node = sl_trie_next(entries, node, word[at].code));
            if (id < 0) continue;
            offer(&best[at + 1], so_far + u->scores[id], start, id);
            known |= at == start;
        }
        if (!known) offer(&best[start + 1], so_far + u->unknown_score, start, u->base.unknown_id);
    }
}

/* Makes the best path's links point forwards, and gives the end of its first token. */
static uint32_t turn(ending best[], uint32_t count) {
    uint32_t next = count;
    for (uint32_t at = count; at;) {
        uint32_t start = best[at].link;
        best[at].link = next;
        next = at;
        at = start;
    }
    return next;
}

/* As in `tokenizers`, each byte's token stands for the whole unknown stretch. */
static bool put_unknown(const sl_vocabulary *v, const sl_char word[], sl_token token,
                        sl_tokens *out, sl_text_scratch *scratch) {
    token.id = sl_vocabulary_id(v, word + token.start, token.end - token.start);
    if (token.id >= 0) return sl_array_push(out, token);
    size_t first = out->count;
    for (uint32_t at = token.start; at < token.end; at++) {
        int32_t ids[4];
        int size = sl_vocabulary_bytes(v, word[at].code, ids);
        if (!size) {
            out->count = first;
            token.id = v->unknown_id;
            return sl_vocabulary_has_unknown(v, scratch) && sl_array_push(out, token);
        }
        for (int i = 0; i < size; i++) {
            token.id = ids[i];
            if (!sl_array_push(out, token)) return false;
        }
    }
    return true;
}

static bool unigram_encode(const sl_vocabulary *self, const sl_char word[], size_t count,
                           sl_tokens *out, sl_text_scratch *scratch) {
    ending *best = sl_text_scratch_take(scratch, (count + 1) * sizeof *best);
    if (!best) return false;
    search((const unigram *)self, word, (uint32_t)count, best);
    for (uint32_t start = 0, end = turn(best, (uint32_t)count); start < count;) {
        bool unknown = best[end].id == self->unknown_id;
        while (unknown && end < count && best[best[end].link].id == self->unknown_id)
            end = best[end].link;
        sl_token token = {best[end].id, 0, start, end};
        if (!(unknown ? put_unknown(self, word, token, out, scratch) : sl_array_push(out, token)))
            return false;
        start = end;
        end = best[end].link;
    }
    return true;
}

/* `tokenizers` rounds a number's digits to a double and then divides by a power of ten, which is
 * often off in the last bit. That bit decides between spellings such as "a aa" and "aa a". The
 * file's digits are the fewest that give `score`. */
static double as_tokenizers_reads(double score) {
    enum { EXACT_POWERS = 22 };
    long double size = fabs(score), power = 1;
    for (int places = 0; places <= EXACT_POWERS && size * power < 1e17L; places++) {
        long double digits = rintl(size * power);
        if ((double)(digits / power) == size)
            return copysign((double)digits / (double)power, score);
        power *= 10;
    }
    return score;
}

static void unigram_deinit(sl_vocabulary *self) { sl_free(((unigram *)self)->scores); }

sl_code sl_unigram_load(const json_t *json, sl_vocabulary **out_vocabulary, sl_status *st) {
    const json_t *vocab = json_object_get(json, "vocab"),
                 *unknown = json_object_get(json, "unk_id");
    size_t count = json_array_size(vocab);
    if (!count)
        return sl_fail(st, SL_INVALID_INPUT, "the model needs a 'vocab' that lists [token, score]");
    int32_t unknown_id = sl_json_index(unknown);
    if (unknown && !json_is_null(unknown) && (unknown_id < 0 || (size_t)unknown_id >= count))
        return sl_fail(st, SL_INVALID_INPUT, "the unk_id must be an id from 0 to %zu", count - 1);
    SL_TRY(sl_vocabulary_create(json, sizeof(unigram), NULL, out_vocabulary, st));
    unigram *u = (unigram *)*out_vocabulary;
    u->base.encode = unigram_encode;
    u->base.deinit = unigram_deinit;
    u->base.unknown_id = unknown_id;
    if (!(u->scores = sl_calloc(count, sizeof *u->scores))) return sl_no_memory(st);
    double lowest = INFINITY;
    for (size_t id = 0; id < count; id++) {
        const json_t *score = json_array_get(json_array_get(vocab, id), 1);
        u->scores[id] = as_tokenizers_reads(json_number_value(score));
        lowest = SL_MIN(lowest, u->scores[id]);
    }
    u->unknown_score = lowest - UNKNOWN_PENALTY;
    return sl_vocabulary_remember_words(&u->base, st);
}
