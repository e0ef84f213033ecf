"""A kernel answers whatever has become of its cache, and leaves a sound one behind."""

import errno
import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from numba.core import caching
from numba.core.caching import IndexDataCacheFile

import sparsegmrf as sg
from sparsegmrf._native import jit

SOURCE = """
from sparsegmrf._native.jit import kernel

@kernel
def double_first(values):
    return 2 * values[0]
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A function that gives the kernel as a new process would find it, with its cache under `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "doubling.py"
    path.write_text(SOURCE)

    def load():
        specification = importlib.util.spec_from_file_location("doubling", path)
        module = importlib.util.module_from_spec(specification)
        monkeypatch.setitem(sys.modules, "doubling", module)
        specification.loader.exec_module(module)
        return module.double_first

    return load


def was_cached(kernel, values=(1.5,)):
    assert kernel(np.array(values)) == 2 * values[0]
    return bool(kernel.stats.cache_hits)


def zero_a_stretch(data):
    """As a crash does to a block. Inside the object code, the file still unpickles."""
    middle = len(data) // 8
    return data[:middle] + bytes(64) + data[middle + 64 :]


DAMAGES = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "partly zeros": zero_a_stretch,
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again_and_replaced(start, tmp_path, suffix, damage):
    assert not was_cached(start())
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert not was_cached(start())
    assert was_cached(start())


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_cache_that_cannot_be_written_is_filled_once_it_can(start, monkeypatch, code):
    def refuse(files, path):
        raise OSError(code, "refused")

    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
        assert not was_cached(start())
    assert not was_cached(start())
    assert was_cached(start())


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="this system has no limit on a file's size")
def test_a_disk_that_fills_up_between_the_index_and_the_data_never_gives_other_types_code(start, tmp_path):
    import resource

    assert not was_cached(start(), [3])
    (index,) = tmp_path.rglob("*.nbi")
    room = 2 * index.stat().st_size
    index.write_bytes(b"")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    kernel = start()
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        answer = kernel(np.array([1.5]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert answer == 3
    # The new index names the file with the code for integers.
    assert index.stat().st_size > 0
    assert not was_cached(start())
    assert was_cached(start())


def test_a_folder_that_is_replaced_after_the_import_is_done_without(start, tmp_path):
    kernel = start()
    (tmp_path / "cache").rename(tmp_path / "moved")
    (tmp_path / "cache").touch()
    assert not was_cached(kernel)


def refuse_writes(monkeypatch, folder):
    """Permissions wouldn't stop a superuser."""
    make = os.makedirs

    def refuse(path, *arguments, **keywords):
        if Path(path).is_relative_to(folder):
            raise OSError(errno.EROFS, "Read-only file system")
        make(path, *arguments, **keywords)

    monkeypatch.setattr(os, "makedirs", refuse)


@pytest.mark.parametrize("folder", ["cache", "__pycache__"])
@pytest.mark.parametrize("has_spare", [True, False])
def test_a_cache_that_has_become_read_only_is_still_read(start, tmp_path, monkeypatch, folder, has_spare):
    monkeypatch.setattr(caching, "AppDirs", lambda **_: SimpleNamespace(user_cache_dir=str(tmp_path / "home")))
    if folder == "__pycache__":
        monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    assert not was_cached(start())
    refuse_writes(monkeypatch, tmp_path / folder if has_spare else tmp_path)
    assert was_cached(start())
    kernel = start()
    assert not was_cached(kernel, [3])
    assert (kernel._cache.failure is None) == has_spare
    assert was_cached(start(), [3]) == has_spare


def test_a_named_folder_that_is_empty_is_not_made_up_for(start, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "CACHE_DIR", "")
        assert not was_cached(start())
    assert not was_cached(start())


def test_the_cache_follows_the_sources_text_and_not_its_time(start, tmp_path, monkeypatch):
    assert not was_cached(start())
    os.utime(tmp_path / "doubling.py", (0, 0))
    assert was_cached(start())
    (tmp_path / "doubling.py").write_text(SOURCE.replace("2 *", "3 *"))
    # A new process would read the source anew.
    monkeypatch.setattr(jit, "_source", jit._source.__wrapped__)
    monkeypatch.setattr(jit, "_fingerprint", jit._fingerprint.__wrapped__)
    assert start()(np.ones(1)) == 3


def test_a_change_to_an_imported_constant_renames_the_cache(monkeypatch):
    user = importlib.import_module("sparsegmrf.solvers.supernodal.solve_block").__name__
    before = jit._fingerprint(user)
    read = jit._source
    monkeypatch.setattr(jit, "_source", lambda name: read(name) + b"#" * name.endswith(".solve_tasks"))
    assert jit._fingerprint.__wrapped__(user) != before


TILES = """
import sys
import numpy as np
from sparsegmrf._native.block import block
from sparsegmrf._native.jit import kernel
from sparsegmrf.solvers.supernodal.gemm import _short_tile, _tall_tile

@kernel
def tall(c, a, b, rows, columns, depth, flags):
    _tall_tile(block(c, 0, 64), block(a, 0, 64), block(b, 0, 1), rows, columns, depth, flags)

@kernel
def short(c, a, b, rows, columns, depth, flags):
    _short_tile(block(c, 0, 64), block(a, 0, 64), block(b, 0, 1), rows, columns, depth, flags)

for name in sys.argv[1:]:
    c = np.zeros(64)
    globals()[name](c, np.ones(64), np.ones(1), 1, 1, 1, 0)
    print(np.count_nonzero(c))
"""


@pytest.mark.slow
def test_kernels_that_different_processes_compiled_keep_their_own_routines(tmp_path):
    script = tmp_path / "tiles.py"
    script.write_text(TILES)
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(sg.__file__).parents[1])}

    def rows_written(*names):
        return subprocess.check_output([sys.executable, script, *names], env=variables, text=True).split()

    alone = rows_written("tall") + rows_written("short")
    assert alone[0] != alone[1] == "1"
    assert rows_written("tall", "short") == alone
