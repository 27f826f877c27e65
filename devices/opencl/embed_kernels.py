"""Prints the kernels' sources as the C arrays that programs.c declares, one for each file."""

import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    codes = ",".join(str(code) for code in path.read_text("ascii").encode())
    print(f"const char sl_cl_source_{path.stem}[] = {{{codes},0}};")
