#include "formats/data/lines.h"

#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/utf8.h"

static bool starts_with(sl_string text, const char *prefix) {
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static size_t find_ending(const char *text, size_t from, size_t size) {
    while (from < size && text[from] != '\n' && text[from] != '\r') from++;
    return from;
}

static sl_code check_text(sl_string line, sl_status *st) {
    if (starts_with(line, "\xff\xfe") || starts_with(line, "\xfe\xff"))
        return sl_fail(st, SL_INVALID_INPUT, "the text is UTF-16; save it as UTF-8");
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

/* What follows the ready lines. A CR ends its line at once, so that a slow pipe's line does not
 * wait for the next byte; the LF of a CRLF is passed over here when it comes. */
static sl_string unscanned(sl_lines *lines) {
    sl_feed *feed = lines->feed;
    sl_string rest = {sl_feed_data(feed) + lines->ready_bytes,
                      sl_feed_size(feed) - lines->ready_bytes};
    size_t skip = 0;
    if (lines->after_cr && rest.size > 0) {
        skip = rest.data[0] == '\n';
        lines->after_cr = false;
    } else if (lines->taken + lines->ready == 0 && starts_with(rest, "\xef\xbb\xbf")) {
        skip = 3;
        lines->searched = 0;
    }
    *(lines->ready ? &lines->ready_bytes : &feed->consumed) += skip;
    return (sl_string){rest.data + skip, rest.size - skip};
}

/* Drops a skipped line as it arrives, however long it is. */
static void drop_skipped(sl_lines *lines) {
    const char *text = sl_feed_data(lines->feed);
    size_t held = sl_feed_size(lines->feed), size = find_ending(text, 0, held);
    lines->skipping = size == held;
    lines->after_cr = size < held && text[size] == '\r';
    lines->feed->consumed += size + (size < held);
}

sl_code sl_lines_scan(sl_lines *lines, int64_t wanted, sl_status *st) {
    if (lines->skipping) drop_skipped(lines);
    while (lines->ready < wanted) {
        sl_string rest = unscanned(lines);
        size_t size = lines->searched = find_ending(rest.data, lines->searched, rest.size);
        bool has_ending = size < rest.size, is_last = lines->feed->ended && size > 0;
        if (!has_ending && !is_last && size <= SL_MAX_LINE_BYTES) break;
        if (check_text((sl_string){rest.data, size}, st) != SL_OK)
            return sl_context(st, "%s, line %" PRId64, lines->feed->name,
                              lines->taken + lines->ready + 1);
        lines->after_cr = has_ending && rest.data[size] == '\r';
        lines->ready_bytes += size + has_ending;
        lines->searched = 0;
        lines->ready++;
    }
    return SL_OK;
}

void sl_lines_skip(sl_lines *lines) {
    lines->skipping = true;
    lines->searched = 0;
    lines->taken++;
}

/* Walks the first `count` ready lines, noting them in `out_lines` if given; returns their bytes. */
static size_t split(const char *text, size_t size, int64_t count, sl_string *out_lines) {
    size_t at = 0;
    for (int64_t i = 0; i < count; i++) {
        size_t end = find_ending(text, at, size);
        if (out_lines) out_lines[i] = (sl_string){text + at, end - at};
        at = end + (starts_with((sl_string){text + end, size - end}, "\r\n") ? 2 : end < size);
    }
    return at;
}

sl_code sl_lines_take(sl_lines *lines, int64_t count, sl_tensor *out_lines, sl_status *st) {
    const char *from = sl_feed_data(lines->feed);
    size_t bytes =
        count == lines->ready ? lines->ready_bytes : split(from, lines->ready_bytes, count, NULL);
    sl_tensor taken = sl_tensor_shaped(SL_STRING, 1, &count);
    char *text;
    SL_TRY(sl_tensor_allocate_texts(&taken, bytes, &text, st));
    memcpy(text, from, bytes);
    split(text, bytes, count, taken.data);
    lines->feed->consumed += bytes;
    lines->ready_bytes -= bytes;
    lines->ready -= count;
    lines->taken += count;
    *out_lines = taken;
    return SL_OK;
}

static sl_code load(sl_lines *lines, sl_tensor *out_lines, sl_status *st) {
    while (!lines->feed->ended) {
        SL_TRY(sl_feed_more(lines->feed, st));
        SL_TRY(sl_lines_scan(lines, INT64_MAX, st));
    }
    return sl_lines_take(lines, lines->ready, out_lines, st);
}

sl_code sl_lines_load(const char *path, sl_tensor *out_lines, sl_status *st) {
    sl_feed feed;
    SL_TRY(sl_feed_open(&feed, path, st));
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
