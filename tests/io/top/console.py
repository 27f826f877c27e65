"""`sluice top` as a job of a shell in a terminal, whose screen pyte keeps."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pyte

from harness import BINARY, PATIENCE_S, SANITIZER_REPORT

ENTERED, LEFT = b"\x1b[?1049h", b"\x1b[?25h\x1b[?1049l"
PLAIN_ENVIRONMENT = {"LC_ALL": "C.UTF-8", "TERM": "xterm", "NO_COLOR": ""}
# With job control, since Ctrl-Z does not stop a process that has no shell to return to.
SHELL = """set -m; "$@"; status=$?
while [ $status = 148 ]; do read -r line; fg >/dev/null; status=$?; done; exit $status"""


class Console:
    def __init__(self, *args, size=(80, 24), env=None):
        self.keyboard, self.device = pty.openpty()
        self.found_modes = termios.tcgetattr(self.device)
        self.screen = pyte.Screen(*size)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.resize(*size)
        self.shell = subprocess.Popen(
            ["setsid", "--ctty", "sh", "-c", SHELL, "sh", BINARY, "top", *map(str, args)],
            stdin=self.device,
            stdout=self.device,
            stderr=self.device,
            env={**os.environ, **PLAIN_ENVIRONMENT, **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.shell.kill()  # which hangs up on the job
        self.shell.wait()
        os.close(self.keyboard)
        os.close(self.device)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def restored(self):
        left = self.output.rfind(LEFT) > self.output.rfind(ENTERED) >= 0
        return left and termios.tcgetattr(self.device) == self.found_modes

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def kill(self, number):
        os.killpg(os.tcgetpgrp(self.keyboard), number)

    def read(self):
        while select.select([self.keyboard], [], [], 0.02)[0]:
            data = os.read(self.keyboard, 1 << 16)
            self.output += data
            self.stream.feed(data)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            ended = self.shell.poll() is not None
            self.read()
            if found := condition():
                return found
            assert not ended and time.monotonic() < deadline, self.text

    def wait_for(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.text, re.MULTILINE))

    def wait_for_exit(self):
        self.wait_until(lambda: self.shell.returncode is not None)
        assert not SANITIZER_REPORT.search(self.output.decode(errors="replace")), self.output
        assert self.restored
        return self.shell.returncode
