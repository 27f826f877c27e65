#include "engine/ring.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "engine/alloc.h"
#include "tests/support.h"

static void holds_exactly_its_capacity_in_order(void **state) {
    (void)state;
    char things[16];
    void *in[16], *out[16];
    for (int i = 0; i < 16; i++) in[i] = &things[i];
    for (size_t capacity = 1; capacity <= 7; capacity++) {
        sl_ring *ring = sl_ring_create(capacity);
        for (int lap = 0; lap < 5; lap++) {
            assert_int_equal(sl_ring_pop(ring, out, 16), 0);
            assert_int_equal(sl_ring_push(ring, in, 16), capacity);
            assert_int_equal(sl_ring_push(ring, in, 1), 0);
            assert_int_equal(sl_ring_pop(ring, out, 1), 1);
            assert_int_equal(sl_ring_push(ring, in + capacity, 9), 1);
            assert_int_equal(sl_ring_pop(ring, out + 1, 15), capacity);
            assert_memory_equal(out, in, (capacity + 1) * sizeof(void *));
        }
        sl_ring_destroy(ring);
    }
}

enum { THREADS = 3, EACH = 40000, BURST = 7 };

/* Plain fields, so that TSan sees whether the ring orders the writes before the reads. */
typedef struct {
    int producer, number, received;
} message;

typedef struct {
    sl_ring *ring;
    message *messages;
    atomic_int next_producer, popped, out_of_order;
} trial;

static void *produce(void *context) {
    trial *t = context;
    int self = atomic_fetch_add(&t->next_producer, 1);
    uint64_t seed = (uint64_t)self;
    for (int sent = 0; sent < EACH;) {
        void *burst[BURST];
        int count = 1 + (int)(sl_test_random(&seed) % BURST);
        count = SL_MIN(count, EACH - sent);
        for (int i = 0; i < count; i++) {
            burst[i] = &t->messages[self * EACH + sent + i];
            *(message *)burst[i] = (message){self, sent + i, 0};
        }
        size_t pushed = sl_ring_push(t->ring, burst, (size_t)count);
        if (!pushed) sched_yield();
        sent += (int)pushed;
    }
    return NULL;
}

static void *consume(void *context) {
    trial *t = context;
    int next[THREADS] = {0};
    for (size_t want = 1; atomic_load_explicit(&t->popped, memory_order_relaxed) < THREADS * EACH;
         want = want % BURST + 1) {
        void *burst[BURST];
        size_t count = sl_ring_pop(t->ring, burst, want);
        for (size_t i = 0; i < count; i++) {
            message *m = burst[i];
            if (m->number < next[m->producer]) t->out_of_order++;
            next[m->producer] = m->number + 1;
            m->received++;
        }
        atomic_fetch_add_explicit(&t->popped, (int)count, memory_order_relaxed);
        if (!count) sched_yield();
    }
    return NULL;
}

static void stress_delivers_each_item_once_and_in_order(void **state) {
    (void)state;
    for (size_t capacity = 5; capacity <= 320; capacity *= 8) {
        trial t = {.ring = sl_ring_create(capacity),
                   .messages = sl_calloc((size_t)THREADS * EACH, sizeof(message))};
        pthread_t threads[2 * THREADS];
        for (int i = 0; i < 2 * THREADS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, i % 2 ? produce : consume, &t), 0);
        for (int i = 0; i < 2 * THREADS; i++) pthread_join(threads[i], NULL);
        assert_int_equal(t.out_of_order, 0);
        for (int i = 0; i < THREADS * EACH; i++) assert_int_equal(t.messages[i].received, 1);
        sl_free(t.messages);
        sl_ring_destroy(t.ring);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holds_exactly_its_capacity_in_order),
        cmocka_unit_test(stress_delivers_each_item_once_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
