/* POST /tokenize, as text-embeddings-inference has it: whole texts, with offsets in bytes. */
#include <inttypes.h>

#include "io/http/fields.h"
#include "io/http/text/texts.h"

enum { MOST_TOKENS = 1 << 18 }; /* of a request */
enum { TOKEN_BYTES = 72 };      /* as JSON, about */

static sl_code choose(sl_http_call *call) {
    call->reply_bound = SL_MIN(call->json_bytes, MOST_TOKENS) * TOKEN_BYTES;
    return sl_text_choose(call, SL_TOKENIZES, false);
}

static void write_special(sl_page *page, const sl_slot *slot) {
    sl_page_print(page, "{\"id\":%" PRId32 ",\"text\":", slot->id);
    sl_page_json_text(page, slot->spelling);
    sl_page_word(page, ",\"special\":true,\"start\":null,\"stop\":null},");
}

static void write_token(sl_page *page, sl_string text, const sl_token *token) {
    sl_page_print(page, "{\"id\":%" PRId32 ",\"text\":", token->id);
    sl_page_json_string(page, (sl_string){text.data + token->start, token->end - token->start});
    sl_page_print(page, ",\"special\":false,\"start\":%" PRIu32 ",\"stop\":%" PRIu32 "},",
                  token->start, token->end);
}

static void write_tokens(sl_page *page, const sl_tokenizer *tokenizer, sl_string text,
                         const sl_tokens *tokens, bool with_specials) {
    size_t count = tokens->count - sl_tokenizer_specials(tokenizer, false), next = 0;
    sl_page_word(page, "[");
    size_t empty = page->bytes.count;
    SL_EACH (slot, tokenizer->template.single) {
        if (slot->id >= 0 && with_specials) write_special(page, slot);
        for (size_t i = 0; slot->id < 0 && i < count; i++)
            write_token(page, text, &tokens->items[next + i]);
        next++;
    }
    page->bytes.count -= page->bytes.count > empty; /* the last comma */
    sl_page_word(page, "]");
}

static sl_code write_rows(sl_http_call *call, const sl_tensor *rows, bool with_specials,
                          sl_encoder *encoder) {
    const sl_tokenizer *tokenizer = sl_text_model_of(call->plan->graph).tokenizer;
    const sl_string *texts = rows->data;
    size_t left = MOST_TOKENS, specials = sl_tokenizer_specials(tokenizer, false);
    for (int64_t row = 0; row < rows->shape[0]; row++) {
        encoder->tokens.count = 0;
        SL_TRY(sl_encode(encoder, tokenizer, texts[row], NULL, left + specials, false,
                         &call->failure));
        if (encoder->truncated)
            return sl_call_fail(call, SL_TOO_LARGE, "the texts have more than %d tokens in all",
                                MOST_TOKENS);
        left -= encoder->tokens.count - specials;
        sl_page_word(&call->reply, row ? "," : "[");
        write_tokens(&call->reply, tokenizer, texts[row], &encoder->tokens, with_specials);
    }
    sl_page_word(&call->reply, "]");
    return SL_OK;
}

static sl_code write_reply(sl_http_call *call) {
    sl_texts texts = {0};
    bool with_specials = true;
    SL_TRY(sl_texts_read(&texts, call, "inputs", SL_MOST_TEXTS));
    SL_TRY(sl_texts_read_options(&texts, call, call->json));
    SL_TRY(sl_field_flag(call, call->json, "add_special_tokens", &with_specials));
    sl_tensor rows;
    sl_encoder encoder = {0};
    SL_TRY(sl_texts_gather(&texts, &rows, &call->failure));
    sl_code code = write_rows(call, &rows, with_specials, &encoder);
    sl_encoder_deinit(&encoder);
    sl_tensor_release(&rows);
    return code;
}

const sl_route sl_route_tokenize = {&sl_dialect_tei, SL_ROUTE_POST | SL_ROUTE_BODY,
                                    .choose = choose, .write = write_reply};
