#include "tests/support.h"

#include <msgpack.h>

#include "io/rpc/inbox.h"

#define BYTES(literal) ((sl_string){literal, sizeof(literal) - 1})

static const sl_message_limits roomy = {1 << 20, 1 << 16, SL_MAX_NESTING};

/* A request whose parameters use every format of MessagePack. */
#define EVERY_FORMAT                                                                               \
    "\x94\x00\xcd\x01\x02\xa1m\xdc\x00\x24"                                                        \
    "\x05\xff\xc0\xc2\xc3\x80\x90\xa2hi"                                                           \
    "\xc4\x01x\xc5\x00\x01x\xc6\x00\x00\x00\x01x"                                                  \
    "\xc7\x01\x07x\xc8\x00\x01\x07x\xc9\x00\x00\x00\x01\x07x"                                      \
    "\xcawxyz\xcbstuvwxyz"                                                                         \
    "\xccz\xcdyz\xcewxyz\xcfstuvwxyz\xd0z\xd1yz\xd2wxyz\xd3stuvwxyz"                               \
    "\xd4\x07z\xd5\x07yz\xd6\x07wxyz\xd7\x07stuvwxyz\xd8\x07klmnopqrstuvwxyz"                      \
    "\xd9\x01x\xda\x00\x01x\xdb\x00\x00\x00\x01x"                                                  \
    "\xdc\x00\x01\x91\x01\xdd\x00\x00\x00\x01\x01"                                                 \
    "\xde\x00\x01\x01\x81\x02\x03\xdf\x00\x00\x00\x01\x01\x02"
#define SMALLEST "\x94\x00\x09\xa0\x90"

static void assert_unpacks_whole(sl_string message) {
    msgpack_unpacked unpacked;
    size_t used = 0;
    msgpack_unpacked_init(&unpacked);
    assert_int_equal(msgpack_unpack_next(&unpacked, message.data, message.size, &used),
                     MSGPACK_UNPACK_SUCCESS);
    assert_int_equal(used, message.size);
    msgpack_unpacked_destroy(&unpacked);
}

/* The events of a stream read in a piece of `first` bytes and then pieces of `step`. msgpack-c
 * must agree about the end of every message. */
static sl_text events_of(const sl_message_limits *limits, sl_string stream, size_t first,
                         size_t step) {
    sl_rpc_inbox inbox = {{limits, SL_RPC_REQUEST}};
    sl_text events = {""};
    sl_string piece = {stream.data, first}, message;
    const char *end = stream.data + stream.size;
    sl_scan_event event = SL_SCAN_MORE;
    while (piece.data < end && event != SL_SCAN_FOREIGN) {
        if (piece.size == 0) piece.size = SL_MIN(step, (size_t)(end - piece.data));
        sl_status st;
        event = sl_rpc_inbox_take(&inbox, &piece, &message, &st);
        unsigned long long id = inbox.scanner.message.id;
        assert_true(inbox.stored.count <= (size_t)limits->max_bytes);
        if (event == SL_SCAN_REFUSED)
            sl_text_append(&events, "%s %llu;", sl_code_name(st.code), id);
        if (event == SL_SCAN_FOREIGN) sl_text_append(&events, "foreign;");
        if (event != SL_SCAN_MESSAGE) continue;
        sl_text_append(&events, "message %llu;", id);
        assert_memory_equal(message.data, piece.data - message.size, message.size);
        assert_unpacks_whole(message);
        sl_bytes_clear(&inbox.stored);
    }
    if (event != SL_SCAN_FOREIGN && sl_scan_inside_message(&inbox.scanner))
        sl_text_append(&events, "unfinished;");
    sl_bytes_clear(&inbox.stored);
    return events;
}

static void expect(const sl_message_limits *limits, sl_string stream, const char *events) {
    for (size_t cut = 0; cut <= stream.size; cut++)
        assert_string_equal(events_of(limits, stream, cut, stream.size).text, events);
    assert_string_equal(events_of(limits, stream, 0, 1).text, events);
}

static void frames_every_format_at_every_cut(void **state) {
    (void)state;
    expect(&roomy, BYTES(EVERY_FORMAT SMALLEST EVERY_FORMAT), "message 258;message 9;message 258;");
    expect(&roomy, BYTES("\xdc\x00\x04\xd0\x00\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xa0\x90"),
           "message 18446744073709551615;");
    expect(&roomy, BYTES(SMALLEST "\x94\x00\x01\xa3xy"), "message 9;unfinished;");
}

static void each_limit_is_exact_and_the_stream_goes_on(void **state) {
    (void)state;
    /* 14 bytes, 10 values, 3 deep. */
    sl_string stream = BYTES("\x94\x00\x07\xa4name\x93\x90\x81\x01\x02\x90" SMALLEST);
    expect(&(sl_message_limits){14, 10, 3}, stream, "message 7;message 9;");
    expect(&(sl_message_limits){13, 10, 3}, stream, "too_large 7;message 9;");
    expect(&(sl_message_limits){14, 9, 3}, stream, "too_large 7;message 9;");
    expect(&(sl_message_limits){14, 10, 2}, stream, "too_large 7;message 9;");
    expect(&(sl_message_limits){14, 1, 3}, stream, "too_large 7;too_large 9;");
}

static void a_claim_is_refused_before_its_bytes_come(void **state) {
    (void)state;
    expect(&roomy, BYTES("\x94\x00\x07\xa0\xdd\x10\x00\x00\x00"), "too_large 7;unfinished;");
    expect(&roomy, BYTES("\x94\x00\x07\xa0\xdf\xff\xff\xff\xff"), "too_large 7;unfinished;");
    expect(&roomy, BYTES("\x94\x00\x07\xc6\xff\xff\xff\xff"), "too_large 7;unfinished;");
}

static void any_depth_is_skipped(void **state) {
    (void)state;
    for (int depth = SL_MAX_NESTING - 1; depth < 3 * SL_MAX_NESTING; depth++) {
        sl_bytes stream = {0};
        assert_true(sl_bytes_append(&stream, "\x94\x00\x07\xa0", 4));
        for (int i = 1; i < depth; i++) assert_true(sl_bytes_append(&stream, "\x91", 1));
        assert_true(sl_bytes_append(&stream, "\x01" SMALLEST, sizeof SMALLEST));
        expect(&roomy, (sl_string){stream.items, stream.count},
               depth <= SL_MAX_NESTING ? "message 7;message 9;" : "too_large 7;message 9;");
        sl_bytes_clear(&stream);
    }
}

static void other_bytes_are_foreign(void **state) {
    (void)state;
    const sl_string streams[] = {
        BYTES("GET / HTTP/1.1\r\n"),   BYTES("\xdd\x10\x00\x00\x00"), BYTES("\x91\x00"),
        BYTES("\x94\x01\x07\xc0\xc0"), BYTES("\x93\x02\xa0\x90"),     BYTES("\x94\x00\xa1x"),
        BYTES("\x94\x00\xd0\xff"),     BYTES("\x94\x00\x07\xc1"),     BYTES("\x82\x00\x07"),
    };
    for (size_t i = 0; i < SL_COUNT_OF(streams); i++) expect(&roomy, streams[i], "foreign;");
    expect(&roomy, BYTES(SMALLEST "\x00"), "message 9;foreign;");
}

static void mutated_streams_read_the_same_however_they_are_cut(void **state) {
    (void)state;
    const sl_message_limits tight = {250, 60, 5};
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        char bytes[] = EVERY_FORMAT SMALLEST EVERY_FORMAT;
        sl_string stream = BYTES(bytes);
        for (int i = 0; i <= round % 3; i++) {
            size_t at = sl_test_random(&seed) % stream.size;
            bytes[at] = (char)sl_test_random(&seed);
        }
        assert_string_equal(events_of(&tight, stream, 0, 1 + round % 11).text,
                            events_of(&tight, stream, 0, stream.size).text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_every_format_at_every_cut),
        cmocka_unit_test(each_limit_is_exact_and_the_stream_goes_on),
        cmocka_unit_test(a_claim_is_refused_before_its_bytes_come),
        cmocka_unit_test(any_depth_is_skipped),
        cmocka_unit_test(other_bytes_are_foreign),
        cmocka_unit_test(mutated_streams_read_the_same_however_they_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
