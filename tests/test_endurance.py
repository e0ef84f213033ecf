"""What must hold after a thousand calls, a full disk or a killed process."""

import gc
import signal
import subprocess
import sys
import tracemalloc

import pytest
from threadpoolctl import threadpool_info

import sparsegmrf as sg
from tests.matrices import T, grid
from tests.runtime.test_resources import running_threads


@pytest.mark.slow
def test_a_thousand_refactorisations_leak_no_memory_and_no_threads():
    J = grid(140, 140)
    factor = sg.solvers.cholesky(J)
    assert factor._decomposition.symbolic.schedule.most_threads > 1
    threads, blas, held = running_threads(), threadpool_info(), []
    with sg.threads(2):
        for count in 20, 980:
            tracemalloc.start()
            for _ in range(count):
                factor.refactor(J)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
            tracemalloc.stop()
    assert held[1] < held[0] + 20_000
    assert (running_threads(), threadpool_info()) == (threads, blas)


WRITERS = {
    "field.npz": "sg.GMRF(J).save(path)",
    "J.mtx": "sg.io.write_matrix(J, path)",
    "map.gal": "sg.io.write_graph(abs(J), path)",
}


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="this system has no limit on a file's size")
@pytest.mark.parametrize(("name", "killed"), [*((name, False) for name in WRITERS), ("field.npz", True)])
def test_a_write_that_runs_out_of_room_or_is_killed_leaves_the_old_file_whole(name, killed, tmp_path):
    sg.GMRF(T).save(path := tmp_path / name)
    old = path.read_bytes()
    code = f"""
import resource, signal, sys, scipy.sparse as sp, sparsegmrf as sg
J, path = sp.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(5000, 5000)), sys.argv[1]
sg.GMRF, sg.io
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
{WRITERS[name]}
"""
    done = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)
    assert done.returncode == -signal.SIGXFSZ if killed else "File too large" in done.stderr
    assert path.read_bytes() == old
    assert killed or list(tmp_path.iterdir()) == [path]
