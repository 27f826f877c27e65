#include "io/top/terminal.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "engine/alloc.h"

enum { MOST_CELLS = 1000, ESCAPE = 27, CTRL_L = 12 };

/* The alternate screen, without a cursor and without wrapping; and back. */
static const char taking[] = "\033[?1049h\033[?25l\033[?7l";
static const char leaving[] = "\033[0m\033[?7h\033[?25h\033[?1049l";

static struct termios found_modes;
static volatile sig_atomic_t taken;

static void take(void) {
    tcdrain(STDOUT_FILENO); /* in the background, this stops us until the terminal is ours */
    if (!taken && tcgetattr(STDOUT_FILENO, &found_modes) != 0) return;
    taken = true;
    struct termios modes = found_modes;
    modes.c_lflag = (modes.c_lflag & ~(tcflag_t)(ICANON | ECHO)) | ISIG;
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
    fputs(taking, stdout);
}

/* Safe in a signal handler. */
static void give_back(void) {
    if (!taken) return;
    tcsetattr(STDOUT_FILENO, TCSANOW, &found_modes);
    taken = write(STDOUT_FILENO, leaving, sizeof leaving - 1) < 0;
}

static void on_fatal_signal(int number) {
    give_back();
    raise(number);
}

/* One that is ignored, or has a handler, is left alone. */
static void guard_fatal_signals(void) {
    static const int fatal[] = {SIGTERM, SIGHUP,  SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM,
                                SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};
    struct sigaction guard = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND}, found;
    for (size_t i = 0; i < SL_COUNT_OF(fatal); i++)
        if (sigaction(fatal[i], NULL, &found) == 0 && found.sa_handler == SIG_DFL)
            sigaction(fatal[i], &guard, NULL);
}

static void forget_screen(sl_terminal *terminal) {
    sl_free(terminal->shown.cells);
    terminal->shown = (sl_canvas){0};
}

static void press(sl_terminal *terminal, sl_key key) {
    if (key == SL_KEY_REDRAW) forget_screen(terminal);
    terminal->pressed(terminal->context, key);
}

static void on_signal(uv_signal_t *handle, int number) {
    if (number == SIGTSTP) {
        give_back();
        uv_signal_stop(handle);
        raise(SIGTSTP);
        uv_signal_start(handle, on_signal, SIGTSTP);
    }
    if (number == SIGTSTP || number == SIGCONT) take();
    press(handle->data, number == SIGINT ? SL_KEY_QUIT : SL_KEY_REDRAW);
}

/* An arrow is ESC, then [ or O, perhaps parameters, and A to D; Z is Shift-Tab. */
static void read_byte(sl_terminal *terminal, char byte) {
    bool in_sequence = terminal->reading == SL_IN_SEQUENCE;
    if (byte == ESCAPE) {
        terminal->reading = SL_AFTER_ESCAPE;
    } else if (terminal->reading == SL_AFTER_ESCAPE && (byte == '[' || byte == 'O')) {
        terminal->reading = SL_IN_SEQUENCE;
    } else if (byte && (!in_sequence || byte >= '@')) {
        terminal->reading = SL_TYPING;
        if (strchr(in_sequence ? "BC" : "\tj", byte)) press(terminal, SL_KEY_NEXT);
        if (strchr(in_sequence ? "ADZ" : "k", byte)) press(terminal, SL_KEY_PREVIOUS);
        if (!in_sequence && strchr("qQ", byte)) press(terminal, SL_KEY_QUIT);
        if (byte == CTRL_L) press(terminal, SL_KEY_REDRAW);
    }
}

static void on_allocate(uv_handle_t *keys, size_t suggested, uv_buf_t *out_buffer) {
    (void)suggested;
    sl_terminal *terminal = keys->data;
    *out_buffer = uv_buf_init(terminal->typed, sizeof terminal->typed);
}

static void on_typed(uv_stream_t *keys, ssize_t size, const uv_buf_t *buffer) {
    if (size < 0) press(keys->data, SL_KEY_QUIT);
    for (ssize_t i = 0; i < size; i++) read_byte(keys->data, buffer->base[i]);
}

void sl_terminal_init(sl_terminal *terminal, uv_loop_t *loop) {
    static const int numbers[] = {SIGINT, SIGWINCH, SIGTSTP, SIGCONT};
    static char frame[1 << 16]; /* so that one write paints it */
    (void)setvbuf(stdout, frame, _IOFBF, sizeof frame);
    guard_fatal_signals();
    for (size_t i = 0; i < SL_COUNT_OF(numbers); i++) {
        uv_signal_init(loop, &terminal->signals[i]);
        terminal->signals[i].data = terminal;
        uv_signal_start(&terminal->signals[i], on_signal, numbers[i]);
    }
    take();
    terminal->reads_keys =
        isatty(STDIN_FILENO) && uv_tty_init(loop, &terminal->keys, STDIN_FILENO, 0) == 0;
    terminal->keys.data = terminal;
    if (terminal->reads_keys) uv_read_start((uv_stream_t *)&terminal->keys, on_allocate, on_typed);
}

void sl_terminal_deinit(sl_terminal *terminal) {
    (void)fflush(stdout);
    give_back();
    forget_screen(terminal);
    for (size_t i = 0; i < SL_COUNT_OF(terminal->signals); i++)
        uv_close((uv_handle_t *)&terminal->signals[i], NULL);
    if (terminal->reads_keys) uv_close((uv_handle_t *)&terminal->keys, NULL);
}

void sl_terminal_size(int *width, int *height) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
        return;
    *width = SL_MIN(size.ws_col, MOST_CELLS);
    *height = SL_MIN(size.ws_row, MOST_CELLS);
}

void sl_terminal_show(sl_terminal *terminal, sl_canvas canvas) {
    sl_canvas_paint(&canvas, &terminal->shown, stdout);
    forget_screen(terminal);
    terminal->shown = canvas;
    if (fflush(stdout) != 0) press(terminal, SL_KEY_QUIT);
}
