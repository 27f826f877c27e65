#include "tests/support.h"

#include "io/net/budget.h"

enum { POOL_BYTES = 100, CLIENTS = 3 };

/* Takes `wanted` more bytes when its wait is over. */
typedef struct {
    sl_account account;
    int64_t wanted;
} client;

typedef struct {
    uv_loop_t loop;
    sl_budget budget;
    client clients[CLIENTS];
} fixture;

static void take(sl_account *account) {
    client *c = SL_CONTAINER_OF(account, client, account);
    if (sl_account_ask(account)) sl_account_set(account, account->bytes + c->wanted);
}

static void begin(fixture *f, sl_budget_pool *pool, int64_t wanted) {
    assert_int_equal(uv_loop_init(&f->loop), 0);
    sl_budget_init(&f->budget, &f->loop, INT64_C(2) * POOL_BYTES);
    for (int i = 0; i < CLIENTS; i++) f->clients[i] = (client){{pool, take}, wanted};
}

static void expect_holdings(fixture *f, int64_t first, int64_t second, int64_t third) {
    uv_run(&f->loop, UV_RUN_DEFAULT);
    assert_int_equal(f->clients[0].account.bytes, first);
    assert_int_equal(f->clients[1].account.bytes, second);
    assert_int_equal(f->clients[2].account.bytes, third);
}

static void end(fixture *f) {
    for (int i = 0; i < CLIENTS; i++) sl_account_close(&f->clients[i].account);
    assert_int_equal(f->budget.intake.used + f->budget.answers.used, 0);
    sl_budget_close(&f->budget);
    uv_run(&f->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&f->loop), 0);
}

static void room_goes_to_the_longest_waiter(void **state) {
    (void)state;
    fixture f;
    begin(&f, &f.budget.answers, POOL_BYTES);
    for (int i = 0; i < CLIENTS; i++) take(&f.clients[i].account);
    expect_holdings(&f, 100, 0, 0);
    sl_account_set(&f.clients[0].account, 0);
    take(&f.clients[0].account);
    expect_holdings(&f, 0, 100, 0);
    sl_account_close(&f.clients[2].account);
    sl_account_set(&f.clients[1].account, 0);
    expect_holdings(&f, 100, 0, 0);
    end(&f);
}

static void half_read_messages_overdraw_one_at_a_time(void **state) {
    (void)state;
    fixture f;
    begin(&f, &f.budget.intake, 10);
    for (int i = 0; i < CLIENTS; i++) sl_account_set(&f.clients[i].account, 60);
    for (int i = 0; i < 2 * CLIENTS; i++) take(&f.clients[i % CLIENTS].account);
    expect_holdings(&f, 80, 60, 60);
    sl_account_set(&f.clients[0].account, 0);
    sl_account_repay(&f.clients[0].account);
    expect_holdings(&f, 0, 70, 60);
    sl_account_close(&f.clients[1].account);
    expect_holdings(&f, 0, 0, 70);
    end(&f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(room_goes_to_the_longest_waiter),
        cmocka_unit_test(half_read_messages_overdraw_one_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
