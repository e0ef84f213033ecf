"""Numba's cache of compiled code, where an entry that can't be read or written only costs a compilation."""

import os
import pickle
import zlib
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching
from numba.core.serialize import dumps


class _BesideTheSource(caching._CacheLocator):
    """The last resort, where no folder can be written to. Numba would then have no cache to read either."""

    def __init__(self, function: Any, path: str) -> None:
        self._line = function.__code__.co_firstlineno
        self._path = path

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_BesideTheSource":
        return cls(function, path)

    def get_cache_path(self) -> str:
        return os.path.join(os.path.dirname(self._path), "__pycache__")

    def get_source_stamp(self) -> None:
        return None

    def get_disambiguator(self) -> str:
        return str(self._line)


class _Locating(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _BesideTheSource)


class KernelCache(caching.FunctionCache):
    """The cache of one kernel. It only saves time, so none of its failures reaches the caller."""

    _impl_class = _Locating

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        folders = [*_passed_over(function, self.cache_path), self.cache_path]
        # The files' name holds a digest of the source. An older Numba would stamp them with the source's time of
        # change as well, which a copy or an image doesn't keep.
        files = [caching.IndexDataCacheFile(folder, self._impl.filename_base, source_stamp=None) for folder in folders]
        self._cache_file: Any = _CheckedFiles(files)
        self.failure: OSError | None = None  # why some of its code wasn't saved

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            # The disk may be full, or the folder gone or read-only. The traceback would keep the call's arrays alive.
            self.failure = OSError(error.errno, error.strerror, self.cache_path)


def _passed_over(function: Any, chosen: str) -> list[str]:
    """The folders that Numba prefers to the chosen one, but can't write to. An administrator may have filled them."""
    source = function.__code__.co_filename
    beside = _BesideTheSource(function, source)
    folders = [beside.get_cache_path()]
    if numba.config.CACHE_DIR:
        folders.insert(0, os.path.join(numba.config.CACHE_DIR, beside.get_suitable_cache_subpath(source)))
    return folders[: folders.index(chosen)] if chosen in folders else folders


class _CheckedFiles:
    """Numba's index and data files, with a checksum and its own key in each entry.

    Numba writes the index first. So after a failed write, or a race of two processes, the index may name a file that
    holds the code for other types or another processor.
    """

    def __init__(self, folders: list[Any]) -> None:
        """All are read, and the last is written to."""
        self._readable = folders
        self._files = folders[-1]

    def load(self, key: Any) -> Any:
        for files in self._readable:
            # Unpickling a damaged file can raise nearly anything.
            with suppress(Exception):
                checksum, entry = files.load(key)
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
