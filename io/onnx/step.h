/* Turning one ONNX node into ours.
 *
 * Most operators need no code here: operands map to ports by position, and attributes map by name.
 * The rest have an adaptor. Failure is sticky: once step->st holds an error, every function here
 * does nothing and gives NULL or the default, so an adaptor reads like the formula it builds. */
#pragma once

#include "engine/formula.h"
#include "engine/map.h"
#include "formats/onnx/file.h"
#include "io/onnx/import.h"

/* What all the steps of one inlining share. */
typedef struct {
    sl_onnx_file *file;
    sl_graph *graph;
    const sl_onnx_site *site;
    sl_map names;   /* of the nodes so far */
    size_t renamed; /* how many of them needed a suffix */
    /* By attribute or initializer, so that a function's are read once for all its calls. By
     * their ids, also the results that halves.c narrowed. */
    sl_map constants;
    sl_region region;
} sl_onnx_builder;

typedef struct {
    const char *name; /* in a function, the value may come from a caller's of another name */
    const Onnx__AttributeProto *value;
    bool used;
} sl_onnx_attribute;

typedef struct {
    sl_onnx_builder *builder;
    const char *type, *name;
    int64_t opset;
    sl_value **in;  /* NULL where one is left out */
    sl_value **out; /* at least one; left NULL where we do not give it */
    int in_count, out_count;
    sl_onnx_attribute *attributes;
    int attribute_count;
    sl_status st;
} sl_onnx_step;

/* Whether a node that calls no function can be translated, or is an If. */
bool sl_onnx_supported(const Onnx__NodeProto *node);
/* Builds the step's nodes and fills step->out. An attribute that nothing used is an error. */
sl_code sl_onnx_translate(sl_onnx_step *step);

/* Gives the step float32 in place of 16-bit floats. Returns the type to which its float32 results
 * are to be narrowed afterwards, or SL_NONE. */
sl_dtype sl_onnx_widen(sl_onnx_step *step);
void sl_onnx_narrow(sl_onnx_step *step, sl_dtype dtype);

/* The rest is for adaptors. */

#define sl_onnx_refuse(step, why, ...)                                                             \
    ((step)->st.code == SL_OK ? sl_status_set(&(step)->st, why, __VA_ARGS__) : (void)0)

/* Requires the first `least` operands, and allows no more than `most`. */
bool sl_onnx_expect(sl_onnx_step *step, int least, int most);
static inline sl_value *sl_onnx_operand(const sl_onnx_step *step, int index) {
    return index < step->in_count ? step->in[index] : NULL;
}

/* These mark an attribute as used, and fail the step if it is of another type. */
const Onnx__AttributeProto *sl_onnx_take(sl_onnx_step *step, const char *name); /* of any type */
int64_t sl_onnx_take_integer(sl_onnx_step *step, const char *name, int64_t preset);
double sl_onnx_take_real(sl_onnx_step *step, const char *name, double preset);

/* A constant with the value of an attribute: a number, a string, a list of either, or a tensor. */
sl_value *sl_onnx_constant(sl_onnx_step *step, const Onnx__AttributeProto *attribute);
sl_value *sl_onnx_scalar(sl_onnx_step *step, sl_dtype dtype, double value);
sl_value *sl_onnx_integers(sl_onnx_step *step, const int64_t values[], int count);

/* Adds a node named STEP/part, or after the step itself for NULL, and returns its first output. */
sl_value *sl_onnx_emit(sl_onnx_step *step, const char *part, const sl_op *op,
                       sl_value *const inputs[], int count, const sl_setting settings[]);
/* Translates the step as `op`, with its operands and unused attributes on top of `settings`. */
void sl_onnx_emit_as(sl_onnx_step *step, const sl_op *op, const sl_setting settings[]);

/* Fails the step if it has an attribute that nothing took. */
void sl_onnx_check_attributes_used(sl_onnx_step *step);

/* Tables of these end with a zeroed entry. */
typedef struct {
    const char *type;
    void (*adapt)(sl_onnx_step *step); /* NULL where only attributes are in the way */
    const char *ignored[2];            /* attributes that change nothing for the types we have */
} sl_onnx_adaptor;

extern const sl_onnx_adaptor sl_onnx_layers[], sl_onnx_quantised[], sl_onnx_spatial[];

/* Before any adaptor: turns a step of an opset below 7 into its later form. */
void sl_onnx_modernise(sl_onnx_step *step);
