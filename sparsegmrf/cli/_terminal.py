"""What the commands share: their help, their messages, their progress and their output files."""

import argparse
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .._base.files import replacing
from ..errors import InvalidInputError


def add_command(
    commands: Any,
    name: str,
    run: Callable[[argparse.Namespace], int | None],
    summary: str,
    example: str,
    more: str = "",
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=textwrap.fill(f"{summary[0].upper()}{summary[1:]}. {more}", 78),
        epilog=f"example: sparsegmrf {name} {example}".rstrip(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation would stop working when a flag is added.
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    return parser


def tell(message: str) -> None:
    """Print a message on standard error."""
    # On a terminal, this first clears the line that progress may be using.
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{clear}sparsegmrf: {message}", file=sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A function that shows what is being done now, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage: None
        return
    from tqdm import tqdm

    with tqdm(bar_format="[{elapsed}] {desc}", leave=False, file=sys.stderr) as line:
        yield line.set_description_str


@contextmanager
def output_file(path: Path, *inputs: Path | None) -> Iterator[BinaryIO]:
    """A new file that replaces `path` if the command succeeds, and that may not be one of the inputs.

    Enter it first, so that a path that can't be written is refused before the work.
    """
    if path.exists():
        if any(given and given.exists() and path.samefile(given) for given in inputs):
            raise InvalidInputError(f"--output {path} would overwrite an input. Choose another name.")
        if not os.access(path, os.W_OK):
            raise InvalidInputError(f"Cannot write {path}: it is read-only.")
    with replacing(path) as file:
        yield file
