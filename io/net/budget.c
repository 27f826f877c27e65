#include "io/net/budget.h"

static bool can_lend(const sl_budget_pool *pool) { return pool->lends && !pool->overdrawn; }

static bool can_resume(const sl_budget_pool *pool) {
    return !TAILQ_EMPTY(&pool->waiters) && (!sl_budget_pool_full(pool) || can_lend(pool));
}

static void leave_line(sl_account *account) {
    if (account->waiting) TAILQ_REMOVE(&account->pool->waiters, account, link);
    account->waiting = false;
}

static void resume_waiters(sl_budget_pool *pool) {
    while (can_resume(pool)) {
        sl_account *account = TAILQ_FIRST(&pool->waiters);
        leave_line(account);
        if (sl_budget_pool_full(pool)) pool->overdrawn = account;
        pool->resuming = account;
        account->resume(account);
        pool->resuming = NULL;
    }
}

static void on_wake(uv_idle_t *waker) {
    sl_budget *budget = SL_CONTAINER_OF(waker, sl_budget, waker);
    uv_idle_stop(waker);
    resume_waiters(&budget->answers);
    resume_waiters(&budget->intake);
}

static void wake_later(sl_budget_pool *pool) {
    if (can_resume(pool)) uv_idle_start(&pool->budget->waker, on_wake);
}

static void init_pool(sl_budget_pool *pool, sl_budget *budget, int64_t limit, bool lends) {
    *pool = (sl_budget_pool){.budget = budget, .limit = SL_MAX(limit, 1), .lends = lends};
    TAILQ_INIT(&pool->waiters);
}

void sl_budget_init(sl_budget *budget, uv_loop_t *loop, int64_t limit_bytes) {
    init_pool(&budget->intake, budget, limit_bytes / 2, true);
    init_pool(&budget->answers, budget, limit_bytes / 2, false);
    uv_idle_init(loop, &budget->waker);
}

void sl_budget_close(sl_budget *budget) { uv_close((uv_handle_t *)&budget->waker, NULL); }

void sl_account_set(sl_account *account, int64_t bytes) {
    account->pool->used += bytes - account->bytes;
    account->bytes = bytes;
    wake_later(account->pool);
}

bool sl_account_has_room(const sl_account *account) {
    const sl_budget_pool *pool = account->pool;
    if (pool->overdrawn == account) return true;
    return !sl_budget_pool_full(pool) && (TAILQ_EMPTY(&pool->waiters) || pool->resuming == account);
}

bool sl_account_ask(sl_account *account) {
    sl_budget_pool *pool = account->pool;
    if (sl_account_has_room(account)) return true;
    if (can_lend(pool) && TAILQ_EMPTY(&pool->waiters)) {
        pool->overdrawn = account;
        return true;
    }
    if (!account->waiting) TAILQ_INSERT_TAIL(&pool->waiters, account, link);
    account->waiting = true;
    return false;
}

void sl_account_repay(sl_account *account) {
    if (account->pool->overdrawn != account) return;
    account->pool->overdrawn = NULL;
    wake_later(account->pool);
}

void sl_account_close(sl_account *account) {
    leave_line(account);
    sl_account_repay(account);
    sl_account_set(account, 0);
}
