/* A stage on a device, with the models that are compiled for it: one for each set of shapes where
 * those are static, and else one for each set of optional inputs. */
#pragma once

#include <sched.h>

#include "devices/openvino/device.h"
#include "devices/openvino/writer.h"

/* An infer request. */
typedef struct sl_ov_request {
    ov_request *handle;
    ov_callback callback;
    struct sl_ov_request *next; /* that is idle */
} sl_ov_request;

typedef struct sl_ov_model {
    ov_compiled *compiled;
    sl_tags inputs;
    sl_ov_measurements measurements;
    int64_t *key;
    int64_t constant_bytes;
    /* Under the stage's lock. */
    int users;
    sl_ov_request *idle;
    struct sl_ov_model *next; /* that was used before it */
} sl_ov_model;

typedef struct {
    sl_ov_device *device;
    const sl_graph *graph;
    const sl_stage *stage;
    sl_ov_values results; /* that the device hands back: outputs, and what checks read */
    sl_ov_chore *chores;
    cpu_set_t cores;
    size_t key_length;
    pthread_mutex_t lock;
    sl_ov_model *models;
    sl_program *program; /* the compiler thread's, for batches with empty values */
} sl_ov_stage;

/* As sl_device has them. */
sl_code sl_ov_stage_build(const sl_device *device, sl_graph *graph, const sl_stage *stage,
                          void **out_built, sl_status *st);
void sl_ov_stage_destroy(void *built);
int64_t sl_ov_stage_arena_bytes(const void *built, sl_symbol_lookup *lookup, void *context);

/* models.c. A key has key_length numbers, which tell the model that a pass needs. */
void sl_ov_model_key(const sl_ov_stage *stage, const sl_ov_pass *pass, int64_t out_key[]);
/* The model stays until it is released. NULL if it has not been compiled. */
sl_ov_model *sl_ov_model_find(sl_ov_stage *stage, const int64_t key[]);
/* The same, compiling it if need be; on the compiler's thread only. */
sl_code sl_ov_model_compile(sl_ov_stage *stage, const sl_ov_pass *pass, const int64_t key[],
                            sl_ov_model **out_model, sl_status *st);
/* An idle request or a new one, whose callback the caller sets, and which it destroys if this
 * fails. */
sl_code sl_ov_request_take(sl_ov_stage *stage, sl_ov_model *model, sl_ov_request **out_request,
                           sl_status *st);
/* The request, if there is one, is kept for another batch. */
void sl_ov_model_release(sl_ov_stage *stage, sl_ov_model *model, sl_ov_request *request);
/* Both accept NULL. The second ends the models that follow too. */
void sl_ov_request_destroy(sl_ov_request *request);
void sl_ov_models_destroy(sl_ov_model *model);
