#include "io/hub/download.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "io/hub/progress.h"

/* Measures bytes against the hub's entry, and saves them if it has a file. */
typedef struct {
    const sl_hub_entry *entry;
    EVP_MD_CTX *digest;
    int64_t bytes;
    FILE *file;
    sl_hub_path path;
    sl_hub_progress progress;
} receiver;

static sl_code cannot_hash(sl_status *st) {
    return sl_fail(st, SL_INTERNAL, "libcrypto cannot compute the checksum");
}

static sl_code restart(receiver *r, sl_status *st) {
    r->bytes = 0;
    bool git = strlen(r->entry->etag) == 40;
    /* Git hashes a header, with its terminating zero, before the contents. */
    char header[32];
    size_t size = (size_t)snprintf(header, sizeof header, "blob %" PRId64, r->entry->size) + 1;
    if (!EVP_DigestInit_ex(r->digest, git ? EVP_sha1() : EVP_sha256(), NULL) ||
        (git && !EVP_DigestUpdate(r->digest, header, size)))
        return cannot_hash(st);
    return SL_OK;
}

static sl_code receive(void *context, const char *data, size_t size, sl_status *st) {
    receiver *r = context;
    if ((int64_t)size > r->entry->size - r->bytes)
        return sl_fail(st, SL_UNAVAILABLE, "the download is longer than its %" PRId64 " bytes",
                       r->entry->size);
    if (!EVP_DigestUpdate(r->digest, data, size)) return cannot_hash(st);
    if (r->file && fwrite(data, 1, size, r->file) != size)
        return sl_hub_cannot_write(r->path.text, st);
    r->bytes += (int64_t)size;
    sl_hub_progress_update(&r->progress, r->bytes);
    return SL_OK;
}

static sl_code verify(receiver *r, sl_status *st) {
    if (r->bytes != r->entry->size)
        return sl_fail(st, SL_UNAVAILABLE,
                       "the download broke off after %" PRId64 " of %" PRId64 " bytes", r->bytes,
                       r->entry->size);
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!EVP_DigestFinal_ex(r->digest, sum, &size)) return cannot_hash(st);
    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; i < size; i++) snprintf(hex + 2 * i, 3, "%02x", sum[i]);
    if (strcmp(hex, r->entry->etag) != 0)
        return sl_fail(st, SL_UNAVAILABLE, "the download is corrupt: its checksum is %s, not %s",
                       hex, r->entry->etag);
    return SL_OK;
}

static bool blob_sound(receiver *r, const char *blob) {
    FILE *file = fopen(blob, "rbe");
    if (!file) return false;
    sl_status st;
    sl_code code = restart(r, &st);
    char block[1 << 16];
    while (code == SL_OK && !feof(file) && !ferror(file))
        code = receive(r, block, fread(block, 1, sizeof block, file), &st);
    fclose(file);
    return code == SL_OK && verify(r, &st) == SL_OK;
}

static sl_code fill_draft(receiver *r, sl_hub_client *client, const char *commit, const char *file,
                          sl_status *st) {
    SL_TRY(restart(r, st));
    SL_TRY(sl_hub_client_read(client, commit, file, receive, r, st));
    SL_TRY(verify(r, st));
    /* Otherwise a power cut could leave the blob's name on missing contents. */
    if (fflush(r->file) != 0 || fsync(fileno(r->file)) != 0)
        return sl_hub_cannot_write(r->path.text, st);
    return SL_OK;
}

static sl_code fill_blob(receiver *r, sl_hub_client *client, const sl_hub_cache *cache,
                         const char *file, bool progress, sl_status *st) {
    sl_hub_path blob = sl_hub_cache_blob(cache, r->entry->etag);
    if (blob_sound(r, blob.text)) return SL_OK;
    unlink(blob.text); /* links to a damaged blob must dangle, even if this download fails too */
    r->path = sl_hub_path_of("%s.incomplete", blob.text);
    r->file = fopen(r->path.text, "wbe");
    if (!r->file) return sl_hub_cannot_write(r->path.text, st);

    if (progress) r->progress = sl_hub_progress_begin(file, r->entry->size);
    sl_code code = fill_draft(r, client, cache->commit, file, st);
    sl_hub_progress_end(&r->progress, r->bytes);
    bool closed = fclose(r->file) == 0;
    if (code == SL_OK && (!closed || rename(r->path.text, blob.text) != 0))
        code = sl_hub_cannot_write(blob.text, st);
    if (code != SL_OK) unlink(r->path.text);
    return code;
}

sl_code sl_hub_download(sl_hub_client *client, const sl_hub_cache *cache, const char *file,
                        bool progress, sl_status *st) {
    sl_hub_entry entry;
    SL_TRY(sl_hub_client_describe(client, cache->commit, file, &entry, st));
    int lock;
    SL_TRY(sl_hub_cache_lock(cache, entry.etag, &lock, st));
    receiver r = {.entry = &entry, .digest = EVP_MD_CTX_new()};
    sl_code code = r.digest ? fill_blob(&r, client, cache, file, progress, st) : sl_no_memory(st);
    if (code == SL_OK) code = sl_hub_cache_link(cache, file, entry.etag, st);
    EVP_MD_CTX_free(r.digest);
    close(lock);
    return code;
}
