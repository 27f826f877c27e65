/* Text, one row per line. The line and its number can be kept. */
#include "formats/data/lines.h"

#include "formats/data/number.h"
#include "io/files/readers/shelf.h"

enum { TEXT, LINE };

static sl_code open_lines(sl_source *source, sl_status *st) {
    *(sl_lines *)source->state = (sl_lines){&source->feed};
    sl_shelf_open(source, SL_I64);
    source->picks.items->type = sl_tensor_shaped(SL_STRING, 1, &(sl_dim){-1});
    return sl_find_fixed_columns(source, (const char *const[]){"text", "line", NULL}, st);
}

static void add_value(sl_pick *pick, int64_t number, sl_string line) {
    char digits[SL_NUMBER_TEXT_BYTES];
    if (pick->wanted)
        sl_pick_text(pick, line);
    else if (pick->cells.items[0] == TEXT)
        sl_pick_keep(pick, SL_KEPT_TEXT, line);
    else
        sl_pick_keep(pick, SL_KEPT_JSON,
                     (sl_string){digits, sl_number_text(SL_I64, &number, 0, digits)});
}

static sl_code scan(sl_source *source, int64_t wanted, sl_status *st) {
    sl_lines *lines = source->state;
    for (sl_string line; sl_shelf_has_room(source, wanted); sl_lines_drop(lines)) {
        if (!sl_lines_next(lines, &line)) {
            source->complete = source->feed.ended;
            break;
        }
        SL_TRY(sl_lines_check_file(lines, line, st));
        sl_status why;
        why.code = sl_line_check(line, &why);
        SL_EACH (pick, source->picks)
            add_value(pick, lines->given.number, why.code == SL_OK ? line : (sl_string){"", 0});
        SL_TRY(sl_shelve(source, lines->given.number, &why, st));
    }
    return SL_OK;
}

const sl_reader sl_reader_lines = {.unit = "line",
                                   .records = true,
                                   .state_bytes = sizeof(sl_lines),
                                   .open = open_lines,
                                   .scan = scan,
                                   .take = sl_shelf_take};
