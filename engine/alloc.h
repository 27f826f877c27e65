/* The one allocator. Every function may be called from any thread and gives NULL on failure. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

enum { SL_ALIGNMENT = 64 };

typedef struct {
    void *(*resize)(void *block, size_t bytes); /* as realloc; bytes is never 0 */
    void (*release)(void *block);               /* as free */
} sl_allocator;

/* Replaces the allocator, or restores the C library's for NULL. Call it while no other thread runs.
 */
void sl_allocator_set(const sl_allocator *allocator);

void *sl_alloc(size_t bytes);
void *sl_calloc(size_t count, size_t size);
void *sl_realloc(void *block, size_t bytes);
void sl_free(void *block);
/* Gives the system the free pages that the C library holds. That may take milliseconds. */
void sl_alloc_trim(void);
char *sl_strdup(const char *text);
char *sl_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
char *sl_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
