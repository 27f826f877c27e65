#include "io/top/canvas.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "engine/alloc.h"

enum { GAP = 2 };

/* The parameters of SGR, with colours and without. Those of the terminal's own palette suit both a
 * light and a dark one. */
static const char *const looks[][2] = {
    [SL_PLAIN] = {"0", "0"},         [SL_STRONG] = {"0;1", "0;1"},
    [SL_FAINT] = {"0;2", "0;2"},     [SL_HEAD] = {"0;2;4", "0;2;4"},
    [SL_ACCENT] = {"0;1;36", "0;1"}, [SL_RATE] = {"0;36", "0"},
    [SL_WAITING] = {"0;35", "0"},    [SL_COMPUTING] = {"0;34", "0"},
    [SL_GOOD] = {"0;32", "0"},       [SL_LIMITING] = {"0;1;33", "0;1"},
    [SL_BAD] = {"0;31", "0"},        [SL_ALARM] = {"0;1;7;31", "0;1;7"},
};

/* What we draw with, each followed by its stand-in. */
static const char stand_ins[] = "▁_▂.▃-▄-▅=▆#▇#█#━#─-–-…~·-▸>◂<×xµu↑^↓v";

sl_code sl_canvas_init(sl_canvas *canvas, int width, int height, sl_status *st) {
    *canvas =
        (sl_canvas){width, height, sl_calloc((size_t)width * (size_t)height, sizeof(sl_cell))};
    return canvas->cells ? SL_OK : sl_no_memory(st);
}

static sl_cell *row_at(const sl_canvas *canvas, int y) {
    return canvas->cells + (ptrdiff_t)y * canvas->width;
}

void sl_canvas_fade(sl_canvas *canvas, int top) {
    for (int y = top; y < canvas->height; y++)
        for (int x = 0; x < canvas->width; x++) row_at(canvas, y)[x].style = SL_FAINT;
}

/* No locale at all is usual in a container, whose terminal shows UTF-8 even so. */
static bool wants_ascii(void) {
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < SL_COUNT_OF(names); i++) {
        const char *locale = getenv(names[i]);
        if (locale && *locale) return !strcasestr(locale, "utf");
    }
    return false;
}

static void put_cell(const sl_cell *cell, bool ascii, FILE *out) {
    if (!ascii || !(cell->text[0] & 0x80 || cell->text[1])) {
        fputs(*cell->text ? cell->text : " ", out);
        return;
    }
    const char *known = strstr(stand_ins, cell->text);
    fputc(known ? known[strlen(cell->text)] : '?', out);
    if (cell->wide) fputc('?', out);
}

static int used_width(const sl_canvas *canvas, const sl_cell *row) {
    int width = canvas->width;
    while (width > 0 && !*row[width - 1].text) width--;
    return width;
}

void sl_canvas_print(const sl_canvas *canvas, FILE *out) {
    bool ascii = wants_ascii();
    int rows = canvas->height;
    while (rows > 0 && used_width(canvas, row_at(canvas, rows - 1)) == 0) rows--;
    for (int y = 0; y < rows; y++) {
        const sl_cell *row = row_at(canvas, y);
        int end = used_width(canvas, row);
        while (end > 0 && strcmp(row[end - 1].text, " ") == 0) end--;
        for (int x = 0; x < end; x += 1 + row[x].wide) put_cell(&row[x], ascii, out);
        fputc('\n', out);
    }
}

/* It writes over the old row and then erases the rest, since erasing first would flicker. */
static void paint_row(const sl_canvas *canvas, int y, bool ascii, bool plain, FILE *out) {
    const sl_cell *row = row_at(canvas, y);
    int style = SL_PLAIN, x = 0;
    fprintf(out, "\033[%d;1H", y + 1);
    for (int end = used_width(canvas, row); x < end; x += 1 + row[x].wide) {
        if (row[x].style != style) fprintf(out, "\033[%sm", looks[row[x].style][plain]);
        style = row[x].style;
        put_cell(&row[x], ascii, out);
        /* Terminals differ on which characters are wide. */
        if (row[x].wide) fprintf(out, "\033[%dG", x + 3);
    }
    fputs(x < canvas->width ? "\033[0m\033[K" : "\033[0m", out);
}

void sl_canvas_paint(const sl_canvas *canvas, const sl_canvas *shown, FILE *out) {
    const char *no_color = getenv("NO_COLOR");
    bool ascii = wants_ascii(),
         alike = shown->width == canvas->width && shown->height == canvas->height;
    size_t row_bytes = (size_t)canvas->width * sizeof(sl_cell);
    for (int y = 0; y < canvas->height; y++)
        if (!alike || memcmp(row_at(canvas, y), row_at(shown, y), row_bytes) != 0)
            paint_row(canvas, y, ascii, no_color && *no_color, out);
}

/* The next character, or '?' for one that could act on a terminal or reorder its line. */
static int32_t read_character(const char **text) {
    int32_t code;
    utf8proc_ssize_t size =
        utf8proc_iterate((const uint8_t *)*text, (utf8proc_ssize_t)strnlen(*text, 4), &code);
    *text += SL_MAX(size, 1);
    if (size < 0) return '?';
    utf8proc_category_t kind = utf8proc_category(code);
    bool printable = kind != UTF8PROC_CATEGORY_CN && kind <= UTF8PROC_CATEGORY_ZS;
    return printable ? code : '?';
}

void sl_text_mend(char *text) {
    for (const char *next = text; *next;)
        text += utf8proc_encode_char(read_character(&next), (uint8_t *)text);
    *text = '\0';
}

/* Reads a character and the marks on it, as far as they fit. */
static sl_cell read_cell(const char **text) {
    sl_cell cell = {0};
    int32_t code = read_character(text);
    if (utf8proc_charwidth(code) == 0) code = '?';
    cell.wide = utf8proc_charwidth(code) == 2;
    size_t size = (size_t)utf8proc_encode_char(code, (uint8_t *)cell.text);
    for (const char *next = *text; *next; *text = next) {
        code = read_character(&next);
        if (utf8proc_charwidth(code) != 0) break;
        bool changes_width = code == 0xFE0E || code == 0xFE0F; /* between text and emoji */
        if (!changes_width && size + 4 < sizeof cell.text)
            size += (size_t)utf8proc_encode_char(code, (uint8_t *)cell.text + size);
    }
    return cell;
}

static int width_up_to(const char *text, const char *end) {
    int width = 0;
    while (text < end) width += 1 + read_cell(&text).wide;
    return width;
}

int sl_text_width(const char *text) { return width_up_to(text, text + strlen(text)); }

static void put(sl_pen *pen, sl_style style, sl_cell cell) {
    cell.style = (uint8_t)style;
    if (pen->x >= 0 && pen->x + cell.wide < pen->right && pen->y >= 0 && pen->y < pen->bottom)
        row_at(pen->canvas, pen->y)[pen->x] = cell;
    pen->x += 1 + cell.wide;
}

void sl_pen_text(sl_pen *pen, sl_style style, const char *text) {
    while (*text) put(pen, style, read_cell(&text));
}

void sl_pen_repeat(sl_pen *pen, sl_style style, const char *text, int count) {
    while (count-- > 0) sl_pen_text(pen, style, text);
}

static void shorten(sl_pen *pen, int width, sl_style style, const char *text) {
    int rest = sl_text_width(text), head_end = pen->x + (width - 1) / 2, end = pen->x + width;
    bool cut = rest > width;
    while (*text && width > 0) {
        sl_cell cell = read_cell(&text);
        if (cut && pen->x + cell.wide >= head_end) {
            sl_pen_text(pen, style, "…");
            cut = false;
        }
        if (cut || rest <= end - pen->x) put(pen, style, cell);
        rest -= 1 + cell.wide;
    }
}

void sl_pen_left(sl_pen *pen, int width, sl_style style, const char *text) {
    int next = pen->x + width + GAP;
    shorten(pen, SL_MIN(width, sl_pen_room(pen)), style, text);
    if (width > 0) pen->x = next;
}

/* A number that the edge would cut is left out, since it would read as another. */
void sl_pen_right(sl_pen *pen, int width, sl_style style, const char *text) {
    int used = SL_MIN(sl_text_width(text), width);
    pen->x += width - used;
    sl_pen_left(pen, used, style, used <= sl_pen_room(pen) ? text : "");
    if (used == 0 && width > 0) pen->x += GAP;
}

void sl_pen_wrap(sl_pen *pen, sl_style style, const char *text) {
    while (*text && pen->y < pen->bottom) {
        const char *end = text + strcspn(text, " ");
        if (pen->x > pen->left && width_up_to(text, end) > sl_pen_room(pen)) sl_pen_return(pen);
        while (text < end) {
            sl_cell cell = read_cell(&text);
            if (pen->x + cell.wide >= pen->right) sl_pen_return(pen);
            put(pen, style, cell);
        }
        for (; *text == ' '; text++) pen->x++;
    }
}

void sl_pen_bar(sl_pen *pen, int width, sl_style style, double share) {
    int filled = share > 0 ? (int)lround(SL_MIN(share, 1) * width) : 0;
    sl_pen_repeat(pen, style, "━", filled);
    sl_pen_repeat(pen, SL_FAINT, "─", width - filled);
    pen->x += width > 0;
}

/* The top quarter stays free, to part it from the row above. */
void sl_pen_pillar(sl_pen *pen, int rows, sl_style style, double share) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    int eighths = 1 + (share > 0 ? (int)lround(SL_MIN(share, 1) * (6 * rows - 1)) : 0);
    for (sl_pen at = *pen; eighths > 0; eighths -= 8, at.y--, at.x = pen->x)
        sl_pen_text(&at, share > 0 ? style : SL_FAINT, blocks[SL_MIN(eighths, 8) - 1]);
    pen->x++;
}
