/* Gives a program an allocator that fails on demand, for starving.py.
 *
 * For each byte on standard input it forks and runs its command line, which spares each run the
 * loading of libraries. A run reads the file "stdin" and writes "stdout". Its log stands between
 * two lines of ours on standard error. */
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/alloc.h"

enum { FRAMES = 12 };

/* The file "ledger", which the test maps too. */
static struct {
    _Atomic int64_t first, end; /* allocations in this range fail */
    _Atomic int64_t asked, refused, live;
    int64_t callers[FRAMES]; /* of the first one refused, as offsets into the program */
} * ledger;

/* The linker's names. */
extern const char program_start[] __asm__("__executable_start");
int program_main(int argc, char *argv[]) __asm__("__real_main");
int starved_main(int argc, char *argv[]) __asm__("__wrap_main");

static void note_callers(void) {
    void *frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    for (int i = 0; i < count; i++) ledger->callers[i] = (char *)frames[i] - 1 - program_start;
}

static void *resize(void *block, size_t bytes) {
    int64_t number = ledger->asked++;
    if (number >= ledger->first && number < ledger->end) {
        if (ledger->refused++ == 0) note_callers();
        return NULL;
    }
    ledger->live += !block;
    return realloc(block, bytes);
}

static void release(void *block) {
    ledger->live--;
    free(block);
}

static int run(int argc, char *argv[]) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!freopen("stdin", "r", stdin) || !freopen("stdout", "w", stdout)) abort();
    fprintf(stderr, "starved: began %d\n", getpid());
    sl_allocator_set(&(sl_allocator){resize, release});
    return program_main(argc, argv);
}

int starved_main(int argc, char *argv[]) {
    int file = open("ledger", O_RDWR);
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (ledger == MAP_FAILED) abort();
    close(file);
    note_callers(); /* the first backtrace loads a library */
    for (char order; read(STDIN_FILENO, &order, 1) == 1;) {
        int status;
        pid_t child = fork();
        if (child == 0) return run(argc, argv);
        if (child < 0 || waitpid(child, &status, 0) != child) abort();
        fprintf(stderr, "\nstarved: ended %d\n", status);
    }
    return 0;
}
