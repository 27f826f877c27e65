/* The memory that all connections, of any transport, may hold together. For the loop's thread.
 *
 * It is split in two so that neither half waits for itself. Bytes for answers, which are submitted
 * requests and unsent replies, come back by themselves or by a timeout. Bytes of intake, which are
 * messages not yet submitted, come back only by reading more; so when half-read messages fill that
 * pool, one account at a time may overdraw it to finish its message. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "engine/status.h"

typedef struct sl_budget_pool {
    struct sl_budget *budget;
    int64_t limit, used;
    bool lends;
    struct sl_account *overdrawn, *resuming;
    TAILQ_HEAD(, sl_account) waiters;
} sl_budget_pool;

typedef struct sl_budget {
    sl_budget_pool intake, answers;
    uv_idle_t waker;
} sl_budget;

/* What one connection holds of one pool. Set the first two fields and zero the rest. */
typedef struct sl_account {
    sl_budget_pool *pool;
    void (*resume)(struct sl_account *account); /* from the loop, when its wait is over */
    int64_t bytes;
    bool waiting;
    TAILQ_ENTRY(sl_account) link;
} sl_account;

void sl_budget_init(sl_budget *budget, uv_loop_t *loop, int64_t limit_bytes);
/* After every account has closed. The budget must live until the loop has run again. */
void sl_budget_close(sl_budget *budget);

/* Records what the account holds now. It never refuses: ask before taking more. */
void sl_account_set(sl_account *account, int64_t bytes);
/* Whether it may take more without passing those that wait. */
bool sl_account_has_room(const sl_account *account);
/* True if it has room or gets the overdraft. Otherwise it waits in line for `resume`. */
bool sl_account_ask(sl_account *account);
/* Its message is complete: gives up the overdraft, if it has it. */
void sl_account_repay(sl_account *account);
/* Gives back everything and leaves the line. The account may be used again. */
void sl_account_close(sl_account *account);

static inline bool sl_budget_pool_full(const sl_budget_pool *pool) {
    return pool->used >= pool->limit;
}
