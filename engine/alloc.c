#include "engine/alloc.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sl_allocator current = {realloc, free};

void sl_allocator_set(const sl_allocator *allocator) {
    current = allocator ? *allocator : (sl_allocator){realloc, free};
}

void *sl_realloc(void *block, size_t bytes) {
    return bytes > PTRDIFF_MAX ? NULL : current.resize(block, bytes ? bytes : 1);
}

void *sl_alloc(size_t bytes) { return sl_realloc(NULL, bytes); }

void *sl_calloc(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) return NULL;
    void *block = sl_alloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

void sl_free(void *block) {
    if (block) current.release(block);
}

void sl_alloc_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

char *sl_strdup(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = sl_alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *sl_vformat(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : sl_alloc((size_t)length + 1);
    if (text) vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *sl_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = sl_vformat(format, arguments);
    va_end(arguments);
    return text;
}
