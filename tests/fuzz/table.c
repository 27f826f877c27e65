/* A table as CSV, JSON Lines or plain lines, read as `sluice run` reads it. Three bytes come first:
 * they choose the pipeline's inputs, the dialect, and the columns. */
#include "io/files/inputs.h"
#include "tests/fuzz/fuzz.h"

enum { ROWS_AT_ONCE = 3 };

static const sl_input_type types[] = {
    {"x", {SL_F32, .rank = 2, .shape = {-1, 2}}},
    {"text", {SL_STRING, .rank = 1, .shape = {-1}}},
    {"id", {SL_I64, .rank = 1, .shape = {-1}}},
    {"on", {SL_BOOL, .rank = 1, .shape = {-1}}, .optional = true},
    {"x", {SL_U8, .rank = 2, .shape = {-1, -1}}},
    {"y", {SL_F16, .rank = 3, .shape = {-1, -1, 2}}, .optional = true},
    {"text", {SL_BYTES, .rank = 2, .shape = {-1, -1}}},
    {"x", {SL_F64, .rank = 2, .shape = {2, 2}}},
};
static const char *files[] = {"table.csv", "table.jsonl", "table.tsv", "table"};
static const char *const delimiters[] = {NULL, ";", " ", "tab"};
static const char *columns[] = {"x=a,b", "x=a..b", "text=2", "x=a.b"};
static const char *kept[] = {"id", "new=1", "a.b", "line"};

static sl_words one_of_four(const char *words[], unsigned choice) {
    return choice & 4 ? (sl_words){&words[choice & 3], 1} : (sl_words){0};
}

static void check_haul(const sl_haul *haul) {
    for (size_t i = 0; !haul->errors && i < haul->input_count; i++)
        if (haul->tensors[i].dtype != SL_NONE) sl_fuzz_check_tensor(&haul->tensors[i]);
    for (size_t i = 0; i < haul->kept_count; i++)
        for (int64_t row = haul->first_row; row < haul->first_row + haul->rows; row++) {
            sl_kept cell = sl_haul_kept(haul, i, row);
            SL_REQUIRE(cell.kind != SL_KEPT_JSON || cell.text.size > 0);
        }
}

static bool take_rows(sl_inputs *inputs) {
    sl_status st = {0};
    int64_t rows;
    const sl_feed *awaited;
    sl_haul *haul;
    if (!sl_fuzz_ok(sl_inputs_poll(inputs, ROWS_AT_ONCE, &rows, &awaited, &st), &st) || rows == 0 ||
        !sl_fuzz_ok(sl_inputs_take(inputs, SL_MIN(rows, ROWS_AT_ONCE), &haul, &st), &st))
        return false;
    check_haul(haul);
    sl_haul_release(haul);
    return true;
}

void sl_fuzz_prepare(void) {}

void sl_fuzz_one(sl_string input) {
    unsigned kind = sl_fuzz_byte(&input), manner = sl_fuzz_byte(&input);
    unsigned named = sl_fuzz_byte(&input);
    const char **file = &files[kind >> 5 & 3];
    const sl_file_choices choices = {.files = {file, 1},
                                     .columns = one_of_four(columns, named),
                                     .keep = one_of_four(kept, named >> 4),
                                     .dialect = {.delimiter = delimiters[manner & 3],
                                                 .decimal = manner & 4 ? "," : NULL,
                                                 .no_header = manner & 8,
                                                 .no_quotes = manner & 16,
                                                 .skip_lines = manner >> 5 & 1}};
    SL_FUZZ_WRITE(*file, input);
    size_t first = kind & 7, count = SL_MIN((kind >> 3 & 3) + 1, SL_COUNT_OF(types) - first);
    sl_inputs inputs;
    sl_status st = {0};
    if (sl_fuzz_ok(sl_inputs_open(&inputs, &types[first], count, &choices, &st), &st))
        while (sl_inputs_stream(&inputs) && take_rows(&inputs)) continue;
    sl_inputs_close(&inputs);
}
