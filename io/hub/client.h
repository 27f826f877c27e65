/* HTTP requests to the hub, set up from the variables that huggingface_hub reads. */
#pragma once

#include "engine/status.h"

typedef struct sl_hub_client sl_hub_client;

/* What the hub says of one file. */
typedef struct {
    char etag[65]; /* in hex: the SHA-256 of a large file, or the Git blob SHA-1 of a small one */
    int64_t size;
} sl_hub_entry;

/* Takes the next bytes of a body. Its failure ends the transfer, and becomes the transfer's. */
typedef sl_code sl_hub_sink(void *context, const char *data, size_t size, sl_status *st);

/* `repository` is ORG/NAME, and is borrowed. It connects only when first used. */
sl_code sl_hub_client_create(const char *repository, sl_hub_client **out_client, sl_status *st);
void sl_hub_client_destroy(sl_hub_client *client);

/* Gives the JSON that names a revision's commit and lists its files. */
sl_code sl_hub_client_list(sl_hub_client *client, const char *revision, sl_hub_sink *sink,
                           void *context, sl_status *st);
sl_code sl_hub_client_describe(sl_hub_client *client, const char *commit, const char *file,
                               sl_hub_entry *out_entry, sl_status *st);
sl_code sl_hub_client_read(sl_hub_client *client, const char *commit, const char *file,
                           sl_hub_sink *sink, void *context, sl_status *st);
