"""What all readers and writers share: paths, compression, text, limits, and errors that name the file."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._base.arrays import Floats
from .._base.files import replacing
from .._runtime.memory import require_memory
from ..errors import InvalidInputError

# A header of a few bytes decides how much is allocated, so it needs a limit of its own.
MAX_NODES = 50_000_000
_CHUNK = 2**24
_QUOTED = 40


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInputError(f"path must be a file's name, not a {type(path).__name__}.")
    return Path(path)


def suffix_of(path: Path) -> str:
    """The suffix in lower case, looking past a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put the file's name before whatever is found wrong with it."""
    try:
        yield
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot read {path}: {error}") from None


def read_bytes(path: Path, cost: int) -> bytes:
    """The file's content, unzipped. `cost` is about the memory that the caller needs for each byte of it."""
    require_memory(cost * path.stat().st_size, f"Reading {path}")
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    chunks = []
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK):
                chunks.append(chunk)
                require_memory(cost * file.tell(), f"Reading {path}")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InvalidInputError(f"its gzip stream is cut short or damaged ({error}).") from None
    return b"".join(chunks)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(gzip.compress(data, compresslevel=6, mtime=0) if path.suffix.lower() == ".gz" else data)


def as_text(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, drop a byte-order mark, and turn every line end into a newline."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidInputError(f"line {line} is not UTF-8 text, as it has a NUL byte. Save the file as UTF-8.")
    return text


def as_numbers(words: Sequence[str], place: Callable[[int], str]) -> Floats:
    """The finite numbers that these words spell. `place` says where a word stands."""
    try:
        numbers = np.fromiter(map(float, words), np.float64, len(words))
        if "_" in "".join(words):
            raise ValueError
    except ValueError:
        k = next(k for k, word in enumerate(words) if not is_number(word))
        hint = " Decimals need a point, not a comma." if is_number(words[k].replace(",", ".")) else ""
        raise InvalidInputError(f"{place(k)} has {quote(words[k])} where a number belongs.{hint}") from None
    if not (finite := np.isfinite(numbers)).all():
        k = int(np.argmin(finite))
        raise InvalidInputError(f"{place(k)} has {quote(words[k])} where a finite number belongs.")
    return numbers


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    # Python reads 1_2 as twelve, but in a file it is a name.
    return "_" not in word


def whole_number(word: str) -> int | None:
    """The count that a word spells, if it does. R writes 100000 as 1e+05."""
    try:
        number = float(word)
    except ValueError:
        return None
    return int(number) if number >= 0 and number.is_integer() and "_" not in word else None


def require_within_limit(n: int, place: str, noun: str = "nodes") -> None:
    if n > MAX_NODES:
        raise InvalidInputError(f"{place} claims {n:,} {noun}; the limit is {MAX_NODES:,}.")


def quote(text: str) -> str:
    return repr(text if len(text) <= _QUOTED else text[:_QUOTED] + "...")
