#include "tests/support.h"

#include "io/rpc/topic.h"

enum { RESULT_BYTES = 10000, ROOM_FOR_THREE = 35000 };

typedef struct {
    sl_subscriber subscriber;
    int wakes;
} reader;

static void wake(sl_subscriber *subscriber) {
    SL_CONTAINER_OF(subscriber, reader, subscriber)->wakes++;
}

static void join(reader *r, sl_topic *topic) {
    *r = (reader){{topic, wake}};
    sl_subscriber_join(&r->subscriber);
}

static void publish(sl_topic *topic, uint64_t number, size_t bytes) {
    sl_topic_result result = {.connection = number, .outputs = sl_buffer_create(bytes)};
    sl_topic_publish(topic, &result);
    sl_buffer_release(result.outputs);
}

static void expect(reader *r, uint64_t number, uint64_t lost) {
    const sl_topic_result *result = sl_subscriber_peek(&r->subscriber);
    assert_int_equal(result ? result->connection : 0, number);
    assert_int_equal(r->subscriber.lost, lost);
    sl_subscriber_take(&r->subscriber);
}

static void only_the_slow_one_loses_and_only_its_oldest(void **state) {
    (void)state;
    sl_topic topic = {ROOM_FOR_THREE};
    reader fast, slow;
    join(&fast, &topic);
    join(&slow, &topic);
    for (uint64_t number = 1; number <= 10; number++) {
        publish(&topic, number, RESULT_BYTES);
        assert_true(topic.bytes <= topic.limit_bytes);
        expect(&fast, number, 0);
    }
    expect(&slow, 8, 7);
    expect(&slow, 9, 0);
    expect(&slow, 10, 0);
    assert_null(sl_subscriber_peek(&slow.subscriber));
    assert_int_equal(fast.wakes, 10);
    assert_int_equal(slow.wakes, 1);
    assert_int_equal(topic.sent, 13);
    assert_int_equal(topic.lost, 7);
    assert_int_equal(topic.bytes, 0);
}

static void a_result_over_the_limit_stays_until_the_next(void **state) {
    (void)state;
    sl_topic topic = {1};
    reader r;
    join(&r, &topic);
    publish(&topic, 1, RESULT_BYTES);
    expect(&r, 1, 0);
    publish(&topic, 2, RESULT_BYTES);
    publish(&topic, 3, RESULT_BYTES);
    expect(&r, 3, 1);
}

static void results_are_held_only_for_those_who_were_there(void **state) {
    (void)state;
    sl_topic topic = {ROOM_FOR_THREE};
    reader early, late;
    publish(&topic, 1, RESULT_BYTES);
    assert_int_equal(topic.bytes, 0);
    join(&early, &topic);
    publish(&topic, 2, RESULT_BYTES);
    int64_t one = topic.bytes;
    join(&late, &topic);
    publish(&topic, 3, RESULT_BYTES);
    assert_int_equal(topic.bytes, 2 * one);
    sl_subscriber_leave(&early.subscriber);
    assert_int_equal(topic.bytes, one);
    expect(&late, 3, 0);
    publish(&topic, 4, RESULT_BYTES);
    sl_subscriber_leave(&late.subscriber);
    assert_int_equal(topic.bytes, 0);
    assert_int_equal(topic.lost, 0);
}

static void a_result_that_was_not_packed_counts_as_lost(void **state) {
    (void)state;
    sl_topic topic = {ROOM_FOR_THREE};
    reader r;
    join(&r, &topic);
    sl_topic_publish(&topic, &(sl_topic_result){0});
    publish(&topic, 2, RESULT_BYTES);
    expect(&r, 2, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_slow_one_loses_and_only_its_oldest),
        cmocka_unit_test(a_result_over_the_limit_stays_until_the_next),
        cmocka_unit_test(results_are_held_only_for_those_who_were_there),
        cmocka_unit_test(a_result_that_was_not_packed_counts_as_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
