/* oneDNN's matrix products. */
#include "kernels/nn/onednn_parts.h"

enum { USUAL_ROWS = 128 };

static dnnl_status_t layout_init(layout *out, int64_t rows, int64_t columns,
                                 dnnl_format_tag_t tag) {
    return layout_init_tag(out, 2, (dnnl_dims_t){rows, columns}, dnnl_f32, tag);
}

/* NULL for `weights` leaves their layout to oneDNN. */
static dnnl_status_t describe_matmul(dnnl_primitive_desc_t *out, int64_t m, int64_t k, int64_t n,
                                     layout_view weights) {
    layout a = {0}, any = {0}, c = {0};
    dnnl_status_t status = layout_init(&a, m, k, dnnl_ab);
    if (!status) status = layout_init(&any, k, n, dnnl_format_tag_any);
    if (!status) status = layout_init(&c, m, n, dnnl_ab);
    if (!status)
        status = sl_dnnl_describe_product(out, view(&a), weights ? weights : view(&any), view(&c));
    layout_deinit(&a);
    layout_deinit(&any);
    layout_deinit(&c);
    return status;
}

/* The layout that oneDNN prefers may depend on the rows and the team. Weights have the one of this
 * product, and every other product is told to use it. */
static dnnl_status_t describe_usual(dnnl_primitive_desc_t *out, int64_t k, int64_t n) {
    int before = sl_dnnl_set_team(1);
    dnnl_status_t status = describe_matmul(out, USUAL_ROWS, k, n, NULL);
    sl_dnnl_set_team(before);
    return status;
}

sl_code sl_dnnl_pack(sl_matrix from, int64_t k, int64_t n, sl_buffer **out_buffer, sl_status *st) {
    int before = sl_dnnl_set_team(1);
    dnnl_primitive_desc_t usual = NULL;
    layout plain = {0};
    dnnl_status_t status = describe_usual(&usual, k, n);
    if (!status) status = layout_init(&plain, k, n, from.column_stride == 1 ? dnnl_ab : dnnl_ba);
    if (!status)
        status = sl_dnnl_reorder(view(&plain), from.data, layout_of(usual, DNNL_ARG_WEIGHTS),
                                 out_buffer);
    layout_deinit(&plain);
    if (usual) dnnl_primitive_desc_destroy(usual);
    sl_dnnl_set_team(before);
    return sl_dnnl_report(status, "pack weights", st);
}

sl_code sl_dnnl_matmul_create(int64_t m, int64_t k, int64_t n, int threads,
                              sl_dnnl_primitive **out_matmul, sl_status *st) {
    int before = sl_dnnl_set_team(threads);
    dnnl_primitive_desc_t usual = NULL, description = NULL;
    dnnl_status_t status = describe_usual(&usual, k, n);
    if (!status)
        status = describe_matmul(&description, m, k, n, layout_of(usual, DNNL_ARG_WEIGHTS));
    if (!status) status = sl_dnnl_compile(description, threads, out_matmul);
    if (usual) dnnl_primitive_desc_destroy(usual);
    sl_dnnl_set_team(before);
    return sl_dnnl_report(status, "prepare a matrix product", st);
}

static dnnl_status_t layout_init_matrix(layout *out, sl_matrix matrix, int64_t rows,
                                        int64_t columns) {
    return layout_init_strides(out, 2, (dnnl_dims_t){rows, columns}, dnnl_f32,
                               (dnnl_dims_t){matrix.row_stride, matrix.column_stride});
}

static dnnl_status_t describe_strided(dnnl_primitive_desc_t *out, const sl_gemm_product *p) {
    layout a = {0}, b = {0}, c = {0};
    dnnl_status_t status = layout_init_matrix(&a, p->a, p->m, p->k);
    if (!status) status = layout_init_matrix(&b, p->b, p->k, p->n);
    if (!status) status = layout_init_matrix(&c, (sl_matrix){p->c, p->c_stride, 1}, p->m, p->n);
    if (!status) status = sl_dnnl_describe_product(out, view(&a), view(&b), view(&c));
    layout_deinit(&a);
    layout_deinit(&b);
    layout_deinit(&c);
    return status;
}

sl_code sl_dnnl_strided_create(const sl_gemm_product *product, sl_dnnl_primitive **out_matmul,
                               sl_status *st) {
    int before = sl_dnnl_set_team(1);
    dnnl_primitive_desc_t description;
    dnnl_status_t status = describe_strided(&description, product);
    *out_matmul = NULL;
    if (!status && sl_dnnl_is_slow(description))
        dnnl_primitive_desc_destroy(description);
    else if (!status)
        status = sl_dnnl_compile(description, 1, out_matmul);
    sl_dnnl_set_team(before);
    return status == dnnl_unimplemented ? SL_OK
                                        : sl_dnnl_report(status, "prepare a matrix product", st);
}

static bool row_major(sl_matrix matrix, int64_t columns) {
    return matrix.column_stride == 1 && matrix.row_stride >= columns;
}

bool sl_dnnl_reads(sl_matrix matrix, int64_t rows, int64_t columns) {
    return row_major(matrix, columns) || (matrix.row_stride == 1 && matrix.column_stride >= rows);
}

sl_code sl_dnnl_sgemm(const sl_gemm_product *p, sl_status *st) {
    bool plain_a = row_major(p->a, p->k), plain_b = row_major(p->b, p->n);
    SL_TRY(sl_dnnl_report(sl_dnnl_start(), "start", st));
    int before = sl_dnnl_set_team(1);
    dnnl_status_t status =
        dnnl_sgemm(plain_a ? 'N' : 'T', plain_b ? 'N' : 'T', p->m, p->n, p->k, 1, p->a.data,
                   plain_a ? p->a.row_stride : p->a.column_stride, p->b.data,
                   plain_b ? p->b.row_stride : p->b.column_stride, 0, p->c, p->c_stride);
    sl_dnnl_set_team(before);
    return sl_dnnl_report(status, "multiply matrices", st);
}
