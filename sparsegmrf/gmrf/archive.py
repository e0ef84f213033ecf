"""A .npz file of plain arrays with a JSON header. Whatever is read from it is checked for type and shape."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._base.arrays import Floats, Integers, require
from .._base.files import replacing
from .._base.matrix import as_finite_csr
from .._runtime.memory import require_memory
from ..errors import InvalidInputError, TooLargeError

# What zipfile, NumPy, SciPy and json raise for bytes that aren't what they claim to be.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, MemoryError, OverflowError, RuntimeError, TypeError)


class Writer:
    """Collects named arrays, and writes them as one file."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def json(self, name: str, value: Any, **options: Any) -> None:
        self.arrays[name] = np.frombuffer(json.dumps(value, allow_nan=False, **options).encode(), np.uint8)

    def matrix(self, name: str, matrix: sp.csr_array) -> None:
        self.arrays |= {f"{name}.{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}

    def write(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as file:
            np.savez(file, **self.arrays)


class Reader:
    """Gives a file's arrays by name, and raises ValueError for one that is absent or malformed."""

    def __init__(self, arrays: Any) -> None:
        self._arrays = arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def json(self, name: str) -> Any:
        return json.loads(self._vector(name, "u").tobytes())

    def floats(self, name: str, length: int | None = None) -> Floats:
        values = self._vector(name, "f", length).astype(np.float64)
        require(np.isfinite(values), values, name, "finite")
        return values

    def integers(self, name: str) -> Integers:
        return self._vector(name, "i").astype(np.int64)

    def positions(self, name: str, n: int) -> Integers:
        values = self.integers(name)
        if ((values < 0) | (values >= n)).any() or (np.bincount(values) > 1).any():
            raise ValueError(f"{name} must hold distinct positions below {n}")
        return values

    def matrix(self, name: str, columns: int) -> sp.csr_array:
        arrays = self.floats(f"{name}.data"), self.integers(f"{name}.indices"), self.integers(f"{name}.indptr")
        return as_finite_csr(sp.csr_array(arrays, shape=(len(arrays[2]) - 1, columns)), name)

    def _vector(self, name: str, kind: str, length: int | None = None) -> NDArray[Any]:
        if name not in self:
            raise ValueError(f"it lacks {name}")
        values = np.asarray(self._arrays[name])
        if values.dtype.kind != kind or values.ndim != 1 or length not in (None, len(values)):
            raise ValueError(f"{name} has the wrong type or shape: {values.dtype}, {values.shape}")
        return values


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Reader]:
    """Within the block, any sign of damage becomes one error that names the file."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            members = cast(zipfile.ZipFile, arrays.zip).infolist()
            require_memory(3 * sum(member.file_size for member in members), f"Loading {path}")
            yield Reader(arrays)
    except TooLargeError:
        raise
    except InvalidInputError as error:
        raise InvalidInputError(f"Cannot load {path}: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"Cannot load {path}: {error.strerror or error}.") from None
    except (ValueError, *_DAMAGE) as error:
        raise InvalidInputError(f"Cannot load {path}: it is damaged, or is no saved field ({error}).") from None
