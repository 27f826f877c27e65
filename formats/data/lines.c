#include "formats/data/lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/utf8.h"
#include "formats/loaded.h"

static bool starts_with(sl_string text, const char *prefix) {
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static size_t find_ending(const char *text, size_t from, size_t size) {
    while (from < size && text[from] != '\n' && text[from] != '\r') from++;
    return from;
}

sl_code sl_line_check(sl_string line, sl_status *st) {
    if (line.size > SL_MAX_LINE_BYTES)
        return sl_fail(st, SL_TOO_LARGE, "the line is longer than the limit of %d MiB",
                       SL_MAX_LINE_BYTES >> 20);
    size_t valid = sl_utf8_valid_prefix(line.data, line.size),
           zero = valid ? strnlen(line.data, valid) : 0;
    if (zero < valid)
        return sl_fail(st, SL_INVALID_INPUT,
                       "byte %zu is zero, as in UTF-16 or a binary file; expected UTF-8 text",
                       zero + 1);
    if (valid < line.size)
        return sl_fail(st, SL_INVALID_INPUT,
                       "byte %zu (0x%02x) is not valid UTF-8; save the file as UTF-8", valid + 1,
                       (uint8_t)line.data[valid]);
    return SL_OK;
}

sl_code sl_lines_check_file(const sl_lines *lines, sl_string line, sl_status *st) {
    static const struct {
        const char *start, *message;
    } others[] = {
        {"\xff\xfe", "the text is UTF-16; save it as UTF-8"},
        {"\xfe\xff", "the text is UTF-16; save it as UTF-8"},
        {"PK\3\4", "this is a zip archive, such as .xlsx; unpack it, or save the sheet as CSV"},
        {"\xd0\xcf\x11\xe0", "this is an Office file, such as .xls; save the sheet as CSV"},
        {"\x1f\x8b", "this is compressed with gzip; pipe it through zcat"},
        {"PAR1\x15", "this is a Parquet file; save it as CSV or JSON Lines"},
        {"\x93NUMPY", "this is an .npy array, not text"},
    };
    for (size_t i = 0; lines->given.number == 1 && i < SL_COUNT_OF(others); i++)
        if (starts_with(line, others[i].start))
            return sl_fail(st, SL_INVALID_INPUT, "%s, line 1: %s", lines->feed->name,
                           others[i].message);
    return SL_OK;
}

sl_string sl_line_unpadded(sl_string text) {
    while (text.size > 0 && isblank((unsigned char)text.data[0])) text.data++, text.size--;
    while (text.size > 0 && isblank((unsigned char)text.data[text.size - 1])) text.size--;
    return text;
}

/* What follows the given lines. A CR ends its line at once, so that a slow pipe's line does not
 * wait for the next byte; the LF of a CRLF is passed over here when it comes. */
static sl_string unscanned(sl_lines *lines) {
    sl_line_end *end = &lines->given;
    sl_string rest = {sl_feed_data(lines->feed) + end->bytes,
                      sl_feed_size(lines->feed) - end->bytes};
    size_t skip = 0;
    if (end->after_cr && rest.size > 0) {
        skip = rest.data[0] == '\n';
        end->after_cr = false;
    } else if (end->number == 0 && starts_with(rest, "\xef\xbb\xbf")) {
        skip = 3;
        lines->searched = 0;
    }
    end->bytes += skip;
    return (sl_string){rest.data + skip, rest.size - skip};
}

/* Moves on by `size` bytes of the rest, and by the ending that follows them, if one does. */
static void pass(sl_lines *lines, sl_string rest, size_t size) {
    bool has_ending = size < rest.size;
    lines->given.bytes += size + has_ending;
    lines->given.after_cr = has_ending && rest.data[size] == '\r';
    lines->given.unfinished = !has_ending;
    lines->searched = 0;
}

bool sl_lines_next(sl_lines *lines, sl_string *out_line) {
    sl_string rest = unscanned(lines);
    if (lines->given.unfinished && rest.size > 0) {
        pass(lines, rest, find_ending(rest.data, 0, rest.size));
        sl_lines_drop(lines);
        rest = unscanned(lines);
    }
    size_t size = lines->searched = find_ending(rest.data, lines->searched, rest.size);
    bool is_last = lines->feed->ended && size > 0;
    if (size == rest.size && !is_last && size <= SL_MAX_LINE_BYTES) return false;
    pass(lines, rest, size);
    lines->given.number++;
    *out_line = (sl_string){rest.data, size};
    return true;
}

void sl_lines_drop(sl_lines *lines) {
    lines->feed->consumed += lines->given.bytes;
    lines->given.bytes = 0;
    lines->dropped = lines->given;
}

void sl_lines_rewind(sl_lines *lines) {
    lines->given = lines->dropped;
    lines->searched = 0;
}

static sl_code check_all(sl_lines *lines, sl_status *st) {
    while (!lines->feed->ended) {
        SL_TRY(sl_feed_more(lines->feed, st));
        for (sl_string line; sl_lines_next(lines, &line);) {
            SL_TRY(sl_lines_check_file(lines, line, st));
            if (sl_line_check(line, st) != SL_OK)
                return sl_context(st, "%s, line %" PRId64, lines->feed->name, lines->given.number);
        }
    }
    return SL_OK;
}

static sl_code load(sl_lines *lines, sl_tensor *out_lines, sl_status *st) {
    SL_TRY(check_all(lines, st));
    sl_tensor all = sl_tensor_shaped(SL_STRING, 1, &lines->given.number);
    char *room;
    SL_TRY(sl_tensor_allocate_texts(&all, lines->given.bytes, &room, st));
    sl_lines_rewind(lines);
    for (int64_t i = 0; i < all.shape[0]; i++) sl_lines_next(lines, (sl_string *)all.data + i);
    sl_tensor_adopt_texts(&all, room);
    *out_lines = all;
    return SL_OK;
}

sl_code sl_lines_load(const char *path, sl_tensor *out_lines, sl_status *st) {
    sl_feed feed;
    SL_TRY(sl_feed_open(&feed, path, st));
    sl_loaded_note(path);
    sl_code code = load(&(sl_lines){.feed = &feed}, out_lines, st);
    sl_feed_close(&feed);
    return code;
}

/* A byte order mark counts too: files that were joined have one in the middle. */
static bool is_blank(utf8proc_int32_t point) {
    const utf8proc_category_t category = utf8proc_category(point);
    return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP || (point >= '\t' && point <= '\r') || point == 0x85 ||
           point == 0xFEFF;
}

static sl_string trimmed(sl_string line) {
    sl_string kept = {0};
    for (const char *at = line.data, *end = at + line.size; at < end;) {
        utf8proc_int32_t point;
        const char *next = at + utf8proc_iterate((const uint8_t *)at, end - at, &point);
        if (!is_blank(point)) {
            if (!kept.data) kept.data = at;
            kept.size = (size_t)(next - kept.data);
        }
        at = next;
    }
    return kept;
}

void sl_lines_trim(sl_tensor *lines) {
    sl_string *texts = lines->data;
    int64_t count = 0;
    for (int64_t i = 0; i < lines->shape[0]; i++) {
        texts[count] = trimmed(texts[i]);
        count += texts[count].size > 0;
    }
    lines->shape[0] = count;
}
