#include "scheduler/cgroup.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/support.h"

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

/* files[] holds a path, its contents, the next path, and so on. */
static sl_cgroup_limits read_from(const char *const files[], int count) {
    char root[] = "/tmp/sluice-cgroup-XXXXXX", path[256];
    assert_non_null(mkdtemp(root));
    for (int i = 0; i < count; i += 2) {
        snprintf(path, sizeof path, "%s/%s", root, files[i]);
        for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        FILE *file = fopen(path, "w");
        assert_true(file && fputs(files[i + 1], file) >= 0 && fclose(file) == 0);
    }
    sl_cgroup_limits limits = sl_cgroup_read(root);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return limits;
}

static void version_2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    sl_cgroup_limits limits = read_from(
        SL_LIST(char *const, "proc/self/cgroup", "0::/pod/app\n", "sys/fs/cgroup/pod/app/cpu.max",
                "max 100000\n", "sys/fs/cgroup/pod/cpu.max", "250000 100000\n",
                "sys/fs/cgroup/pod/app/memory.max", "1000\n", "sys/fs/cgroup/memory.max", "max\n"));
    assert_int_equal(limits.cores, 3);
    assert_int_equal(limits.memory_bytes, 1000);
}

static void version_1_is_found_at_a_containers_top(void **state) {
    (void)state;
    sl_cgroup_limits limits = read_from(
        SL_LIST(char *const, "proc/self/cgroup", "4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"));
    assert_int_equal(limits.cores, 1);
    assert_int_equal(limits.memory_bytes, 4096);
}

static void no_files_mean_no_limits(void **state) {
    (void)state;
    sl_cgroup_limits limits = read_from(NULL, 0);
    assert_true(limits.cores == INT64_MAX && limits.memory_bytes == INT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_ancestor),
        cmocka_unit_test(version_1_is_found_at_a_containers_top),
        cmocka_unit_test(no_files_mean_no_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
