#include "cli/logging.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "engine/alloc.h"
#include "engine/log.h"
#include "formats/data/page.h"

static bool logs_json;

/* RFC 3339, in UTC. */
static sl_text time_text(void) {
    struct timespec now;
    struct tm parts;
    sl_text text = {""};
    clock_gettime(CLOCK_REALTIME, &now);
    (void)strftime(text.text, sizeof text.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    sl_text_append(&text, ".%03ldZ", now.tv_nsec / 1000000);
    return text;
}

static void write_json(void *context, sl_log_level level, const char *message) {
    (void)context;
    sl_page page = {0};
    sl_page_json_text(&page, message);
    static const char lost[] = "\"a message was lost for lack of memory\"";
    sl_string quoted = page.failed ? (sl_string){lost, sizeof lost - 1}
                                   : (sl_string){page.bytes.items, page.bytes.count};
    fprintf(stderr, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":%.*s}\n", time_text().text,
            sl_log_level_name(level), (int)quoted.size, quoted.data);
    sl_free(page.bytes.items);
}

static sl_code set_level(const char *name, sl_status *st) {
    for (sl_log_level level = SL_LOG_DEBUG; level <= SL_LOG_ERROR; level++) {
        if (strcmp(name, sl_log_level_name(level)) != 0) continue;
        sl_log_set_level(level);
        return SL_OK;
    }
    return sl_fail(st, SL_INVALID_INPUT,
                   "--log-level: expected debug, info, warning or error, got '%.60s'", name);
}

sl_code sl_cli_set_logging(const char *level, const char *format, sl_status *st) {
    logs_json = strcmp(format, "json") == 0;
    if (logs_json) sl_log_set_sink(write_json, NULL);
    SL_TRY(set_level(level, st));
    if (logs_json || strcmp(format, "text") == 0) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "--log-format: expected text or json, got '%.60s'",
                   format);
}

bool sl_cli_logs_json(void) { return logs_json; }
