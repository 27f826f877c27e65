/* What the fuzz targets share. Each is linked with libFuzzer, or with replay.c. */
#pragma once

#include "engine/plan.h"

/* A target defines both. The first is called once, before any input. */
void sl_fuzz_prepare(void);
void sl_fuzz_one(sl_string input);

/* libFuzzer's names for those. They make a scratch folder, which is the working folder during both
 * and is removed at exit. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What must hold whatever the input. It aborts, which is how libFuzzer learns of a finding. */
#define SL_REQUIRE(condition) ((condition) ? (void)0 : sl_fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void sl_fuzz_fail(const char *file, int line, const char *what);

/* Whether the call succeeded. A failure must have left its code and a message in *st. */
bool sl_fuzz_ok(sl_code code, const sl_status *st);
/* Reads every element of a dense tensor. Booleans must be 0 or 1, and strings UTF-8. */
void sl_fuzz_check_tensor(const sl_tensor *tensor);

/* Takes from the input's front: a byte, or 0 if it is empty; all up to a `mark`, which is dropped.
 */
unsigned sl_fuzz_byte(sl_string *input);
sl_string sl_fuzz_until(sl_string *input, char mark);

/* Replaces a file of the scratch folder by those pieces. */
#define SL_FUZZ_WRITE(name, ...)                                                                   \
    sl_fuzz_write(name, (const sl_string[]){__VA_ARGS__},                                          \
                  SL_COUNT_OF(((const sl_string[]){__VA_ARGS__})))
void sl_fuzz_write(const char *name, const sl_string pieces[], size_t count);
/* Copies tests/fuzz/fixtures/ into the scratch folder. */
void sl_fuzz_copy_fixtures(void);

/* Loads and plans a target. It gives NULL if that is refused, which must come with a reason. */
sl_plan *sl_fuzz_plan(const char *target);
