#include "io/nats/native.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/alloc.h"
#include "io/nats/names.h"

enum { MOST_SERVERS = 32 };

/* The library's text starts with a place in its source, as in "(conn.c:1932): ". */
sl_text sl_nats_reason(natsStatus status) {
    natsStatus last;
    const char *text = nats_GetLastError(&last), *after = text ? strstr(text, "): ") : NULL;
    sl_text reason = {""};
    sl_text_append(&reason, "%s", last == status && after ? after + 3 : natsStatus_GetText(status));
    return reason;
}

static sl_code check(natsStatus status, const char *what, sl_status *st) {
    if (status == NATS_OK) return SL_OK;
    return sl_fail(st, SL_INVALID_INPUT, "%s: %s", what, sl_nats_reason(status).text);
}

static sl_code set_servers(natsOptions *options, char *list, sl_status *st) {
    const char *urls[MOST_SERVERS];
    int count = 0;
    for (const char *url; (url = strsep(&list, ",")); urls[count++] = url) {
        if (!sl_nats_is_url(url) || count == MOST_SERVERS)
            return sl_fail(st, SL_INVALID_INPUT,
                           "expected nats://HOST:PORT or tls://HOST:PORT, or up to %d of them with "
                           "commas, got '%s'",
                           MOST_SERVERS, sl_nats_url_text(url).text);
        if (strncmp(url, "tls:", 4) == 0)
            SL_TRY(check(natsOptions_SetSecure(options, true), "TLS", st));
    }
    return check(natsOptions_SetServers(options, urls, count), "the NATS address", st);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static sl_code set_credentials(natsOptions *options, const char *file, sl_status *st) {
    const char *user = variable("SLUICE_NATS_USER"), *token = variable("SLUICE_NATS_TOKEN");
    if (user)
        SL_TRY(check(natsOptions_SetUserInfo(options, user, variable("SLUICE_NATS_PASSWORD")),
                     "SLUICE_NATS_USER", st));
    if (token) SL_TRY(check(natsOptions_SetToken(options, token), "SLUICE_NATS_TOKEN", st));
    if (!file) return SL_OK;
    return check(natsOptions_SetUserCredentialsFromFiles(options, file, NULL), file, st);
}

static sl_code set_tls(natsOptions *options, const sl_nats_access *a, sl_status *st) {
    if (!a->certificate != !a->key)
        return sl_fail(st, SL_INVALID_INPUT, "--nats-cert and --nats-key go together");
    if (a->authority || a->key) SL_TRY(check(natsOptions_SetSecure(options, true), "TLS", st));
    if (a->authority)
        SL_TRY(
            check(natsOptions_LoadCATrustedCertificates(options, a->authority), "--nats-ca", st));
    if (!a->key) return SL_OK;
    return check(natsOptions_LoadCertificatesChain(options, a->certificate, a->key), "--nats-cert",
                 st);
}

sl_code sl_nats_configure(natsOptions *options, const sl_nats_access *a, sl_status *st) {
    const char *const files[] = {a->credentials, a->authority, a->certificate, a->key};
    for (size_t i = 0; i < SL_COUNT_OF(files); i++)
        if (files[i] && access(files[i], R_OK) != 0)
            return sl_fail(st, SL_INVALID_INPUT, "%s: %s", files[i], strerror(errno));
    char *list = sl_strdup(a->url);
    sl_code code = list ? set_servers(options, list, st) : sl_no_memory(st);
    sl_free(list);
    SL_TRY(code);
    SL_TRY(set_credentials(options, a->credentials, st));
    return set_tls(options, a, st);
}

/* They point into the message. False if they cannot all be had. */
static bool list_headers(natsMsg *native, sl_nats_header headers[], size_t *count) {
    const char **keys = NULL;
    int key_count = 0;
    natsStatus status = natsMsgHeader_Keys(native, &keys, &key_count);
    bool whole = status == NATS_OK || status == NATS_NOT_FOUND;
    for (int k = 0; whole && k < key_count; k++) {
        const char **values = NULL;
        int value_count = 0;
        whole = natsMsgHeader_Values(native, keys[k], &values, &value_count) == NATS_OK &&
                *count + (size_t)value_count <= SL_NATS_MOST_HEADERS;
        for (int v = 0; whole && v < value_count; v++)
            headers[(*count)++] = (sl_nats_header){keys[k], values[v] ? values[v] : ""};
        free((void *)values);
    }
    free((void *)keys);
    return whole;
}

sl_nats_message *sl_nats_adopt(natsMsg *native) {
    sl_nats_header headers[SL_NATS_MOST_HEADERS];
    sl_nats_letter letter = {natsMsg_GetSubject(native), natsMsg_GetReply(native), headers};
    const bool whole = list_headers(native, headers, &letter.header_count);
    if (!whole) letter.header_count = 0;
    letter.payload = (sl_string){natsMsg_GetData(native), (size_t)natsMsg_GetDataLength(native)};
    sl_nats_message *message = sl_nats_message_create(&letter, (sl_string){0});
    if (message) message->garbled = !whole;
    return message;
}

natsStatus sl_nats_publish(natsConnection *connection, const sl_nats_letter *letter) {
    const char *data = letter->payload.data;
    const int size = (int)letter->payload.size;
    if (!letter->header_count && !letter->reply)
        return natsConnection_Publish(connection, letter->subject, data, size);
    natsMsg *native = NULL;
    natsStatus status = natsMsg_Create(&native, letter->subject, letter->reply, data, size);
    for (size_t i = 0; status == NATS_OK && i < letter->header_count; i++)
        status = natsMsgHeader_Add(native, letter->headers[i].key, letter->headers[i].value);
    if (status == NATS_OK) status = natsConnection_PublishMsg(connection, native);
    natsMsg_Destroy(native);
    return status;
}
