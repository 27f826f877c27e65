/* A pairing heap. */
#include "scheduler/heap.h"

#include <stddef.h>

/* Of two roots; the first wins a tie. */
static sl_heap_entry *meld(sl_heap_entry *a, sl_heap_entry *b) {
    if (!a || !b) return a ? a : b;
    sl_heap_entry *parent = b->key < a->key ? b : a, *child = parent == a ? b : a;
    child->next = parent->child;
    child->previous = parent;
    if (parent->child) parent->child->previous = child;
    parent->child = child;
    return parent;
}

static sl_heap_entry *meld_children(sl_heap_entry *child) {
    sl_heap_entry *pairs = NULL, *root = NULL;
    while (child) {
        sl_heap_entry *mate = child->next, *rest = mate ? mate->next : NULL;
        sl_heap_entry *pair = meld(mate, child);
        pair->next = pairs;
        pairs = pair;
        child = rest;
    }
    for (sl_heap_entry *rest; pairs; pairs = rest) {
        rest = pairs->next;
        root = meld(root, pairs);
    }
    return root;
}

void sl_heap_push(sl_heap *heap, sl_heap_entry *entry, uint64_t key) {
    *entry = (sl_heap_entry){.key = key, .queued = true};
    /* Keys mostly rise. They then form a chain, whose head comes off without any melding. */
    if (heap->newest && heap->newest->key <= key)
        meld(heap->newest, entry);
    else
        heap->least = meld(heap->least, entry);
    heap->newest = entry;
}

void sl_heap_remove(sl_heap *heap, sl_heap_entry *entry) {
    if (!entry->queued) return;
    if (entry == heap->newest) heap->newest = NULL;
    if (entry == heap->least) {
        heap->least = NULL;
    } else {
        *(entry->previous->child == entry ? &entry->previous->child : &entry->previous->next) =
            entry->next;
        if (entry->next) entry->next->previous = entry->previous;
    }
    heap->least = meld(heap->least, meld_children(entry->child));
    *entry = (sl_heap_entry){0};
}
