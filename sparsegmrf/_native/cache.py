"""Numba's cache of compiled code, where an entry that can't be read or written only costs a compilation."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class KernelCache(FunctionCache):
    """The cache of one kernel. It only saves time, so none of its failures reaches the caller."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # The disk may be full, or the folder gone or read-only by now.
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _CheckedFiles:
    """Numba's index and data files, with a checksum and its own key in each entry.

    Numba writes the index first. So after a failed write, or a race of two processes, the index may name a file that
    holds the code for other types or another processor.
    """

    def __init__(self, files: Any) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        # Unpickling a damaged file can raise nearly anything.
        with suppress(Exception):
            checksum, entry = self._files.load(key)
            if checksum == zlib.crc32(entry):
                version, own_key, code = pickle.loads(entry)
                if version == numba.__version__ and own_key == key:
                    return code
        return None

    def save(self, key: Any, code: Any) -> None:
        entry = dumps((numba.__version__, key, code))
        checked = (zlib.crc32(entry), entry)
        try:
            self._files.save(key, checked)
        except OSError:
            raise
        except Exception:
            # Saving reads the index, which is damaged. An empty one takes its place.
            self.flush()
            self._files.save(key, checked)

    def flush(self) -> None:
        self._files.flush()
