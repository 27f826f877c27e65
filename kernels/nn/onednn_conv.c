/* oneDNN's convolutions. The layouts are named, not left to it: one copy of the weights serves
 * however the filters are cut into parts, and neighbouring layers must agree. */
#include "kernels/nn/onednn_parts.h"

int sl_dnnl_block(void) {
    const unsigned wide = dnnl_cpu_isa_avx512_core;
    return (dnnl_get_effective_cpu_isa() & wide) == wide ? 16 : 8;
}

static dnnl_format_tag_t weights_tag(const sl_dnnl_conv *c) {
    const bool wide = c->block == 16;
    if (c->groups == 1 && c->channels < c->block) return wide ? dnnl_Ohwi16o : dnnl_Ohwi8o;
    if (c->groups == 1) return wide ? dnnl_OIhw16i16o : dnnl_OIhw8i8o;
    if (c->channels == 1) return wide ? dnnl_Goihw16g : dnnl_Goihw8g;
    return wide ? dnnl_gOIhw16i16o : dnnl_gOIhw8i8o;
}

static dnnl_status_t describe(dnnl_primitive_desc_t *out, const sl_dnnl_conv *c) {
    const sl_sliding_axis down = c->axes[0], across = c->axes[1];
    const sl_dnnl_window window = {{down.stride, across.stride},
                                   {down.dilation - 1, across.dilation - 1},
                                   {down.before, across.before},
                                   {down.after, across.after}};
    const dnnl_dims_t x_shape = {1, c->groups * c->channels, down.in, across.in};
    const dnnl_dims_t y_shape = {1, c->groups * c->filters, down.out, across.out};
    const dnnl_dim_t filters[DNNL_MAX_NDIMS + 1] = {c->groups, c->filters, c->channels, down.taps,
                                                    across.taps};
    const dnnl_format_tag_t blocked = c->block == 16 ? dnnl_nChw16c : dnnl_nChw8c;
    const int lone = c->groups == 1; /* and then the weights have no axis for groups */
    layout x = {0}, weights = {0}, bias = {0}, y = {0};
    dnnl_status_t status =
        layout_init_tag(&x, 4, x_shape, dnnl_f32, x_shape[1] < c->block ? dnnl_nchw : blocked);
    if (!status)
        status = layout_init_tag(&weights, 5 - lone, filters + lone, dnnl_f32, weights_tag(c));
    if (!status) status = layout_init_tag(&bias, 1, (dnnl_dims_t){y_shape[1]}, dnnl_f32, dnnl_x);
    if (!status) status = layout_init_tag(&y, 4, y_shape, dnnl_f32, blocked);
    if (!status)
        status =
            sl_dnnl_describe_conv(out, view(&x), view(&weights), view(&bias), view(&y), &window);
    layout_deinit(&x);
    layout_deinit(&weights);
    layout_deinit(&bias);
    layout_deinit(&y);
    return status;
}

bool sl_dnnl_conv_is_fast(const sl_dnnl_conv *conv) {
    int before = sl_dnnl_set_team(1);
    dnnl_primitive_desc_t description = NULL;
    const bool fast = !describe(&description, conv) && !sl_dnnl_is_slow(description);
    if (description) dnnl_primitive_desc_destroy(description);
    sl_dnnl_set_team(before);
    return fast;
}

sl_code sl_dnnl_conv_create(const sl_dnnl_conv *conv, sl_dnnl_primitive **out_conv, sl_status *st) {
    int before = sl_dnnl_set_team(1);
    dnnl_primitive_desc_t description;
    dnnl_status_t status = describe(&description, conv);
    if (!status) status = sl_dnnl_compile(description, 1, out_conv);
    sl_dnnl_set_team(before);
    return sl_dnnl_report(status, "prepare a convolution", st);
}
