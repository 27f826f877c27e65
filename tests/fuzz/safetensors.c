/* A safetensors file, and every tensor that it lists. A header's length of 0 stands for that of the
 * text before the next zero byte, so that the header can grow and shrink. */
#include "formats/safetensors.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

static const char path[] = "weights.safetensors";

static void write_file(sl_string input) {
    uint64_t length = 0;
    if (input.size < sizeof length || memcmp(input.data, &length, sizeof length) != 0) {
        SL_FUZZ_WRITE(path, input);
        return;
    }
    sl_string data = {input.data + sizeof length, input.size - sizeof length};
    sl_string header = sl_fuzz_until(&data, 0);
    length = header.size;
    SL_FUZZ_WRITE(path, {(const char *)&length, sizeof length}, header, data);
}

static void read_tensor(const sl_safetensors *file, const char *key) {
    sl_tensor tensor;
    sl_status st = {0};
    sl_code code = sl_safetensors_read(file, key, &tensor, &st);
    SL_REQUIRE((code == SL_NOT_FOUND) == !sl_safetensors_has(file, key));
    if (!sl_fuzz_ok(code, &st)) return;
    sl_fuzz_check_tensor(&tensor);
    sl_tensor_release(&tensor);
}

void sl_fuzz_prepare(void) {}

void sl_fuzz_one(sl_string input) {
    write_file(input);
    sl_safetensors file;
    sl_status st = {0};
    if (!sl_fuzz_ok(sl_safetensors_open(&file, path, &st), &st)) return;
    for (void *at = json_object_iter(file.header); at; at = json_object_iter_next(file.header, at))
        read_tensor(&file, json_object_iter_key(at));
    read_tensor(&file, "weight");
    sl_safetensors_close(&file);
}
