/* A priority queue whose entries live inside their owners, so that it never allocates. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed while it is in no heap. */
typedef struct sl_heap_entry {
    uint64_t key;
    bool queued;
    struct sl_heap_entry *child, *next, *previous; /* a first child's previous is its parent */
} sl_heap_entry;

/* A zeroed one is empty. */
typedef struct {
    sl_heap_entry *least; /* or NULL */
    sl_heap_entry *newest;
} sl_heap;

void sl_heap_push(sl_heap *heap, sl_heap_entry *entry, uint64_t key);
/* Does nothing if the entry is not queued. */
void sl_heap_remove(sl_heap *heap, sl_heap_entry *entry);
