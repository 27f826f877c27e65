#include "kernels/nn/primitives.h"

#include <string.h>

#include "engine/alloc.h"
#include "engine/parallel.h"

void sl_gemm_cache_destroy(void *cache) {
    for (sl_primitives *c = cache, *next; c; c = next) {
        next = c->next;
        for (int i = 0; i < SL_MOST_PRIMITIVES; i++) sl_dnnl_destroy(c->entries[i].primitive);
        sl_buffer_release(c->scratch);
        sl_buffer_release(c->dense_a);
        sl_buffer_release(c->dense_b);
        sl_buffer_release(c->dense_c);
        sl_free(c);
    }
}

sl_code sl_primitives_provide(void **cache, int threads, sl_status *st) {
    if (!*cache) *cache = sl_calloc(1, sizeof(sl_primitives));
    sl_primitives *c = *cache;
    for (int thread = 1; c && thread < threads; thread++, c = c->next)
        if (!c->next) c->next = sl_calloc(1, sizeof *c);
    return c ? SL_OK : sl_no_memory(st);
}

sl_code sl_primitives_find(sl_primitives *kept, const sl_primitive_key *key,
                           sl_primitive_maker *make, const void *context,
                           sl_dnnl_primitive **out_primitive, sl_status *st) {
    struct sl_primitive_entry *chosen = kept->entries;
    bool found = false;
    for (int i = 0; !found && i < SL_MOST_PRIMITIVES; i++) {
        struct sl_primitive_entry *e = &kept->entries[i];
        found = memcmp(&e->key, key, sizeof *key) == 0;
        if (found || e->last_use < chosen->last_use) chosen = e;
    }
    if (!found) {
        sl_dnnl_primitive *made;
        SL_TRY(make(key, context, &made, st));
        sl_dnnl_destroy(chosen->primitive);
        *chosen = (struct sl_primitive_entry){.primitive = made, .key = *key};
    }
    chosen->last_use = ++kept->uses;
    *out_primitive = chosen->primitive;
    return SL_OK;
}

void *sl_primitives_reserve(sl_buffer **buffer, size_t bytes) {
    if (!*buffer || (*buffer)->bytes < bytes) {
        sl_buffer_release(*buffer);
        *buffer = sl_buffer_create(bytes);
    }
    return *buffer ? (*buffer)->data : NULL;
}

sl_code sl_primitives_run(sl_primitives *kept, sl_dnnl_primitive *primitive,
                          sl_dnnl_operands operands, sl_status *st) {
    void *scratch = sl_primitives_reserve(&kept->scratch, sl_dnnl_scratch_bytes(primitive));
    return scratch ? sl_dnnl_run(primitive, operands, scratch, st) : sl_no_memory(st);
}

typedef struct {
    sl_primitives *first;
    sl_primitive_task *task;
    const void *context;
    atomic_bool failed;
    sl_status *st; /* filled by the first thread that fails */
} shared_work;

static void run_items(void *context, int64_t first, int64_t end, int thread) {
    shared_work *work = context;
    sl_primitives *kept = work->first;
    while (thread-- > 0) kept = kept->next;
    for (int64_t item = first; item < end && !work->failed; item++) {
        sl_status st;
        if (work->task(work->context, item, kept, &st) && !atomic_exchange(&work->failed, true))
            *work->st = st;
    }
}

sl_code sl_primitives_share(void **cache, int threads, int64_t count, double item_ns,
                            sl_primitive_task *task, const void *context, sl_status *st) {
    SL_TRY(sl_primitives_provide(cache, threads, st));
    shared_work work = {*cache, task, context, .st = st};
    sl_parallel(threads, count, item_ns, run_items, &work);
    return work.failed ? st->code : SL_OK;
}
