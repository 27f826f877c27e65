#include "formats/onnx/file.h"

#include <string.h>

#include "engine/alloc.h"
#include "tests/formats/onnx/sample.h"

static void each_weight_gets_its_own_buffer(void **state) {
    sl_status st;
    sl_onnx_file file = {0};
    sl_tensor w, b;
    assert_ok(sl_onnx_file_open(&file, ((sample *)*state)->path, &st));
    assert_ok(sl_onnx_tensor_read(&file, file.model->graph->initializer[0], &w, &st));
    assert_ok(sl_onnx_tensor_read(&file, file.model->graph->initializer[1], &b, &st));
    sl_onnx_file_close(&file);
    assert_memory_equal(w.data, sample_weights, sizeof sample_weights);
    assert_memory_equal(b.data, sample_bias, sizeof sample_bias);
    assert_int_equal(w.buffer->references + b.buffer->references, 2);
    sl_tensor_release(&w);
    sl_tensor_release(&b);
}

static void a_file_overwritten_while_open_is_an_error(void **state) {
    const sample *s = *state;
    sl_status st;
    sl_onnx_file file = {0};
    assert_ok(sl_onnx_file_open(&file, s->path, &st));
    /* The weights are gone in the first case and still there in the second. */
    const size_t sizes[] = {0, s->size - 1};
    for (size_t i = 0; i < SL_COUNT_OF(sizes); i++) {
        sl_tensor w;
        sample_write(s, sizes[i]);
        assert_int_equal(sl_onnx_tensor_read(&file, file.model->graph->initializer[0], &w, &st),
                         SL_INVALID_INPUT);
        assert_contains(st.text, "changed while");
        assert_null(w.buffer);
    }
    sl_onnx_file_close(&file);
}

static size_t largest_block;

static void *measured(void *block, size_t bytes) {
    largest_block = SL_MAX(largest_block, bytes);
    return realloc(block, bytes);
}

/* Opens a sparse file: a graph with an initializer whose field `tag` takes 1 GiB. */
static sl_code open_huge(sample *s, uint8_t tag, sl_status *st) {
    const uint8_t head[] = {0x3a, 0x8c, 0x80, 0x80, 0x80, 4,    0x2a, 0x86, 0x80,
                            0x80, 0x80, 4,    tag,  0x80, 0x80, 0x80, 0x80, 4};
    memcpy(s->bytes, head, sizeof head);
    sample_write(s, sizeof head);
    assert_int_equal(truncate(s->path, (off_t)sizeof head + (1 << 30)), 0);
    sl_onnx_file file = {0};
    largest_block = 0;
    sl_allocator_set(&(sl_allocator){measured, free});
    sl_code code = sl_onnx_file_open(&file, s->path, st);
    sl_onnx_file_close(&file);
    sl_allocator_set(NULL);
    assert_in_range(largest_block, 1, 1 << 20);
    return code;
}

static void opening_reserves_nothing_for_large_fields(void **state) {
    enum { RAW_DATA = 0x4a, FLOAT_DATA = 0x22, INT64_DATA = 0x3a, STRING_DATA = 0x32, NAME = 0x42 };
    sl_status st;
    assert_ok(open_huge(*state, RAW_DATA, &st));
    assert_ok(open_huge(*state, FLOAT_DATA, &st));
    assert_int_equal(open_huge(*state, INT64_DATA, &st), SL_TOO_LARGE);
    assert_int_equal(open_huge(*state, STRING_DATA, &st), SL_TOO_LARGE);
    assert_int_equal(open_huge(*state, NAME, &st), SL_TOO_LARGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(each_weight_gets_its_own_buffer),
        SAMPLE_TEST(a_file_overwritten_while_open_is_an_error),
        SAMPLE_TEST(opening_reserves_nothing_for_large_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
