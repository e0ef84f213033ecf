"""The `sparsegmrf` command. Its modules import the engine only when they run, so --help needn't wait for Numba."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from numpy.linalg import LinAlgError

from .._version import __version__
from ..errors import AmbiguousInputWarning, ConvergenceWarning, GMRFError, IllConditionedWarning
from . import check, demo, fill, precompile, solve
from ._terminal import tell

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command of the `sparsegmrf` program.

    Parameters
    ----------
    arguments : sequence of str, optional
        The words after the program's name. By default they come from the command line.

    Returns
    -------
    int
        The exit status: 0 when done, 1 when the answer is no, and 2 for bad usage or a bad file.
    """
    parser = argparse.ArgumentParser(
        prog="sparsegmrf",
        description="Large sparse Gaussian Markov random fields.",
        epilog="example: sparsegmrf solve J.mtx h.csv\n\n"
        "exit status: 0 done; 1 the answer is no; 2 bad usage or an unreadable file",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"sparsegmrf {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (solve, check, fill, demo, precompile):
        command.register(commands)
    # Explanations hold mathematical symbols, which not every encoding has.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            for category in (AmbiguousInputWarning, ConvergenceWarning, IllConditionedWarning):
                warnings.simplefilter("default", category)
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            status = options.run(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GMRFError, OSError) as error:
        tell(str(error))
        return 1 if isinstance(error, LinAlgError) else 2
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    except Exception as error:
        tell("out of memory" if isinstance(error, MemoryError) else f"unexpected {type(error).__name__}: {error}")
        return 2
    return status
