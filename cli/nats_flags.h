/* The flags that give access to NATS, for every command that reaches it. */
#pragma once

#include "cli/command.h"
#include "io/nats/link.h"

/* Entries of a table of flags, for the sl_nats_access at that offset in the settings. */
// clang-format off
#define SL_NATS_FLAGS(at)                                                                          \
    {"nats-creds", SL_FLAG_TEXT, (at) + offsetof(sl_nats_access, credentials), "FILE", NULL,       \
     "A .creds file for NATS; or set SLUICE_NATS_USER and SLUICE_NATS_PASSWORD, or "               \
     "SLUICE_NATS_TOKEN"},                                                                         \
    {"nats-ca", SL_FLAG_TEXT, (at) + offsetof(sl_nats_access, authority), "FILE", NULL,            \
     "Certificates to trust for NATS, as PEM; it then needs TLS"},                                 \
    {"nats-cert", SL_FLAG_TEXT, (at) + offsetof(sl_nats_access, certificate), "FILE", NULL,        \
     "A certificate chain to show NATS, as PEM"},                                                  \
    {"nats-key", SL_FLAG_TEXT, (at) + offsetof(sl_nats_access, key), "FILE", NULL,                 \
     "Its private key, as PEM"}
// clang-format on

static inline bool sl_nats_flags_given(const sl_nats_access *access) {
    return access->credentials || access->authority || access->certificate || access->key;
}
