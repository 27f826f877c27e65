#include "io/nats/names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>
#include <zlib.h>

bool sl_nats_is_url(const char *address) {
    return strncmp(address, "nats://", 7) == 0 || strncmp(address, "tls://", 6) == 0;
}

/* A password may hold a comma, so all up to the last '@' is left out. */
sl_text sl_nats_url_text(const char *urls) {
    const char *secrets_end = strrchr(urls, '@');
    const int scheme = secrets_end && sl_nats_is_url(urls) ? (int)strcspn(urls, "/") + 2 : 0;
    sl_text text = {""};
    sl_text_append(&text, "%.*s%s", scheme, urls, secrets_end ? secrets_end + 1 : urls);
    return text;
}

static const char *fault_of(const char *subject, bool wildcards) {
    for (const char *at = subject; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f)
            return "it has a space or a control character";
    for (const char *part = subject;; part++) {
        const size_t size = strcspn(part, ".");
        if (size == 0) return "a part between its dots is empty";
        if (size == 1 && strchr("*>", *part) && !wildcards) return "it has a wildcard";
        if (size == 1 && *part == '>' && part[1]) return "'>' must be its last part";
        if (!*(part += size)) return NULL;
    }
}

sl_code sl_nats_check_subject(const char *subject, bool wildcards, sl_status *st) {
    if (strlen(subject) > SL_NATS_NAME_BYTES)
        return sl_fail(st, SL_INVALID_INPUT, "'%.40s...' is too long for a subject: over %d bytes",
                       subject, SL_NATS_NAME_BYTES);
    const char *fault = fault_of(subject, wildcards);
    if (!fault) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "'%s' cannot be a NATS subject here: %s", subject, fault);
}

bool sl_nats_matches(const char *pattern, const char *subject) {
    for (;; pattern++, subject++) {
        const size_t wanted = strcspn(pattern, "."), size = strcspn(subject, ".");
        if (strcmp(pattern, ">") == 0) return true;
        const bool any = wanted == 1 && *pattern == '*';
        if (!any && (wanted != size || memcmp(pattern, subject, size) != 0)) return false;
        pattern += wanted, subject += size;
        if (!*pattern || !*subject) return *pattern == *subject;
    }
}

sl_text sl_nats_plain_name(const char *text) {
    sl_text name = {""};
    for (size_t i = 0; text[i] && i < SL_NATS_NAME_BYTES; i++)
        sl_text_append(&name, "%c",
                       isalnum((unsigned char)text[i]) || text[i] == '-' ? text[i] : '_');
    return name;
}

sl_text sl_nats_inbox(void) {
    uint64_t noise[2] = {(uint64_t)getpid(), (uint64_t)sl_now_ns()};
    uv_random(NULL, NULL, noise, sizeof noise, 0, NULL);
    sl_text inbox = {""};
    sl_text_append(&inbox, "_INBOX.%016" PRIx64 "%016" PRIx64, noise[0], noise[1]);
    return inbox;
}

int sl_nats_partition_of(sl_string key, int count) {
    return (int)(crc32_z(0, (const unsigned char *)key.data, key.size) % (unsigned)count);
}
