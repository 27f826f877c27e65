/* Each protocol's form of an error. */
#include "io/http/route.h"

static void write_oip(sl_http_call *call) {
    sl_page_word(&call->reply, "{\"error\":");
    sl_page_json_text(&call->reply, call->failure.text);
    sl_page_word(&call->reply, "}");
}

static void write_openai(sl_http_call *call) {
    sl_page *page = &call->reply;
    unsigned status = call->status;
    const char *type = status >= 500   ? "server_error"
                       : status == 429 ? "rate_limit_error"
                                       : "invalid_request_error";
    const char *code = status == 401                  ? "invalid_api_key"
                       : status == 404 && call->field ? "model_not_found"
                                                      : sl_code_name(call->failure.code);
    sl_page_word(page, "{\"error\":{\"message\":");
    sl_page_json_text(page, call->failure.text);
    sl_page_print(page, ",\"type\":\"%s\",\"code\":\"%s\",\"param\":", type, code);
    if (call->field)
        sl_page_json_text(page, call->field);
    else
        sl_page_word(page, "null");
    sl_page_word(page, "}}");
}

static const char *tei_type(unsigned status) {
    switch (status) {
    case 400: return "Empty";
    case 424:
    case 500: return "Backend";
    case 429: return "Overloaded";
    case 503: return "Unhealthy";
    default: return "Validation";
    }
}

static void write_tei(sl_http_call *call) {
    sl_page_word(&call->reply, "{\"error\":");
    sl_page_json_text(&call->reply, call->failure.text);
    sl_page_print(&call->reply, ",\"error_type\":\"%s\"}", tei_type(call->status));
}

const sl_dialect sl_dialect_oip = {400, 400, 503, write_oip};
const sl_dialect sl_dialect_openai = {400, 400, 429, write_openai};
const sl_dialect sl_dialect_tei = {422, 424, 429, write_tei};

static unsigned status_of(const sl_dialect *dialect, sl_code code) {
    switch (code) {
    case SL_INVALID_INPUT:
    case SL_STREAM_RESET: return dialect->invalid;
    case SL_UNSUPPORTED: return dialect->unsupported;
    case SL_OVERLOADED:
    case SL_DROPPED:
    case SL_NO_MEMORY: return dialect->overloaded;
    case SL_NOT_FOUND: return 404;
    case SL_TOO_LARGE: return 413;
    case SL_DEADLINE:
    case SL_UNAVAILABLE: return 503;
    default: return 500;
    }
}

void sl_call_write_error(sl_http_call *call) {
    if (!call->status) call->status = status_of(call->route->dialect, call->failure.code);
    call->reply.bytes.count = call->reply_json_bytes = 0;
    call->reply.failed = false;
    call->content_type = NULL;
    call->page_file = (sl_string){0};
    call->route->dialect->write_error(call);
}
