#include "kernels/spatial/depthwise.h"

static void add_taps(const sl_depthwise_run *r) {
    for (int64_t down = 0; down < r->down.taps; down++) {
        for (int64_t across = 0; across < r->across.taps; across++) {
            const float *x = r->x + down * r->down.x_step + across * r->across.x_step;
            const float *weights =
                r->weights + down * r->down.weights_step + across * r->across.weights_step;
            for (int64_t i = 0; i < r->count; i++)
                for (int64_t c = 0; c < r->channels; c++)
                    r->y[i * r->channels + c] += x[i * r->x_step + c] * weights[c];
        }
    }
}

const sl_depthwise_kernels sl_depthwise_c = {add_taps};
SL_DEFINE_VARIANTS(sl_depthwise_kernels, sl_depthwise);
