/* The secret that guards a server. */
#pragma once

#include "engine/dtype.h"

enum { SL_MAX_TOKEN_BYTES = 2048 };

/* A zeroed one guards nothing. */
typedef struct {
    bool set;
    unsigned char digest[32];
} sl_token_guard;

/* The token in `file`, or for NULL that in SLUICE_TOKEN, without the white space and byte-order
 * mark around it. It is "" where neither is given; one that is given but empty is an error. */
sl_code sl_token_read(const char *file, char out_token[SL_MAX_TOKEN_BYTES + 1], sl_status *st);
/* Guards with what sl_token_read finds. */
sl_code sl_token_guard_init(sl_token_guard *guard, const char *file, sl_status *st);
/* The time that it takes says nothing about the token, not even its length. */
bool sl_token_guard_admits(const sl_token_guard *guard, sl_string offered);
