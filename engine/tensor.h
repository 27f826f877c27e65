/* Tensors: a type, a shape, and a view of memory. While planning, the same struct describes a
 * value: its shape may hold symbolic dimensions and its data is NULL unless already known. */
#pragma once

#include "engine/buffer.h"
#include "engine/dim.h"
#include "engine/dtype.h"

enum { SL_MAX_RANK = 8, SL_UNKNOWN_RANK = -1 };

typedef enum {
    SL_DENSE,   /* row-major without gaps */
    SL_STRIDED, /* any strides, negative and zero included */
    /* Rows of different lengths, end to end. shape[0] counts the rows and shape[1] is the longest.
     * Row r is items offsets[r] - offsets[0] up to offsets[r + 1] - offsets[0], each of shape[2..].
     */
    SL_RAGGED,
} sl_layout;

/* A zeroed tensor is absent. */
typedef struct {
    sl_dtype dtype;
    sl_layout layout;
    int rank;
    sl_dim shape[SL_MAX_RANK];
    int64_t strides[SL_MAX_RANK]; /* in elements; valid whenever there is data, unless ragged */
    void *data;
    sl_buffer *buffer;      /* keeps data, offsets and strings' bytes alive; NULL if borrowed */
    const int64_t *offsets; /* ragged only: shape[0] + 1 of them */
    int64_t fill;           /* ragged only: what short rows are padded with */
} sl_tensor;

/* A dense tensor without data. */
sl_tensor sl_tensor_shaped(sl_dtype dtype, int rank, const sl_dim shape[]);
/* Points the tensor at dense data that it does not own, and sets its strides. */
void sl_tensor_attach(sl_tensor *tensor, void *data);

/* Gives a tensor with a type and shape its own dense, uninitialised data. Fails with SL_TOO_LARGE
 * if the size overflows. */
sl_code sl_tensor_allocate(sl_tensor *tensor, sl_status *st);
/* The same for strings, with `text_bytes` for their contents at *out_text. */
sl_code sl_tensor_allocate_texts(sl_tensor *tensor, size_t text_bytes, char **out_text,
                                 sl_status *st);
/* The same for a ragged tensor of `items` items in all. The caller fills *out_offsets. */
sl_code sl_tensor_allocate_ragged(sl_tensor *tensor, int64_t items, int64_t **out_offsets,
                                  sl_status *st);

/* Another reference to the same data. */
sl_tensor sl_tensor_share(const sl_tensor *tensor);
/* A copy that owns all its data, strings' bytes included. Strided becomes dense. */
sl_code sl_tensor_clone(const sl_tensor *tensor, sl_tensor *out_copy, sl_status *st);
/* Drops the reference and leaves the tensor absent. */
void sl_tensor_release(sl_tensor *tensor);

/* Elements stored, which for a ragged tensor leaves out the padding. Saturates. */
int64_t sl_tensor_count(const sl_tensor *tensor);
/* The size of those elements, without strings' bytes. Saturates. */
int64_t sl_tensor_bytes(const sl_tensor *tensor);
/* sl_tensor_bytes plus strings' bytes. */
int64_t sl_tensor_footprint(const sl_tensor *tensor);
/* Whether the strides are those of a dense tensor, whatever the layout tag says. */
bool sl_tensor_contiguous(const sl_tensor *tensor);
bool sl_tensor_same_shape(const sl_tensor *a, const sl_tensor *b);

/* Copies elements between tensors of one type and shape, with any strides. Strings stay borrowed.
 */
void sl_tensor_copy(const sl_tensor *to, const sl_tensor *from);
/* Moves the borrowed strings of a dense tensor into `room`, which is large enough. */
void sl_tensor_adopt_texts(const sl_tensor *tensor, char *room);
/* Writes a ragged tensor to dense memory of its full shape. */
void sl_tensor_pad(void *to, const sl_tensor *from);

/* Element `index` of a dense tensor of numbers, as sl_load_integer and sl_load_real read it. */
static inline int64_t sl_tensor_integer(const sl_tensor *tensor, int64_t index) {
    return sl_load_integer(tensor->dtype, tensor->data, index);
}
static inline double sl_tensor_real(const sl_tensor *tensor, int64_t index) {
    return sl_load_real(tensor->dtype, tensor->data, index);
}

/* "[rows, 384]". symbols is NULL at run time. */
sl_text sl_shape_text(const sl_symbols *symbols, const sl_tensor *tensor);
