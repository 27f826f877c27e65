#include "nodes/text/tokenizer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "engine/executor.h"
#include "nodes/text/ops.h"
#include "tests/support.h"

/* With a byte-order mark, and ' for ". */
static const char description[] =
    "\xEF\xBB\xBF{'normalizer': {'type': 'BertNormalizer'},"
    "'pre_tokenizer': {'type': 'BertPreTokenizer'},"
    "'post_processor': {'type': 'BertProcessing', 'cls': ['[CLS]', 1], 'sep': ['[SEP]', 2]},"
    "'added_tokens': [{'id': 2, 'content': '[SEP]', 'special': true},"
    "  {'id': 3, 'content': '[PAD]', 'special': true},"
    "  {'id': 20, 'content': '<m>', 'special': true, 'lstrip': true, 'rstrip': true},"
    "  {'id': 21, 'content': 'A-B', 'normalized': true, 'single_word': true}],"
    "'model': {'type': 'WordPiece', 'max_input_chars_per_word': 6, 'vocab': {'[UNK]': 0,"
    "  'a': 4, 'b': 5, '##a': 6, '##b': 7, 'ab': 8, 'cafe': 9, '-': 10, '\\u4e16': 11}}}";

static char path[] = "/tmp/sluice-tokenizer-XXXXXX";
static sl_tokenizer *tokenizer;
static sl_encoder encoder;
static sl_status st;

static void write_description(FILE *file, const char *text) {
    for (; *text; text++) fputc(*text == '\'' ? '"' : *text, file);
    fclose(file);
}

static int set_up(void **state) {
    (void)state;
    FILE *file = fdopen(mkstemp(path), "w");
    if (!file) return -1;
    write_description(file, description);
    return sl_tokenizer_load(path, false, &tokenizer, &st) == SL_OK ? 0 : -1;
}

static int tear_down(void **state) {
    (void)state;
    sl_encoder_deinit(&encoder);
    sl_tokenizer_destroy(tokenizer);
    return unlink(path);
}

static sl_string string(const char *text) { return (sl_string){text, strlen(text)}; }

static void encode(sl_string text, const sl_string *pair, size_t max_tokens) {
    encoder.tokens.count = encoder.truncated = 0;
    assert_ok(sl_encode(&encoder, tokenizer, text, pair, max_tokens, false, &st));
}

/* The tokens between [CLS] and [SEP], each as "id:start-end" with `shift` taken off its place. */
static sl_text tokens_of(sl_string text, uint32_t shift) {
    encode(text, NULL, 100);
    sl_text out = {""};
    for (size_t i = 1; i + 1 < encoder.tokens.count; i++) {
        const sl_token *t = &encoder.tokens.items[i];
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%d:%u-%u", used ? " " : "", t->id,
                 t->start - shift, t->end - shift);
    }
    return out;
}

static const struct {
    const char *text, *tokens;
} samples[] = {
    {"", ""},
    {"aba-b", "8:0-2 6:2-3 10:3-4 5:4-5"},
    {"abc a", "0:0-3 4:4-5"},
    {"CAF\u00C9 cafe\u0301 a", "9:0-5 9:6-10 4:13-14"},
    {"a\u4E16b", "4:0-1 11:1-4 5:4-5"},
    {"a\u200Bb\u00A0b", "8:0-5 5:7-8"},
    {"ababab abababa b", "8:0-2 6:2-3 7:3-4 6:4-5 7:5-6 0:7-14 5:15-16"},
    {"abababababab b", "0:0-12 5:13-14"},
    {"a[SEP]b [sep]", "4:0-1 2:1-6 5:6-7 0:8-9 0:9-12 0:12-13"},
    {"a  <m> \tb", "4:0-1 20:1-8 5:8-9"},
    {"a-B a-ba", "21:0-3 4:4-5 10:5-6 5:6-7 6:7-8"},
};

/* Leading spaces move every sample across the border between two pieces of the text. */
static void samples_give_their_tokens_wherever_they_stand(void **state) {
    (void)state;
    for (size_t i = 0; i < SL_COUNT_OF(samples); i++) {
        for (int shift = 0; shift < 600; shift++) {
            char text[700];
            snprintf(text, sizeof text, "%*s%s", shift, "", samples[i].text);
            assert_string_equal(tokens_of(string(text), (uint32_t)shift).text, samples[i].tokens);
        }
    }
}

static void nul_and_broken_bytes_are_removed(void **state) {
    (void)state;
    assert_string_equal(tokens_of((sl_string){"a\0b a\xFF\xC3", 7}, 0).text, "8:0-3 4:4-5");
}

static sl_string repeated(const char *unit, size_t times) {
    size_t size = strlen(unit);
    char *text = test_malloc(size * times + 1);
    for (size_t i = 0; i < times; i++) memcpy(text + i * size, unit, size + 1);
    return (sl_string){text, size * times};
}

static void a_long_text_is_read_no_further_than_needed(void **state) {
    (void)state;
    sl_string text = repeated("a ", 500000);
    encode(text, NULL, 10);
    assert_int_equal(encoder.tokens.count, 10);
    assert_int_equal(encoder.truncated, 1);
    assert_in_range(encoder.scans[0].at, 16, 1000);
    test_free((void *)text.data);
}

static void a_long_word_takes_no_memory(void **state) {
    (void)state;
    sl_string text = repeated("a\u0301\u0323", 20000);
    assert_string_equal(tokens_of(text, 0).text, "0:0-99996");
    assert_in_range(encoder.scans[0].most_waiting, 1, 2000);
    test_free((void *)text.data);
}

/* They wait, because <m> would take them. */
static void waiting_text_is_bounded(void **state) {
    (void)state;
    sl_string text = repeated("    ", SL_SCAN_MOST_WAITING);
    assert_string_equal(tokens_of(text, 0).text, "");
    assert_in_range(encoder.scans[0].flow.inlets[0].text.capacity, 1, 2 * SL_SCAN_MOST_WAITING);
    assert_in_range(encoder.scans[0].most_waiting, 1000, SL_SCAN_MOST_WAITING);
    test_free((void *)text.data);
}

static void a_pair_is_cut_on_its_longer_side(void **state) {
    (void)state;
    static const struct {
        size_t first, second, room, kept_first, kept_second;
    } cuts[] = {{2, 3, 5, 2, 3},     {9, 1, 5, 4, 1},     {0, 9, 5, 0, 5},
                {3, 3, 5, 2, 3},     {4, 3, 5, 3, 2},     {9, 8, 6, 3, 3},
                {901, 900, 5, 3, 2}, {900, 900, 5, 2, 3}, {900, 901, 5, 2, 3}};
    for (size_t i = 0; i < SL_COUNT_OF(cuts); i++) {
        sl_string first = repeated("a  ", cuts[i].first), second = repeated("-", cuts[i].second);
        encode(first, &second, cuts[i].room + 3);
        size_t of_type[2] = {0};
        SL_EACH (token, encoder.tokens) of_type[token->type]++;
        assert_int_equal(of_type[0], cuts[i].kept_first + 2);
        assert_int_equal(of_type[1], cuts[i].kept_second + 1);
        assert_int_equal(encoder.truncated, cuts[i].first + cuts[i].second > cuts[i].room);
        test_free((void *)first.data);
        test_free((void *)second.data);
    }
}

static sl_graph *padded_ids_graph(void) {
    char attributes[100];
    snprintf(attributes, sizeof attributes, "tokenizer=%s max_tokens=5", path);
    sl_graph *graph = sl_graph_create("test");
    sl_value *text = sl_test_input(graph, "text", SL_STRING, SL_DIMS(graph->rows));
    sl_value *ids = SL_NODE(graph, &sl_op_tokenize, attributes, text);
    assert_true(sl_graph_output(graph, "ids", SL_NODE(graph, &sl_op_pad_ragged, NULL, ids)));
    return graph;
}

static sl_string rows[] = {{"b", 1}, {"a b a b", 7}, {"", 0}};

static void the_operators_pad_and_count(void **state) {
    (void)state;
    sl_graph *graph = padded_ids_graph();
    sl_span span;
    sl_program *program;
    assert_true(sl_span_init_whole(&span, graph));
    assert_ok(sl_program_create(graph, &span, &program, &st));
    sl_frame *frame = sl_frame_create(program, 1 << 20);
    sl_tensor in = sl_test_tensor(SL_STRING, rows, SL_DIMS(3)), out;
    sl_tensor want = sl_test_tensor(
        SL_I64, (int64_t[]){1, 5, 2, 3, 3, 1, 4, 5, 4, 2, 1, 2, 3, 3, 3}, SL_DIMS(3, 5));
    sl_tally tally = {0};
    for (uint64_t runs = 1; runs <= 2; runs++) {
        assert_ok(sl_frame_run(frame, &in, &out, 1, &tally, &st));
        sl_test_close(&out, &want, 0);
        assert_int_equal(tally.tokens, 10 * runs);
        assert_int_equal(tally.truncated, runs);
        sl_tensor_release(&out);
    }
    sl_tensor_release(&in);
    sl_tensor_release(&want);
    sl_frame_destroy(frame);
    sl_program_destroy(program);
    sl_span_deinit(&span);
    sl_graph_destroy(graph);
}

static int allocations_left;
static void *failing_resize(void *block, size_t bytes) {
    return allocations_left-- == 0 ? NULL : realloc(block, bytes);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    sl_graph *graph = padded_ids_graph();
    sl_tensor in =
                  sl_test_tensor(SL_STRING, (sl_string[]){string("caf\u00E9 <m> a-b")}, SL_DIMS(1)),
              out;
    sl_code code = SL_NO_MEMORY;
    for (int fail_at = 0; code != SL_OK; fail_at++) {
        assert_int_equal(code, SL_NO_MEMORY);
        allocations_left = fail_at;
        sl_allocator_set(&(sl_allocator){failing_resize, free});
        code = sl_graph_run(graph, &in, &out, 1, &st);
        sl_allocator_set(NULL);
    }
    assert_true(allocations_left >= 0);
    assert_memory_equal(out.data, ((int64_t[]){1, 9, 20, 21, 2}), 5 * sizeof(int64_t));
    sl_tensor_release(&out);
    sl_tensor_release(&in);
    sl_graph_destroy(graph);
}

/* Each makes the tokens 2, 0 and 3 of "ab  a<m>". */
static const char *const subword_descriptions[] = {
    "{'added_tokens': [{'id': 3, 'content': '<m>'}],"
    "'normalizer': {'type': 'Replace', 'pattern': {'Regex': '\\\\s+'}, 'content': ' '},"
    "'pre_tokenizer': {'type': 'ByteLevel'}, 'post_processor': {'type': 'ByteLevel'},"
    "'model': {'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': ['a b']}}",
    "{'added_tokens': [{'id': 3, 'content': '<m>'}],"
    "'normalizer': {'type': 'Precompiled', 'precompiled_charsmap': 'AAAAAA=='},"
    "'pre_tokenizer': {'type': 'Whitespace'},"
    "'model': {'vocab': [['a', -1], ['b', -1], ['ab', -1.5]]}}",
};

static sl_code load_and_encode(const char *file, sl_encoder *fresh) {
    sl_tokenizer *loaded;
    SL_TRY(sl_tokenizer_load(file, false, &loaded, &st));
    sl_code code = sl_encode(fresh, loaded, string("ab  a<m>"), NULL, 9, false, &st);
    sl_tokenizer_destroy(loaded);
    return code;
}

static void every_allocation_of_the_other_kinds_may_fail(void **state) {
    (void)state;
    for (size_t i = 0; i < SL_COUNT_OF(subword_descriptions); i++) {
        char file[] = "/tmp/sluice-tokenizer-XXXXXX";
        write_description(fdopen(mkstemp(file), "w"), subword_descriptions[i]);
        allocations_left = -1;
        for (int fail_at = 0; allocations_left < 0; fail_at++) {
            sl_encoder fresh = {0};
            allocations_left = fail_at;
            sl_allocator_set(&(sl_allocator){failing_resize, free});
            sl_code code = load_and_encode(file, &fresh);
            sl_allocator_set(NULL);
            assert_true(code == SL_OK || (code == SL_NO_MEMORY && allocations_left < 0));
            assert_true(code != SL_OK || fresh.tokens.count == 3);
            for (size_t at = 0; code == SL_OK && at < 3; at++)
                assert_int_equal(fresh.tokens.items[at].id, ((int[]){2, 0, 3})[at]);
            sl_encoder_deinit(&fresh);
        }
        unlink(file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_give_their_tokens_wherever_they_stand),
        cmocka_unit_test(nul_and_broken_bytes_are_removed),
        cmocka_unit_test(a_long_text_is_read_no_further_than_needed),
        cmocka_unit_test(a_long_word_takes_no_memory),
        cmocka_unit_test(waiting_text_is_bounded),
        cmocka_unit_test(a_pair_is_cut_on_its_longer_side),
        cmocka_unit_test(the_operators_pad_and_count),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(every_allocation_of_the_other_kinds_may_fail),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
