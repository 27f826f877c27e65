"""usage: embed.py TABLE FILE...

Prints a C table of that name, with the files as files.h declares them.
"""

import sys
from pathlib import Path


def main() -> None:
    print(f'#include "io/builtin/files.h"\n\nconst sl_builtin_file {sys.argv[1]}[] = {{')
    for path in map(Path, sys.argv[2:]):
        data = path.read_bytes()
        numbers = ",".join(map(str, data))
        print(f'    {{"{path.name}", (const unsigned char[]){{{numbers}}}, {len(data)}}},')
    print("    {0},\n};")


if __name__ == "__main__":
    main()
