"""usage: man_page.py PROGRAM TEMPLATE DATADIR

Prints the man page: the template, with the commands and flags that the program's --help lists."""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    name: str
    usage: str
    summary: str
    tables: list[str]  # of flags, as --help prints them


def ask(program: Path, *words: str) -> str:
    return subprocess.check_output([program, *words], encoding="utf-8").rstrip("\n")


def read_commands(program: Path) -> list[Command]:
    commands = []
    for line in ask(program, "--help").split("\n\n")[1].splitlines():
        name = line.split()[0]
        usage, summary, *tables = ask(program, name, "--help").split("\n\n")
        commands.append(Command(name, usage.removeprefix(f"usage: sluice {name}"), summary, tables))
    return commands


def escape(text: str) -> str:
    for plain, written in [("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")]:
        text = text.replace(plain, written)
    return text


def sentence(text: str) -> str:
    return rf"\&{escape(text[0].upper() + text[1:]).removesuffix('.')}."


def flags(table: str) -> list[str]:
    lines = []
    for row in table.splitlines():
        found = re.fullmatch(r"  (--\S+) (\S*)  +(\S.*)", row)
        if not found:
            sys.exit(f"man_page.py: expected a flag, its value and its summary in: {row}")
        name, value, summary = found.groups()
        operand = rf" \fI{escape(value)}\fR" if value else ""
        # Left as it is spelt, since it may start with a value such as f32.
        lines += [".TP", rf"\fB{escape(name)}\fR{operand}", rf"\&{escape(summary)}"]
    return lines


def synopsis(commands: list[Command]) -> list[str]:
    lines = []
    for command in commands:
        lines += [f'.SY "sluice {command.name}"', rf"\&{escape(command.usage.strip())}"]
    return [*lines, ".YS"]


def reference(commands: list[Command]) -> list[str]:
    """A table that several commands have is printed once, after them all."""
    users: dict[str, list[str]] = {}
    for command in commands:
        for table in command.tables:
            users.setdefault(table, []).append(command.name)
    lines = []
    for command in commands:
        lines += [f".SS sluice {command.name}", sentence(command.summary)]
        for table in command.tables:
            lines += flags(table) if len(users[table]) == 1 else []
    for table, (*others, last) in users.items():
        if others:
            lines += [f".SS Flags of {', '.join(others)} and {last}", *flags(table)]
    return lines


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    program = Path(sys.argv[1]).absolute()
    commands = read_commands(program)
    fields = {
        "version": ask(program, "--version"),
        "datadir": escape(sys.argv[3]),
        "synopsis": "\n".join(synopsis(commands)),
        "commands": "\n".join(reference(commands)),
    }
    template = Path(sys.argv[2]).read_text(encoding="utf-8")
    sys.stdout.write(re.sub(r"@([a-z]+)@", lambda found: fields[found[1]], template))


if __name__ == "__main__":
    main()
