/* A tokenizer.json, a zero byte and a text, which is encoded alone and as a pair of its halves.
 * After a first byte of 1 or 2, the older files below stand in its place, each with its zero byte.
 */
#include "nodes/text/tokenizer.h"

#include <unistd.h>

#include "engine/utf8.h"
#include "tests/fuzz/fuzz.h"

enum { FEW_TOKENS = 5, MANY_TOKENS = 512 };

static const char *const forms[][4] = {{"tokenizer.json"},
                                       {"vocab.txt", "tokenizer_config.json"},
                                       {"vocab.json", "merges.txt", "tokenizer_config.json"}};

static sl_tokenizer *load(sl_string *input) {
    bool older = input->size > 0 && (*input->data == 1 || *input->data == 2);
    const char *const *files = forms[older ? sl_fuzz_byte(input) : 0];
    for (size_t i = 0; files[i]; i++) SL_FUZZ_WRITE(files[i], sl_fuzz_until(input, 0));
    sl_tokenizer *tokenizer;
    sl_status st = {0};
    bool lowercase = input->size % 4 == 3;
    sl_code code = sl_tokenizer_load(files[0], lowercase, &tokenizer, &st);
    for (size_t i = 0; files[i]; i++) unlink(files[i]);
    return sl_fuzz_ok(code, &st) ? tokenizer : NULL;
}

static void encode(sl_encoder *encoder, const sl_tokenizer *tokenizer, sl_string text,
                   const sl_string *pair, size_t room, bool keep_ends) {
    size_t before = encoder->tokens.count, most = sl_tokenizer_specials(tokenizer, pair) + room;
    sl_status st = {0};
    if (!sl_fuzz_ok(sl_encode(encoder, tokenizer, text, pair, most, keep_ends, &st), &st)) return;
    SL_REQUIRE(encoder->tokens.count - before <= most);
    for (size_t i = before; i < encoder->tokens.count; i++) {
        const sl_token *token = &encoder->tokens.items[i];
        SL_REQUIRE(token->id >= 0 && token->start <= token->end);
        SL_REQUIRE(token->end <= SL_MAX(text.size, pair ? pair->size : 0));
    }
}

void sl_fuzz_prepare(void) {}

void sl_fuzz_one(sl_string input) {
    sl_tokenizer *tokenizer = load(&input);
    if (!tokenizer) return;

    /* Every transport refuses a string that is not UTF-8. */
    sl_string text = {input.data, sl_utf8_valid_prefix(input.data, input.size)};
    sl_string first = {text.data, sl_utf8_valid_prefix(text.data, text.size / 2)};
    sl_string second = {text.data + first.size, text.size - first.size};
    sl_encoder encoder = {0};
    encode(&encoder, tokenizer, text, NULL, MANY_TOKENS, false);
    encode(&encoder, tokenizer, text, NULL, FEW_TOKENS, true);
    encode(&encoder, tokenizer, first, &second, FEW_TOKENS, false);
    sl_encoder_deinit(&encoder);
    sl_tokenizer_destroy(tokenizer);
}
