"""Prints the C table of the files that its arguments name, as files.h declares it."""

import sys
from pathlib import Path


def main() -> None:
    print('#include "io/builtin/files.h"\n\nconst sl_builtin_file sl_builtin_files[] = {')
    for path in map(Path, sys.argv[1:]):
        data = path.read_bytes()
        numbers = ",".join(map(str, data))
        print(f'    {{"{path.name}", (const unsigned char[]){{{numbers}}}, {len(data)}}},')
    print("    {0},\n};")


if __name__ == "__main__":
    main()
