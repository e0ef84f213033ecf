"""`sparsegmrf precompile`: fill the cache of compiled code."""

import argparse
import time
from typing import Any

from ._terminal import add_command


def register(commands: Any) -> None:
    summary = "compile every kernel for this processor, so that no later call waits for the compiler"
    more = "The code goes beside the package, or else into the user's cache folder. Set NUMBA_CACHE_DIR for another."
    add_command(commands, "precompile", run, summary, "", more)


def run(options: argparse.Namespace) -> None:
    from .._precompile import cache_folder, precompile  # so that --help needn't wait for Numba

    start = time.perf_counter()
    precompile()
    print(
        f"Compiled or loaded every kernel in {time.perf_counter() - start:.0f} s. The cache is under {cache_folder()}"
    )
