/* An ONNX file, through import and planning. Its external weights can only be `weights.npy` and the
 * other fixtures, since the importer keeps to the model's folder. */
#include "tests/fuzz/fuzz.h"

static const char path[] = "./model.onnx";

void sl_fuzz_prepare(void) { sl_fuzz_copy_fixtures(); }

void sl_fuzz_one(sl_string input) {
    SL_FUZZ_WRITE(path, input);
    sl_plan_release(sl_fuzz_plan(path));
}
