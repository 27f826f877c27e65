/* How the process keeps the memory that it frees. */
#pragma once

/* Loading leaves holes where weights were before they were packed, and this gives them back. From
 * then on, freed memory is kept for the next request, for which mapping it anew would cost more
 * than the work on it. */
void sl_heap_settle(void);
/* Until it settles again, large blocks are mapped one by one and freed ones are given back. So
 * reloads do not strew weights over the heap, which would keep its holes. */
void sl_heap_unsettle(void);
