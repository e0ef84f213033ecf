"""The wait from a process's start to grid300's mean and variances, for this code and for the release.

With an empty cache, two thirds of the wait go to the kernels of the factor, the inverse and the solves. With a full
one, it is mostly the loading of NumPy, SciPy and Numba.
"""

import io
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import scipy.sparse as sp

from .report import markdown
from .workloads import build

ROOT = Path(__file__).parent.parent
RELEASE = "7080429"
ROUNDS = 3

FIRST_ANSWER = """
import sys, scipy.sparse, sparsegmrf as sg
J = scipy.sparse.load_npz(sys.argv[1])
field = sg.GMRF(J, 1.0)
assert abs(J @ field.mean() - 1).max() < 1e-9
assert (field.var() * J.diagonal() > 1).all()
"""


def unpack_release(folder):
    """Put the released package into the folder. Returns whether git has it."""
    try:
        archive = subprocess.run(["git", "archive", RELEASE, "sparsegmrf"], cwd=ROOT, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return True


def seconds_to_answer(tree, matrix, cache, environment):
    # An installed package has its bytecode, also where the environment forbids writing any.
    variables = environment | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(tree)}
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_ANSWER, matrix], cwd=tree, env=variables, check=True)
    return time.perf_counter() - start


def table(folder, environment):
    """The least times with an empty cache and with a full one. The two versions take turns."""
    matrix = folder / "first_run.npz"
    sp.save_npz(matrix, build("grid300"))
    trees = [ROOT]
    if unpack_release(folder / "release"):
        trees.append(folder / "release")
    times = {state: {tree: [] for tree in trees} for state in ("empty", "full")}
    for turn in range(ROUNDS):
        for number, tree in enumerate(trees):
            for runs in times.values():
                runs[tree].append(seconds_to_answer(tree, matrix, folder / f"cache-{number}-{turn}", environment))

    rows = [["cache", "sparsegmrf", f"release {RELEASE}", "ratio"], ["---", "---:", "---:", "---:"]]
    for state, runs in times.items():
        ours, *released = map(min, runs.values())
        against = [f"{released[0]:.3g} s", f"**{ours / released[0]:.2f}**"] if released else ["missing", "no ratio"]
        rows.append([state, f"{ours:.3g} s", *against])
    return markdown("From a process's start to grid300's mean and variances", rows)
