"""After `precompile`, no call waits for the compiler."""

import pytest

import sparsegmrf as sg
from sparsegmrf import _precompile
from sparsegmrf._native.registry import registered_kernels
from sparsegmrf.cli import main
from tests import jobs
from tests.native.test_registry import compiled_functions

LIST_USED = """
import sparsegmrf as sg
from sparsegmrf._native.registry import registered_kernels
sg.precompile()
for name, kernel in registered_kernels().items():
    if kernel.stats.cache_hits and not kernel.stats.cache_misses:
        print(name)
"""


@pytest.mark.slow
def test_every_kernel_is_compiled_and_nothing_compiles_afterwards(tmp_path):
    assert str(tmp_path) in jobs.in_new_process(["-m", "sparsegmrf", "precompile"], tmp_path, OMP_NUM_THREADS="1")
    loaded = jobs.in_new_process(["-c", LIST_USED], tmp_path).split()
    assert set(loaded) == {f"{module}.{name}" for module, name in compiled_functions()}
    assert jobs.report_on(19, tmp_path, OMP_NUM_THREADS="1")["compiled"] == []
    assert jobs.report_on(40, tmp_path, OMP_NUM_THREADS="3")["compiled"] == []
    assert jobs.report_on(210, tmp_path, "queries", "factors", OMP_NUM_THREADS="3")["compiled"] == []


def test_code_that_could_not_be_saved_is_an_error(monkeypatch, capsys):
    kernel = registered_kernels()["sparsegmrf._native.components._number"]
    monkeypatch.setattr(_precompile, "_JOBS", [lambda: None])
    monkeypatch.setattr(kernel._cache, "failure", OSError(28, "No space left on device"))
    with pytest.raises(sg.GMRFError, match=r"No space left.*NUMBA_CACHE_DIR"):
        sg.precompile()
    assert main(["precompile"]) == 2
    assert "could not be saved" in capsys.readouterr().err
