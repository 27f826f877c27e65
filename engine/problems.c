#include "engine/problems.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/alloc.h"
#include "engine/log.h"

enum { MOST_KEPT = 200, LONGEST_WORD = 64 };

sl_code sl_problem(sl_problems *problems, sl_place place, const char *format, ...) {
    if (++problems->count > MOST_KEPT) return SL_INVALID_INPUT;
    char text[8192] = "", escaped[sizeof text];
    if (place.file && place.line)
        snprintf(text, sizeof text / 2, "%s:%d:%d: ", place.file, place.line, place.column);
    else if (place.file)
        snprintf(text, sizeof text / 2, "%s: ", place.file);
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, sizeof text - used, format, arguments);
    va_end(arguments);
    sl_escape_controls(escaped, sizeof escaped, text);
    char *line = sl_strdup(escaped);
    if (line && !sl_array_push(&problems->lines, line)) sl_free(line);
    return SL_INVALID_INPUT;
}

sl_text sl_problems_unlisted(const sl_problems *problems) {
    sl_text text = {""};
    size_t listed = problems->lines.count;
    if (listed < SL_MIN(problems->count, MOST_KEPT))
        sl_text_append(&text, "out of memory, so %zu problem(s) cannot be shown",
                       problems->count - listed);
    else if (listed < problems->count)
        sl_text_append(&text, "and %zu more problems", problems->count - listed);
    return text;
}

void sl_problems_deinit(sl_problems *problems) {
    SL_EACH (line, problems->lines) sl_free(*line);
    sl_free(problems->lines.items);
    *problems = (sl_problems){0};
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edit distance, where swapping two neighbours is one edit and case is free. */
static int distance(const char *a, int a_size, const char *b, int b_size) {
    int rows[3][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= a_size; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_size; j++) {
            row[j] = i + j;
            if (i == 0 || j == 0) continue;
            row[j] = SL_MIN(above[j], row[j - 1]) + 1;
            row[j] = SL_MIN(row[j], above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = SL_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void sl_speller_offer(sl_speller *speller, const char *name) {
    int word_size = (int)strnlen(speller->word, LONGEST_WORD + 1);
    int name_size = (int)strnlen(name, LONGEST_WORD + 1);
    if (word_size > LONGEST_WORD || name_size > LONGEST_WORD) return;
    int edits = distance(speller->word, word_size, name, name_size);
    if (edits > (SL_MAX(word_size, name_size) + 2) / 3) return;
    if (speller->hint[0] && edits >= speller->distance) return;
    speller->distance = edits;
    snprintf(speller->hint, sizeof speller->hint, "; did you mean '%s'?", name);
}
