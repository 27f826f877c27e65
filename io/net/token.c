#include "io/net/token.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It must be able to stand in an HTTP header. */
static sl_code take(sl_string text, char out_token[], sl_status *st) {
    const char *first = text.data, *end = first + text.size;
    if (text.size >= 3 && memcmp(first, "\xEF\xBB\xBF", 3) == 0) first += 3;
    while (first < end && isspace((unsigned char)*first)) first++;
    while (first < end && isspace((unsigned char)end[-1])) end--;
    if (first == end) return sl_fail(st, SL_INVALID_INPUT, "the token is empty");
    if (end - first > SL_MAX_TOKEN_BYTES)
        return sl_fail(st, SL_INVALID_INPUT, "the token is longer than %d bytes",
                       SL_MAX_TOKEN_BYTES);
    for (const char *at = first; at < end; at++)
        if (*at < ' ' || *at > '~')
            return sl_fail(st, SL_INVALID_INPUT, "the token must be one line of printable ASCII");
    *(char *)mempcpy(out_token, first, (size_t)(end - first)) = '\0';
    return SL_OK;
}

static sl_code read_file(const char *path, char out_token[], sl_status *st) {
    char text[2 * SL_MAX_TOKEN_BYTES];
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    int error = !file || ferror(file) ? errno : 0;
    if (file) fclose(file);
    if (error) return sl_fail(st, SL_INVALID_INPUT, "cannot read the token: %s", strerror(error));
    return take((sl_string){text, size}, out_token, st);
}

sl_code sl_token_read(const char *file, char out_token[SL_MAX_TOKEN_BYTES + 1], sl_status *st) {
    const char *variable = getenv("SLUICE_TOKEN");
    out_token[0] = '\0';
    if (!file && !variable) return SL_OK;
    sl_code code = file ? read_file(file, out_token, st)
                        : take((sl_string){variable, strlen(variable)}, out_token, st);
    return code == SL_OK ? SL_OK : sl_context(st, "%s", file ? file : "SLUICE_TOKEN");
}

sl_code sl_token_guard_init(sl_token_guard *guard, const char *file, sl_status *st) {
    char token[SL_MAX_TOKEN_BYTES + 1];
    SL_TRY(sl_token_read(file, token, st));
    guard->set = token[0] != '\0';
    if (guard->set && !SHA256((const unsigned char *)token, strlen(token), guard->digest))
        return sl_no_memory(st);
    return SL_OK;
}

bool sl_token_guard_admits(const sl_token_guard *guard, sl_string offered) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!guard->set) return true;
    return SHA256((const unsigned char *)offered.data, offered.size, digest) &&
           CRYPTO_memcmp(digest, guard->digest, sizeof digest) == 0;
}
