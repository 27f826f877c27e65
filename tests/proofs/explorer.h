/* Runs a few threads in every order that their shared atomics allow.
 *
 * The memory model is x86's total store order: an atomic store that is not sequentially consistent
 * waits in its thread's buffer for any time, until the thread's next fence at the latest. Plain
 * accesses take effect at once, together with the atomic one before them, so data races are left
 * to TSan. A weak compare-and-swap never fails spuriously. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From here on sl_alloc gives the only memory, apart from their stacks, that threads may change. */
void explore_init(void);
/* Returns the thread's number. */
int explore_spawn(const char *name, void *(*run)(void *context), void *context);
/* Visits every state that the threads can reach, and prints how many there are. It fails unless
 * from each of them all threads can still end, which rules out deadlock and endless spinning. */
void explore(void);
/* Prints the reason and the last steps, and exits with 1. */
_Noreturn void explore_fail(const char *why);

/* In a thread: a fence, after which others may run until `ready` holds. NULL is always ready. */
void explore_await(const char *where, bool (*ready)(const void *context), const void *context);
bool explore_has_ended(int thread);
/* In a thread: counts all as ended. */
void explore_exit(void);

typedef enum {
    EXPLORE_LOAD,
    EXPLORE_WEAK_STORE,
    EXPLORE_SWAP,
    EXPLORE_SWAP_IF,
    EXPLORE_ADD,
    EXPLORE_OR,
} explore_access;

/* Returns the earlier value, or whether an EXPLORE_SWAP_IF found *expected there. */
uint64_t explore_atomic(const char *where, explore_access access, void *place, size_t size,
                        uint64_t operand, void *expected);
