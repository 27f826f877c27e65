#include "nodes/layers/equation.h"

#include <string.h>

static const char letters[SL_LETTERS + 1] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

enum { NO_ELLIPSIS = -1 };

/* A term as it is written. */
typedef struct {
    sl_labels labels;
    int ellipsis; /* how many of them stand before it */
} term;

sl_label_set sl_labels_set(const sl_labels *labels) {
    sl_label_set set = 0;
    for (int i = 0; i < labels->count; i++) set |= sl_label_bit(labels->at[i]);
    return set;
}

sl_text sl_label_text(int label) {
    if (label >= SL_LETTERS) return (sl_text){"the ellipsis"};
    return (sl_text){{'\'', letters[label], '\''}};
}

static sl_code too_many_axes(sl_status *st) {
    return sl_fail(st, SL_INVALID_INPUT, "a term has more than %d axes", SL_MAX_RANK);
}

/* Reads up to the first character that is no part of a term. */
static sl_code read_term(const char **text, term *out, sl_status *st) {
    *out = (term){.ellipsis = NO_ELLIPSIS};
    for (const char *letter; **text; ++*text) {
        if ((letter = strchr(letters, **text))) {
            if (out->labels.count == SL_MAX_RANK) return too_many_axes(st);
            out->labels.at[out->labels.count++] = (int)(letter - letters);
        } else if (out->ellipsis == NO_ELLIPSIS && strncmp(*text, "...", 3) == 0) {
            out->ellipsis = out->labels.count;
            *text += 2;
        } else if (**text != ' ') {
            break;
        }
    }
    return SL_OK;
}

/* Ellipses line up at their ends, as shapes do when they broadcast. */
static sl_code spell_out(const term *t, int hidden, sl_labels *out, sl_status *st) {
    if (t->labels.count + hidden > SL_MAX_RANK) return too_many_axes(st);
    out->count = 0;
    for (int i = 0; i <= t->labels.count; i++) {
        for (int left = hidden; i == t->ellipsis && left > 0; left--)
            out->at[out->count++] = SL_LABELS - left;
        if (i < t->labels.count) out->at[out->count++] = t->labels.at[i];
    }
    return SL_OK;
}

static sl_code fit_term(const term *t, int rank, int index, sl_labels *out, sl_status *st) {
    const bool open = t->ellipsis != NO_ELLIPSIS;
    if (rank == SL_UNKNOWN_RANK && open)
        return sl_fail(st, SL_UNSUPPORTED,
                       "an ellipsis needs to know how many axes input %d has, at load", index);
    const int hidden = rank == SL_UNKNOWN_RANK ? 0 : rank - t->labels.count;
    if (hidden < 0 || (hidden > 0 && !open))
        return sl_fail(st, SL_INVALID_INPUT, "input %d has %d %s, but its term names %d", index,
                       rank, rank == 1 ? "axis" : "axes", t->labels.count);
    return spell_out(t, hidden, out, st);
}

typedef struct {
    sl_label_set seen, repeated;
} census;

static sl_code implicit_output(census used, term *out, sl_status *st) {
    *out = (term){.ellipsis = 0};
    for (int label = 0; label < SL_LETTERS; label++) {
        if (!(used.seen & ~used.repeated & sl_label_bit(label))) continue;
        if (out->labels.count == SL_MAX_RANK) return too_many_axes(st);
        out->labels.at[out->labels.count++] = label;
    }
    return SL_OK;
}

static sl_code read_output(const char *text, census used, sl_labels *out, sl_status *st) {
    term t;
    const bool written = strncmp(text, "->", 2) == 0;
    if (written) text += 2;
    SL_TRY(written ? read_term(&text, &t, st) : implicit_output(used, &t, st));
    if (*text)
        return sl_fail(st, SL_INVALID_INPUT,
                       "expected letters, one '...' in a term, commas and one '->'");
    sl_label_set named = 0;
    for (int i = 0; i < t.labels.count; i++) {
        const sl_label_set bit = sl_label_bit(t.labels.at[i]);
        if (named & bit || !(used.seen & bit))
            return sl_fail(st, SL_INVALID_INPUT, "the output's %s stands %s",
                           sl_label_text(t.labels.at[i]).text,
                           named & bit ? "twice" : "in no input");
        named |= bit;
    }
    const int hidden = __builtin_popcountll(used.seen >> SL_LETTERS);
    return spell_out(&t, t.ellipsis == NO_ELLIPSIS ? 0 : hidden, out, st);
}

sl_code sl_equation_read(const char *equation, sl_value *const operands[], int count,
                         sl_labels out_inputs[], sl_labels *out_output, sl_status *st) {
    int terms = 1;
    for (const char *at = equation; *at && *at != '-'; at++) terms += *at == ',';
    if (terms != count)
        return sl_fail(st, SL_INVALID_INPUT, "it has %d term%s for %d input%s", terms,
                       terms == 1 ? "" : "s", count, count == 1 ? "" : "s");
    census used = {0};
    for (int i = 0; i < count; i++) {
        term t;
        SL_TRY(read_term(&equation, &t, st));
        if (*equation && *equation != ',' && *equation != '-') break;
        SL_TRY(fit_term(&t, operands[i]->tensor.rank, i, &out_inputs[i], st));
        for (int axis = 0; axis < out_inputs[i].count; axis++) {
            used.repeated |= used.seen & sl_label_bit(out_inputs[i].at[axis]);
            used.seen |= sl_label_bit(out_inputs[i].at[axis]);
        }
        equation += *equation == ',';
    }
    return read_output(equation, used, out_output, st);
}
