"""Compiles the kernels for arm64 on another machine, into the folder that is the argument.

Emulating the compiler would take an hour. An arm64 build that is given this folder as
`JAVELINA_OBJECTS` finds every object there, and only links them.
"""

import os
import platform
import sys
from pathlib import Path

from llvmlite import binding

# Each worker imports this module again, and so gets these before it imports Numba.
platform.machine = lambda: "aarch64"
binding.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
binding.initialize_all_targets()
binding.initialize_all_asmprinters()

if __name__ == "__main__":
    from javelina.runtime.compiler.build import build

    os.makedirs(sys.argv[1], exist_ok=True)
    build(Path(sys.argv[1]), "arm64")
