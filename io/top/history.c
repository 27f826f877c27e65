#include "io/top/history.h"

#include "engine/status.h"

enum { KEPT_SAMPLES = 300 };

/* A sample that no term has a number for stays null. */
static void add_column(json_t *sum, const json_t *term) {
    for (size_t i = 0; i < json_array_size(sum); i++) {
        const json_t *value = json_array_get(term, i);
        double total = json_number_value(json_array_get(sum, i)) + json_number_value(value);
        if (json_is_number(value)) json_array_set_new(sum, i, json_real(total));
    }
}

static json_t *new_column(json_t *pipeline, const char *key, size_t samples) {
    json_t *column = json_array();
    while (samples--) json_array_append_new(column, json_null());
    return json_object_set_new(pipeline, key, column) == 0 ? column : NULL;
}

static void add_sums(json_t *pipeline, size_t samples) {
    static const char *const latencies[][3] = {{"p50_us", "p50_waiting_us", "p50_computing_us"},
                                               {"p99_us", "p99_waiting_us", "p99_computing_us"}};
    for (size_t i = 0; i < SL_COUNT_OF(latencies); i++) {
        json_t *sum = new_column(pipeline, latencies[i][0], samples);
        add_column(sum, json_object_get(pipeline, latencies[i][1]));
        add_column(sum, json_object_get(pipeline, latencies[i][2]));
    }
    json_t *errors = new_column(pipeline, "all_errors_per_s", samples), *column;
    const char *code;
    json_object_foreach(json_object_get(pipeline, "errors_per_s"), code, column)
        add_column(errors, column);
}

static void prepend(json_t *fresh, const json_t *kept) {
    const char *key;
    json_t *inner;
    json_object_foreach(fresh, key, inner) prepend(inner, json_object_get(kept, key));
    if (json_is_object(json_array_get(fresh, 0))) {
        for (size_t i = 0; i < json_array_size(fresh); i++)
            prepend(json_array_get(fresh, i), json_array_get(kept, i));
        return;
    }
    for (size_t i = json_array_size(kept); i > 0 && json_array_size(fresh) < KEPT_SAMPLES; i--)
        json_array_insert(fresh, 0, json_array_get(kept, i - 1));
}

void sl_history_continue(json_t *fresh, const json_t *kept) {
    const char *name;
    json_t *pipeline;
    json_object_foreach(json_object_get(fresh, "pipelines"), name, pipeline)
        add_sums(pipeline, json_array_size(json_object_get(pipeline, "requests_per_s")));
    prepend(fresh, kept);
}
