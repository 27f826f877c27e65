/* What the files that call oneDNN share. All that differs between versions 2 and 3 is here and in
 * onednn.c. */
#pragma once

#include <dnnl.h>

#include "kernels/nn/onednn.h"

/* Version 2 describes memory with a struct and version 3 with a handle. A `layout` is whichever it
 * is, and a `layout_view` is how functions take it. */
#if DNNL_VERSION_MAJOR >= 3

typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#define layout_init_tag dnnl_memory_desc_create_with_tag
#define layout_init_strides dnnl_memory_desc_create_with_strides

static inline layout_view view(const layout *described) { return *described; }
static inline void layout_deinit(layout *described) { dnnl_memory_desc_destroy(*described); }

#else

typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#define layout_init_tag dnnl_memory_desc_init_by_tag
#define layout_init_strides dnnl_memory_desc_init_by_strides

static inline layout_view view(const layout *described) { return described; }
static inline void layout_deinit(layout *described) { (void)described; }

#endif

static inline layout_view layout_of(const_dnnl_primitive_desc_t description, int argument) {
    return dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md, argument);
}

dnnl_status_t sl_dnnl_start(void);
/* oneDNN sizes its team by the calling thread's OpenMP setting. Returns the one to put back. */
int sl_dnnl_set_team(int threads);
sl_code sl_dnnl_report(dnnl_status_t status, const char *doing, sl_status *st);

typedef struct {
    dnnl_dims_t strides, gaps, before, after; /* a gap is a dilation less one */
} sl_dnnl_window;

dnnl_status_t sl_dnnl_describe_product(dnnl_primitive_desc_t *out, layout_view a, layout_view b,
                                       layout_view c);
dnnl_status_t sl_dnnl_describe_conv(dnnl_primitive_desc_t *out, layout_view x, layout_view weights,
                                    layout_view bias, layout_view y, const sl_dnnl_window *window);
/* Whether oneDNN has only its reference code for that. */
bool sl_dnnl_is_slow(const_dnnl_primitive_desc_t description);
/* Takes the description, even if it fails. The team is set meanwhile, as it was for that. */
dnnl_status_t sl_dnnl_compile(dnnl_primitive_desc_t description, int threads,
                              sl_dnnl_primitive **out_primitive);
dnnl_status_t sl_dnnl_reorder(layout_view from_layout, const float *from, layout_view to_layout,
                              sl_buffer **out_buffer);
