#include "tests/support.h"

#include "io/net/from_json.h"

static void every_kind_of_value_keeps_its_meaning(void **state) {
    (void)state;
    json_t *json = json_loads("{\"b\": [null, true, false, 0, -1, 9223372036854775807, 1.5],"
                              " \"a\": {\"text\": \"x\\u0000y\", \"\": [[], {}]}}",
                              JSON_ALLOW_NUL, NULL);
    static const char want[] = "\x82\xa1"
                               "b\x97\xc0\xc3\xc2\x00\xff\xcf\x7f\xff\xff\xff\xff\xff\xff\xff"
                               "\xcb\x3f\xf8\0\0\0\0\0\0\xa1"
                               "a\x82\xa4text\xa3x\0y\xa0\x92\x90\x80";
    sl_status st;
    msgpack_zone *zone = msgpack_zone_new(64);
    msgpack_object object;
    assert_ok(sl_object_from_json(json, zone, &object, &st));

    msgpack_sbuffer packed = {0};
    msgpack_pack_object(&(msgpack_packer){&packed, msgpack_sbuffer_write}, object);
    assert_int_equal(packed.size, sizeof want - 1);
    assert_memory_equal(packed.data, want, packed.size);
    msgpack_sbuffer_destroy(&packed);
    msgpack_zone_free(zone);
    json_decref(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kind_of_value_keeps_its_meaning)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
