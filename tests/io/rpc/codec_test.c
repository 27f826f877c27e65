#include "tests/support.h"

#include <jansson.h>

#include "engine/utf8.h"
#include "io/rpc/encode.h"
#include "io/rpc/inbox.h"
#include "io/rpc/object.h"
#include "io/rpc/value.h"

static const sl_message_limits limits = {1 << 20, 1 << 16, SL_MAX_NESTING, SL_MAX_RANK};

/* Cases are written as JSON, in which a string that starts with # stands for a bin. */
static void pack_json(msgpack_packer *packer, json_t *json) {
    const char *key, *text = json_string_value(json);
    size_t index, size = json_string_length(json);
    json_t *item;
    if (json_is_object(json)) {
        msgpack_pack_map(packer, json_object_size(json));
        json_object_foreach(json, key, item) {
            sl_pack_text(packer, key);
            pack_json(packer, item);
        }
    } else if (json_is_array(json)) {
        msgpack_pack_array(packer, json_array_size(json));
        json_array_foreach(json, index, item) pack_json(packer, item);
    } else if (text && text[0] == '#') {
        msgpack_pack_bin_with_body(packer, text + 1, size - 1);
    } else if (text) {
        msgpack_pack_str_with_body(packer, text, size);
    } else if (json_is_integer(json)) {
        msgpack_pack_int64(packer, json_integer_value(json));
    } else if (json_is_real(json)) {
        msgpack_pack_double(packer, json_real_value(json));
    } else {
        (json_is_true(json) ? msgpack_pack_true : msgpack_pack_false)(packer);
    }
}

static sl_buffer *packed(const char *text) {
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    assert_non_null(json);
    sl_packing packing;
    pack_json(sl_packing_begin(&packing), json);
    json_decref(json);
    return sl_packing_end(&packing);
}

static sl_code decode(sl_string bytes, const sl_tensor *declared, sl_tensor *out_tensor,
                      sl_status *st) {
    msgpack_object value;
    msgpack_zone zone;
    assert_int_equal(sl_unpack(bytes, &value, 1, &zone, st), SL_OK);
    sl_code code = sl_decode_value(&value, declared, NULL, &limits, out_tensor, st);
    msgpack_zone_destroy(&zone);
    return code;
}

static sl_code decode_json(const char *json, sl_dtype dtype, sl_tensor *out_tensor, sl_status *st) {
    sl_tensor declared = sl_tensor_shaped(dtype, 2, (const sl_dim[]){1, 3});
    sl_buffer *bytes = packed(json);
    sl_code code = decode((sl_string){bytes->data, bytes->bytes}, &declared, out_tensor, st);
    sl_buffer_release(bytes);
    return code;
}

static void assert_same(const sl_tensor *got, const sl_tensor *want) {
    assert_int_equal(got->dtype, want->dtype);
    assert_true(sl_tensor_same_shape(got, want));
    if (!sl_dtype_in(want->dtype, SL_TEXTS)) {
        assert_memory_equal(got->data, want->data, (size_t)sl_tensor_bytes(want));
        return;
    }
    const sl_string *a = got->data, *b = want->data;
    for (int64_t i = 0; i < sl_tensor_count(want); i++) {
        assert_int_equal(a[i].size, b[i].size);
        assert_memory_equal(a[i].data, b[i].data, b[i].size);
    }
}

static void expect_plain(const char *json, sl_dtype dtype, const void *data, const sl_dim shape[],
                         int rank) {
    sl_status st;
    sl_tensor got, want = sl_tensor_shaped(dtype, rank, shape);
    sl_tensor_attach(&want, (void *)data);
    assert_ok(decode_json(json, dtype, &got, &st));
    assert_same(&got, &want);
    sl_tensor_release(&got);
}

static void plain_values_take_the_declared_type(void **state) {
    (void)state;
    expect_plain("[[1, -2], [0.5, 4]]", SL_F32, (float[]){1, -2, 0.5f, 4}, SL_DIMS(2, 2));
    expect_plain("[-128, 127, 3.0]", SL_I8, (int8_t[]){-128, 127, 3}, SL_DIMS(3));
    expect_plain("[9007199254740993]", SL_I64, (int64_t[]){9007199254740993}, SL_DIMS(1));
    expect_plain("[65504, 1]", SL_F16, (uint16_t[]){0x7bff, 0x3c00}, SL_DIMS(2));
    expect_plain("[true, false, 1]", SL_BOOL, (uint8_t[]){1, 0, 1}, SL_DIMS(3));
    expect_plain("7", SL_I32, (int32_t[]){7}, (const sl_dim[]){0}, 0);
    expect_plain("[]", SL_F32, "", SL_DIMS(0, 3));
    expect_plain("\"hi\"", SL_STRING, (sl_string[]){{"hi", 2}}, SL_DIMS(1, 1));
    expect_plain("[\"#a\", \"\"]", SL_BYTES, (sl_string[]){{"a", 1}, {"", 0}}, SL_DIMS(2));
}

#define TENSOR(dtype, shape, data) "{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data\":" data "}"

static void wrong_values_say_what_was_expected(void **state) {
    (void)state;
    static const struct {
        sl_dtype dtype;
        const char *json, *message;
    } cases[] = {
        {SL_I8, "[0, 128]", "item 1: expected an integer within the range of int8, got 128"},
        {SL_U8, "[-1]", "range of uint8, got -1"},
        {SL_I64, "[1.5]", "expected an integer"},
        {SL_I64, "[1e19]", "range of int64"},
        {SL_I32, "[true]", "got true"},
        {SL_F32, "[1e39]", "range of float32"},
        {SL_F16, "[70000]", "range of float16"},
        {SL_F32, "[\"1\"]", "expected a number"},
        {SL_BOOL, "[2]", "expected true, false, 0 or 1, got 2"},
        {SL_STRING, "[\"a\", 1]", "item 1: expected a string, got 1"},
        {SL_STRING, "\"#a\"", "expected a string, got a bin"},
        {SL_F32, "[[1, 2], [3]]", "ragged: expected a list of 2 for axis 1"},
        {SL_F32, "[[1], 2]", "ragged"},
        {SL_F32, "[1, [2]]", "got a list of 1"},
        {SL_F32, "[[], [1]]", "ragged"},
        {SL_F32, "[[[[[[[[[1]]]]]]]]]", "at most 8 axes"},
        {SL_F32, TENSOR("float", "[1]", "\"#abcd\""), "expected a dtype"},
        {SL_F32, TENSOR("float32", "[2]", "\"#abcd\""), "a bin of 8 bytes for float32 [2]"},
        {SL_F32, TENSOR("float32", "[1]", "[1]"), "a bin of 4 bytes"},
        {SL_F32, TENSOR("float32", "[-1]", "\"#\""), "integers from 0 up, got -1"},
        {SL_F32, TENSOR("float32", "1", "\"#\""), "a list of sizes"},
        {SL_F32, TENSOR("float32", "[4294967296, 4294967296]", "\"#\""), "overflows"},
        {SL_F32, TENSOR("float32", "[0, 4294967296, 4294967296]", "\"#\""), "overflows"},
        {SL_F32, TENSOR("uint8", "[1,1,1,1,1,1,1,1,1]", "\"#a\""), "at most 8 axes"},
        {SL_F32, TENSOR("bool", "[2]", "\"#\\u0001\\u0002\""), "0 or 1, got 2 at byte 1"},
        {SL_F32, TENSOR("string", "[2]", "[\"a\"]"), "a flat list of 2 items"},
        {SL_F32, "{\"dtype\": \"bool\", \"shape\": []}", "'data' is missing"},
        {SL_F32, "{\"dims\": []}", "unknown tensor key 'dims'; expected one of dtype, shape, data"},
    };
    for (size_t i = 0; i < SL_COUNT_OF(cases); i++) {
        sl_status st;
        sl_tensor tensor;
        assert_int_equal(decode_json(cases[i].json, cases[i].dtype, &tensor, &st),
                         SL_INVALID_INPUT);
        assert_contains(st.text, cases[i].message);
        assert_int_equal(tensor.dtype, SL_NONE);
    }
}

static void assert_round_trip(const sl_tensor *tensor) {
    sl_status st;
    sl_tensor back;
    sl_packing packing;
    assert_ok(sl_check_packable(tensor, &st));
    sl_pack_tensor(sl_packing_begin(&packing), tensor);
    sl_buffer *bytes = sl_packing_end(&packing);
    assert_ok(decode((sl_string){bytes->data, bytes->bytes}, tensor, &back, &st));
    sl_buffer_release(bytes);
    assert_same(&back, tensor);
    sl_tensor_release(&back);
}

static void every_type_survives_a_round_trip(void **state) {
    (void)state;
    sl_string texts[] = {{"", 0}, {"a\0b", 3}, {"\xc3\xa9", 2}};
    uint64_t numbers[] = {0x0100000101, 0xfff8000000000001, 7};
    for (sl_dtype dtype = SL_NONE + 1; dtype < SL_DTYPE_END; dtype++) {
        for (sl_dim rows = 0; rows <= 1; rows++) {
            sl_tensor tensor = sl_tensor_shaped(dtype, 2, (const sl_dim[]){rows, 3});
            sl_tensor_attach(&tensor, sl_dtype_in(dtype, SL_TEXTS) ? (void *)texts : numbers);
            assert_round_trip(&tensor);
        }
    }
    sl_status st;
    sl_tensor huge = sl_tensor_shaped(SL_F32, 1, (const sl_dim[]){1 << 30});
    assert_int_equal(sl_check_packable(&huge, &st), SL_TOO_LARGE);
}

static void text_on_the_wire_is_utf8(void **state) {
    (void)state;
    const char *const wrong[] = {"\x80", "\xc3", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < SL_COUNT_OF(wrong); i++)
        assert_int_equal(sl_utf8_valid_prefix(wrong[i], strlen(wrong[i])), 0);
    sl_packing packing;
    sl_pack_text(sl_packing_begin(&packing), "\xc3\xa9\xffz\xc3");
    sl_buffer *bytes = sl_packing_end(&packing);
    assert_int_equal(bytes->bytes, 6);
    assert_memory_equal(bytes->data, "\xa5\xc3\xa9?z?", 6);
    sl_buffer_release(bytes);
}

/* Whatever the scanner lets through is refused, or gives a tensor that can be sent back. */
static bool decodes(sl_string stream, sl_dtype dtype) {
    sl_scanner scanner = {&limits, SL_RPC_REQUEST};
    sl_status st;
    size_t size;
    if (sl_scan(&scanner, stream.data, stream.size, &size, &st) != SL_SCAN_MESSAGE ||
        scanner.message.fields < 3)
        return false;
    size_t head = scanner.message.head_size;
    sl_tensor tensor, declared = sl_tensor_shaped(dtype, 1, (const sl_dim[]){2});
    if (decode((sl_string){stream.data + head, size - head}, &declared, &tensor, &st) != SL_OK) {
        assert_int_equal(st.code, SL_INVALID_INPUT);
        return false;
    }
    assert_round_trip(&tensor);
    sl_tensor_release(&tensor);
    return true;
}

static void mutated_values_are_refused_or_sound(void **state) {
    (void)state;
    static const char *const originals[] = {
        "[0, 1, [[1, 0.0, 300], [1, -70000, 0]]]",
        "[0, 1, [[\"ab\", \"\"], [\"\\u00e9\", \"cde\"]]]",
        "[0, 1, " TENSOR("int16", "[2, 1, 2]", "\"#abcdefgh\"") "]",
        "[0, 1, " TENSOR("string", "[1, 2]", "[\"a\", \"bc\"]") "]",
    };
    uint64_t seed = 2;
    for (size_t i = 0; i < SL_COUNT_OF(originals); i++) {
        sl_buffer *bytes = packed(originals[i]);
        int accepted = 0, rounds = 10000;
        for (int round = 0; round < rounds; round++) {
            char *byte = (char *)bytes->data + sl_test_random(&seed) % bytes->bytes, kept = *byte;
            *byte = (char)sl_test_random(&seed);
            accepted += decodes((sl_string){bytes->data, bytes->bytes},
                                SL_NONE + 1 + round % (SL_DTYPE_END - 1));
            *byte = kept;
        }
        assert_in_range(accepted, 1, rounds - 1);
        sl_buffer_release(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_values_take_the_declared_type),
        cmocka_unit_test(wrong_values_say_what_was_expected),
        cmocka_unit_test(every_type_survives_a_round_trip),
        cmocka_unit_test(text_on_the_wire_is_utf8),
        cmocka_unit_test(mutated_values_are_refused_or_sound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
