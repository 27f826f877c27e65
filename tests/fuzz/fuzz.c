#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/target.h"
#include "engine/log.h"
#include "engine/utf8.h"
#include "formats/data/feed.h"

enum { OPEN_FOLDERS = 8 };

static const char fixtures[] = SL_FUZZ_FOLDER "/fixtures/";
static char scratch[PATH_MAX];
static int first_folder;

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *at) {
    (void)file, (void)kind, (void)at;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) { /* NOLINT(readability-non-const-parameter) */
    (void)argc, (void)argv;
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/sluice-fuzz-XXXXXX", parent ? parent : "/tmp");
    first_folder = open(".", O_RDONLY | O_CLOEXEC);
    SL_REQUIRE(first_folder >= 0 && mkdtemp(scratch) && atexit(remove_scratch) == 0);
    sl_log_set_level(SL_LOG_ERROR);
    omp_set_num_threads(1);
    SL_REQUIRE(chdir(scratch) == 0);
    sl_fuzz_prepare();
    SL_REQUIRE(fchdir(first_folder) == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SL_REQUIRE(chdir(scratch) == 0);
    sl_fuzz_one((sl_string){(const char *)data, size});
    SL_REQUIRE(fchdir(first_folder) == 0);
    return 0;
}

void sl_fuzz_fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, what);
    abort();
}

bool sl_fuzz_ok(sl_code code, const sl_status *st) {
    SL_REQUIRE(code == SL_OK || (st->code == code && st->text[0]));
    return code == SL_OK;
}

void sl_fuzz_check_tensor(const sl_tensor *tensor) {
    static volatile double sink;
    for (int64_t i = 0, count = sl_tensor_count(tensor); i < count; i++) {
        if (sl_dtype_in(tensor->dtype, SL_TEXTS)) {
            sl_string text = ((const sl_string *)tensor->data)[i];
            SL_REQUIRE(sl_utf8_valid(text.data, text.size) || tensor->dtype == SL_BYTES);
        } else if (tensor->dtype == SL_BOOL) {
            SL_REQUIRE(((const uint8_t *)tensor->data)[i] <= 1);
        } else {
            sink = sl_tensor_real(tensor, i);
        }
    }
    (void)sink;
}

unsigned sl_fuzz_byte(sl_string *input) {
    if (input->size == 0) return 0;
    input->size--;
    return (unsigned char)*input->data++;
}

sl_string sl_fuzz_until(sl_string *input, char mark) {
    const char *end = memchr(input->data, mark, input->size);
    sl_string front = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = front.size + (end != NULL);
    *input = (sl_string){input->data + used, input->size - used};
    return front;
}

void sl_fuzz_write(const char *name, const sl_string pieces[], size_t count) {
    int fd = creat(name, 0600);
    SL_REQUIRE(fd >= 0);
    for (size_t i = 0; i < count; i++)
        SL_REQUIRE(write(fd, pieces[i].data, pieces[i].size) == (ssize_t)pieces[i].size);
    close(fd);
}

static int copy_entry(const char *path, const struct stat *file, int kind, struct FTW *at) {
    if (at->level == 0) return 0;
    const char *name = path + strlen(fixtures);
    if (kind == FTW_D) return mkdir(name, 0700);
    sl_feed feed;
    sl_status st;
    if (sl_feed_open(&feed, path, &st) != SL_OK) return -1;
    sl_code code = sl_feed_need(&feed, (size_t)file->st_size, &st);
    SL_FUZZ_WRITE(name, {sl_feed_data(&feed), sl_feed_size(&feed)});
    sl_feed_close(&feed);
    return code != SL_OK;
}

void sl_fuzz_copy_fixtures(void) { SL_REQUIRE(nftw(fixtures, copy_entry, OPEN_FOLDERS, 0) == 0); }

sl_plan *sl_fuzz_plan(const char *target) {
    sl_problems problems = {0};
    sl_plan *plan = sl_target_plan(target, &(sl_target_settings){.no_tune = true}, &problems);
    SL_REQUIRE((plan != NULL) == (problems.count == 0));
    sl_problems_deinit(&problems);
    return plan;
}
