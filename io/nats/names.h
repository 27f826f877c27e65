/* Addresses, subjects and the other names of NATS. Any thread may call these. */
#pragma once

#include "engine/dtype.h"
#include "engine/units.h"

#define SL_NATS_INFER "sluice.infer.%s"
#define SL_NATS_STREAM "sluice.stream.%d.%s" /* the partition, and the pipeline */
#define SL_NATS_ERRORS "sluice.errors.%s"
#define SL_NATS_DESCRIBE "sluice.describe"

/* So that whatever is built of one still fits an sl_text. */
enum { SL_NATS_NAME_BYTES = 120 };

bool sl_nats_is_url(const char *address);
/* For a log: without users, passwords and tokens. */
sl_text sl_nats_url_text(const char *urls);

sl_code sl_nats_check_subject(const char *subject, bool wildcards, sl_status *st);
/* Whether a subscription to `pattern` gets what is sent to `subject`. */
bool sl_nats_matches(const char *pattern, const char *subject);
/* The name of a stream or a consumer: '_' stands for all but letters, digits and '-'. */
sl_text sl_nats_plain_name(const char *text);
/* A subject that nobody else has. */
sl_text sl_nats_inbox(void);
/* Where a stream of that key belongs: its CRC-32, modulo the count. */
int sl_nats_partition_of(sl_string key, int count);
