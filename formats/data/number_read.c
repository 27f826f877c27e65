#include "formats/data/number_read.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NUMBER_BYTES = 400 }; /* the largest double has 309 digits */
static const char digits[] = "0123456789";

bool sl_number_fit_integer(int64_t value, sl_dtype dtype, void *out_element) {
    if (sl_dtype_in(dtype, SL_FLOATS)) return sl_number_fit_real((double)value, dtype, out_element);
    sl_store_integer(dtype, out_element, 0, value);
    return sl_load_integer(dtype, out_element, 0) == value;
}

/* From 2^53 on, a double no longer tells which integer was written. */
bool sl_number_fit_real(double value, sl_dtype dtype, void *out_element) {
    if (!sl_dtype_in(dtype, SL_FLOATS))
        return fabs(value) < 0x1p53 && value == trunc(value) &&
               sl_number_fit_integer((int64_t)value, dtype, out_element);
    sl_store_real(dtype, out_element, 0, value);
    return !isfinite(value) || isfinite(sl_load_real(dtype, out_element, 0));
}

/* Whether the mark, which follows `whole` digits, could as well stand between thousands. */
static bool may_group(const char *mark, size_t whole) {
    return whole >= 1 && whole <= 3 && *(mark - whole) != '0' && strspn(mark + 1, digits) == 3 &&
           !mark[4];
}

static sl_number_outcome fitted(bool fits) { return fits ? SL_NUMBER_READ : SL_NUMBER_UNFIT; }

static sl_number_outcome read_word(char *word, char *mark, sl_dtype dtype, void *out_element) {
    char *magnitude = word + (*word == '-' || *word == '+');
    size_t whole = strspn(magnitude, digits);
    char *after = magnitude + whole, *end;
    const char found = (char)(*after == '.' || *after == ',' ? *after : 0);
    errno = 0;
    if (whole > 0 && !*after && !sl_dtype_in(dtype, SL_FLOATS)) {
        int64_t value = strtoll(word, NULL, 10);
        return fitted(errno == 0 && sl_number_fit_integer(value, dtype, out_element));
    }
    if (found) *after = '.';
    double value = strtod(word, &end);
    /* strtod also takes hexadecimal and nan(...). */
    if (end == word || *end || strpbrk(after, "xX(")) return SL_NUMBER_NONE;
    if (found && !*mark && may_group(after, whole)) return SL_NUMBER_AMBIGUOUS;
    if (found && !*mark) *mark = found;
    if (found && found != *mark) return SL_NUMBER_OTHER_MARK;
    bool overflow = errno == ERANGE && isinf(value);
    return fitted(!overflow && sl_number_fit_real(value, dtype, out_element));
}

sl_number_outcome sl_number_read(sl_string text, char *mark, sl_dtype dtype, void *out_element) {
    char word[MAX_NUMBER_BYTES];
    if (text.size == 0 || text.size >= sizeof word || memchr(text.data, 0, text.size))
        return SL_NUMBER_NONE;
    memcpy(word, text.data, text.size);
    word[text.size] = 0;
    if (dtype == SL_BOOL && (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0))
        return fitted(sl_number_fit_integer(text.size == strlen("true"), dtype, out_element));
    return read_word(word, mark, dtype, out_element);
}
