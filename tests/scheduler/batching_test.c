#include "scheduler/batching.h"

#include "engine/alloc.h"
#include "tests/support.h"

/* The lengths of the batch that texts of these lengths, oldest first, give. */
static sl_text choose(sl_row_freedom rows, bool pads, const sl_dim lengths[], int count) {
    sl_value tokens = {.row_axis = 0};
    sl_flight flight = {0};
    sl_stage stage = {.span.inputs = {(sl_value *[]){&tokens}, 1},
                      .input_slots = (int[]){0},
                      .rows = rows,
                      .pads = pads,
                      .settings = {.max_rows = 100, .max_tokens = 100}};
    sl_part *parts[16];
    for (int i = 0; i < count; i++) {
        parts[i] = sl_calloc(1, sizeof(sl_part) + sizeof(sl_tensor));
        *parts[i] = (sl_part){.flight = &flight, .rows = 1};
        parts[i]->slots[0] = (sl_tensor){
            SL_I64, SL_RAGGED, 2, {1, lengths[i]}, .offsets = (int64_t[]){0, lengths[i]}};
        sl_batch_measure(&stage, parts[i]);
    }
    size_t chosen[16];
    sl_dim picked[16];
    sl_choice choice = sl_batch_choose(&stage, parts, (size_t)count, 16, chosen);
    for (size_t i = 0; i < choice.count; i++) picked[i] = lengths[chosen[i]];
    for (int i = 0; i < count; i++) sl_free(parts[i]);
    return sl_dims_text(NULL, picked, (int)choice.count);
}

static void the_oldest_text_gets_mates_of_its_length(void **state) {
    (void)state;
    assert_string_equal(choose(SL_ROWS_FREE, true, SL_DIMS(10, 40, 11, 3, 10, 9, 41)).text,
                        "[10, 10, 9, 11, 3]");
    assert_string_equal(choose(SL_ROWS_FREE, true, SL_DIMS(40, 5, 6, 41, 40)).text, "[40, 40]");
    assert_string_equal(choose(SL_ROWS_FREE, true, SL_DIMS(500, 5, 500)).text, "[500]");
}

static void without_padding_texts_go_in_order(void **state) {
    (void)state;
    assert_string_equal(choose(SL_ROWS_FREE, false, SL_DIMS(10, 80, 11, 3)).text, "[10, 80, 3]");
}

static void where_padding_shows_lengths_must_be_equal(void **state) {
    (void)state;
    assert_string_equal(choose(SL_ROWS_SAME_LENGTH, true, SL_DIMS(10, 11, 10, 9)).text, "[10, 10]");
    assert_string_equal(choose(SL_ROWS_TIED, true, SL_DIMS(10, 10)).text, "[10]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_text_gets_mates_of_its_length),
        cmocka_unit_test(without_padding_texts_go_in_order),
        cmocka_unit_test(where_padding_shows_lengths_must_be_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
