/* A depth-first search. Threads are coroutines, and a state is a 64-bit hash of their stacks and
 * heap. Going back undoes the blocks that a step changed. */
#include "tests/proofs/explorer.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "engine/alloc.h"
#include "engine/status.h"

enum { THREADS = 5, BUFFERED = 4, HEAP = 32 << 10, BLOCK = 64, FREED = 0xDB };
enum { STACK = 64 << 10, KEPT_STACK = 2 << 10 }; /* the rest is for calls that do not pause */
enum { MOST_STEPS = 1 << 16, WALKS = 300, WALK_STEPS = 1000, STEPS_SHOWN = 60 };

typedef struct {
    void *place;
    size_t size;
    uint64_t value;
} store;

typedef struct {
    void *resume[5]; /* for __builtin_longjmp, which unlike swapcontext makes no system call */
    const char *where;
    bool (*ready)(const void *context);
    const void *context;
    bool fenced, ended;
    int buffered;
    store buffer[BUFFERED];
} thread;

static _Alignas(BLOCK) struct {
    char stacks[THREADS][STACK];
    thread threads[THREADS];
    size_t used;
    bool done;
    _Alignas(BLOCK) char heap[HEAP];
} now, before; /* the step that is being taken */

static struct {
    const char *name;
    void *(*run)(void *context);
    void *context;
} spawned[THREADS];
static int thread_count, running = -1;
static void *explorer[5];
static char *stack_end;  /* of the thread that has just paused */
static size_t most_used; /* of the heap */
static uint64_t hash;

static struct change {
    size_t offset;
    char bytes[BLOCK];
} changes[16 * MOST_STEPS];
static size_t change_count;

/* A move is a thread's number, or THREADS more for the oldest store in its buffer. */
static struct {
    int move;
    const char *where;
} path[MOST_STEPS];
static size_t depth;

/* Threads pause only where another may interfere. Those places are learnt, first by random walks
 * that pause everywhere; a search that meets a new one starts again. */
static uint8_t readers[HEAP], writers[HEAP];
static bool searching, learnt;

static struct state { uint64_t hash, number; } * states;
static uint64_t state_room, state_count, step_count;

void explore_fail(const char *why) {
    for (size_t i = depth - SL_MIN(depth, STEPS_SHOWN); i < depth; i++)
        printf("%s: %s\n", spawned[path[i].move % THREADS].name, path[i].where);
    for (int t = 0; t < thread_count; t++)
        if (!now.threads[t].ended) printf("%s is in %s\n", spawned[t].name, now.threads[t].where);
    printf("FAULT: %s\n", why);
    exit(1);
}

/* Nothing is used twice, so that any access after sl_free shows. */
static void *allocate(void *block, size_t bytes) {
    size_t *size = (size_t *)(now.heap + now.used);
    now.used += sizeof *size + (bytes + 7) / 8 * 8;
    if (block || now.used > HEAP) abort();
    most_used = SL_MAX(most_used, now.used);
    *size = bytes;
    return size + 1;
}

static void release(void *block) { memset(block, FREED, ((size_t *)block)[-1]); }

void explore_init(void) { sl_allocator_set(&(sl_allocator){allocate, release}); }

static __attribute__((noipa)) void jump(void *to[]) {
    stack_end = __builtin_frame_address(0);
    __builtin_longjmp(to, 1);
}

static __attribute__((noipa)) void switch_over(void *from[], void *to[]) {
    if (!__builtin_setjmp(from)) jump(to);
}

static void pause_in(const char *where, bool fenced) {
    thread *self = &now.threads[running];
    self->where = where;
    self->fenced = fenced;
    switch_over(self->resume, explorer);
}

void explore_await(const char *where, bool (*ready)(const void *context), const void *context) {
    thread *self = &now.threads[running];
    self->ready = ready;
    self->context = context;
    pause_in(where, true);
    self->ready = NULL;
    self->context = NULL;
}

void explore_exit(void) { now.done = true; }

bool explore_has_ended(int number) { return now.threads[number].ended; }

static void begin_thread(void) {
    pause_in("its start", false);
    spawned[running].run(spawned[running].context);
    pause_in("its end", true);
    now.threads[running] = (thread){.ended = true};
    stack_end = now.stacks[running] + STACK;
    __builtin_longjmp(explorer, 1);
}

int explore_spawn(const char *name, void *(*run)(void *context), void *context) {
    static ucontext_t start;
    if (thread_count == THREADS || getcontext(&start) != 0) abort();
    running = thread_count++;
    spawned[running].name = name;
    spawned[running].run = run;
    spawned[running].context = context;
    start.uc_stack = (stack_t){.ss_sp = now.stacks[running], .ss_size = STACK};
    makecontext(&start, begin_thread, 0);
    if (!__builtin_setjmp(explorer)) setcontext(&start);
    running = -1;
    return thread_count - 1;
}

static bool is_contended(const char *place, bool writes) {
    size_t at = (size_t)(place - now.heap);
    if (at >= HEAP) explore_fail("an atomic lies outside the heap");
    unsigned self = 1u << running;
    uint8_t *users = writes ? &writers[at] : &readers[at];
    learnt |= !(*users & self);
    *users |= self;
    return !searching || ((writers[at] | (writes ? readers[at] : 0)) & ~self);
}

static uint64_t read_value(const void *place, size_t size) {
    uint64_t value = 0;
    memcpy(&value, place, size); /* little-endian */
    if (value == UINT64_MAX / 0xFF * FREED >> (64 - 8 * size)) explore_fail("use after free");
    for (int i = 0; running >= 0 && i < now.threads[running].buffered; i++) {
        const store *own = &now.threads[running].buffer[i];
        if (own->place == place) memcpy(&value, &own->value, size);
    }
    return value;
}

static uint64_t apply(explore_access access, void *place, size_t size, uint64_t operand,
                      void *expected) {
    uint64_t value = read_value(place, size);
    if (access == EXPLORE_LOAD) return value;
    if (access == EXPLORE_SWAP_IF && memcmp(expected, &value, size) != 0) {
        memcpy(expected, &value, size);
        return false;
    }
    if (access == EXPLORE_ADD) operand += value;
    if (access == EXPLORE_OR) operand |= value;
    memcpy(place, &operand, size);
    return access == EXPLORE_SWAP_IF ? true : value;
}

uint64_t explore_atomic(const char *where, explore_access access, void *place, size_t size,
                        uint64_t operand, void *expected) {
    if (running < 0) return apply(access, place, size, operand, expected);
    thread *self = &now.threads[running];
    bool contended = is_contended(place, access != EXPLORE_LOAD);
    if (access == EXPLORE_WEAK_STORE && contended) {
        if (self->buffered == BUFFERED) pause_in(where, true);
        self->buffer[self->buffered++] = (store){place, size, operand};
        return 0;
    }
    bool fence = access > EXPLORE_WEAK_STORE;
    if (contended || (fence && self->buffered)) pause_in(where, fence);
    return apply(access, place, size, operand, expected);
}

static uint64_t hash_block(const char *block, size_t offset) {
    uint64_t sum = offset, word;
    for (size_t i = 0; i < BLOCK; i += sizeof word) {
        memcpy(&word, block + i, sizeof word);
        sum = (sum ^ sum >> 31) * 0xBF58476D1CE4E5B9u + word;
        sum = (sum ^ sum >> 32) * 0x94D049BB133111EBu;
    }
    return sum ^ sum >> 29;
}

static void note_changes(const void *first, const void *end) {
    enum { STRIDE = 8 * BLOCK };
    for (const char *block = first; block < (const char *)end; block += BLOCK) {
        size_t offset = (size_t)(block - (char *)&now);
        char *earlier = (char *)&before + offset;
        if (offset % STRIDE == 0 && memcmp(block, earlier, STRIDE) == 0)
            block += STRIDE - BLOCK;
        else if (memcmp(block, earlier, BLOCK) != 0) {
            if (change_count == SL_COUNT_OF(changes)) abort();
            hash += hash_block(block, offset) - hash_block(earlier, offset);
            changes[change_count].offset = offset;
            memcpy(changes[change_count++].bytes, earlier, BLOCK);
            memcpy(earlier, block, BLOCK);
        }
    }
}

static void undo_changes(size_t kept) {
    while (change_count > kept) {
        const struct change *change = &changes[--change_count];
        memcpy((char *)&now + change->offset, change->bytes, BLOCK);
        memcpy((char *)&before + change->offset, change->bytes, BLOCK);
    }
}

static bool is_possible(int move) {
    const thread *t = &now.threads[move % THREADS];
    if (move >= THREADS) return t->buffered > 0;
    return move < thread_count && !t->ended && !(t->fenced && t->buffered) &&
           (!t->ready || t->ready(t->context));
}

static void run_thread(int number) {
    char *top = now.stacks[number] + STACK, *kept = top - KEPT_STACK;
    running = number;
    switch_over(explorer, now.threads[number].resume);
    running = -1;
    if (stack_end < kept) abort();
    memset(kept, 0, (size_t)(stack_end - kept)); /* what has returned must not tell states apart */
    note_changes(kept, top);
}

static void commit_store(thread *t) {
    const store *oldest = t->buffer;
    apply(EXPLORE_SWAP, oldest->place, oldest->size, oldest->value, NULL);
    memmove(t->buffer, t->buffer + 1, (size_t)--t->buffered * sizeof(store));
    t->buffer[t->buffered] = (store){0};
}

static void take(int move) {
    thread *t = &now.threads[move % THREADS];
    if (depth == MOST_STEPS) abort();
    path[depth].move = move;
    path[depth++].where = move < THREADS ? t->where : "a buffered store";
    if (move < THREADS)
        run_thread(move);
    else
        commit_store(t);
    note_changes(now.threads, now.heap + most_used);
    step_count++;
}

static struct state *find_state(uint64_t wanted) {
    uint64_t i = wanted % state_room;
    while (states[i].number && states[i].hash != wanted) i = (i + 1) % state_room;
    return &states[i];
}

static void grow_states(void) {
    struct state *old = states;
    uint64_t old_room = state_room;
    state_room = SL_MAX(2 * state_room, 1 << 16);
    if (!(states = calloc(state_room, sizeof *states))) abort();
    for (uint64_t i = 0; i < old_room; i++)
        if (old[i].number) *find_state(old[i].hash) = old[i];
    free(old);
}

static bool all_have_ended(void) {
    bool all = true;
    for (int t = 0; t < thread_count; t++) all &= now.threads[t].ended;
    return all || now.done;
}

/* Returns the lowest number of a state that this one was seen to lead to; the end has 0. If that is
 * below its own for every state, then by induction each leads to the end. */
static uint64_t visit(void) {
    if (all_have_ended()) return 0;
    if (2 * state_count >= state_room) grow_states();
    struct state *known = find_state(hash);
    if (known->number) return known->number;
    const struct state self = *known = (struct state){hash, ++state_count};
    uint64_t lowest = self.number;
    size_t kept = change_count;
    for (int move = 0; move < 2 * THREADS && !learnt; move++) {
        if (!is_possible(move)) continue;
        take(move);
        uint64_t reached = visit();
        lowest = SL_MIN(lowest, reached);
        undo_changes(kept);
        hash = self.hash;
        depth--;
    }
    if (lowest == self.number && !learnt) explore_fail("it is stuck for ever");
    return lowest;
}

static void walk(uint64_t *seed) {
    for (int tries = 0, move = 0; tries < 2 * THREADS * WALK_STEPS && !all_have_ended(); tries++) {
        *seed = *seed * 6364136223846793005u + 1442695040888963407u;
        if (*seed >> 61 == 0 || !is_possible(move))
            move = (int)(*seed >> 32 & 0xFFFF) % (2 * THREADS);
        if (is_possible(move)) take(move);
    }
    undo_changes(0);
    hash = depth = 0;
}

static void on_crash(int number) {
    (void)number;
    explore_fail("it crashed");
}

void explore(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash}, NULL);
    before = now;
    uint64_t seed = 1;
    for (int i = 0; i < WALKS; i++) walk(&seed);
    searching = true;
    do {
        free(states);
        states = NULL;
        state_room = state_count = step_count = 0;
        learnt = false;
        visit();
    } while (learnt);
    printf("%" PRIu64 " states, %" PRIu64 " steps\n", state_count, step_count);
}
