"""Rank-one updates and downdates beside CHOLMOD's, which runs in its own interpreter. The contenders take turns.

CHOLMOD is timed through scikit-sparse, and as the bare C call on columns that are already permuted. Each time is its
best over its orderings. Every contender adds the same columns one at a time, and then takes them away again.

The set-up that our first change after a factorisation needs is left out.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from .report import markdown
from .workloads import build, potential

ROOT = Path(__file__).parent.parent
WORKLOADS = ("grid300", "mesh200k")
KINDS = ("one node", "one edge")
COLUMNS = 100
ROUNDS = 5
NOISE_VARIANCE = 0.1


def observations(J, kind):
    """Columns for random nodes, or for the differences along random edges."""
    rng = np.random.default_rng(0)
    edges = sp.triu(J, 1).tocoo()
    chosen = rng.integers(edges.nnz, size=COLUMNS)
    nodes = np.column_stack([edges.row[chosen], edges.col[chosen]])
    if kind == "one node":
        nodes = rng.integers(J.shape[0], size=(COLUMNS, 1))
    count = nodes.shape[1]
    values = np.array([1.0, -1.0][:count]) / np.sqrt(NOISE_VARIANCE)
    return [sp.csc_matrix((values, rows, [0, count]), shape=(J.shape[0], 1)) for rows in nodes]


class Ours:
    def __init__(self, J):
        import sparsegmrf as sg

        factor = sg.solvers.cholesky(J)
        self.update = factor.update
        self.downdate = factor.downdate
        self.solve = factor.solve

    def prepare(self, w):
        return w


def one_round(contender, J, columns):
    """The mean processor time of an update and of a downdate. The answers are checked after each series."""
    h = potential(J.shape[0])
    W = sp.hstack(columns)
    prepared = [contender.prepare(w) for w in columns]
    seconds = []
    for change, weight in ((contender.update, 1), (contender.downdate, 0)):
        start = time.process_time()
        for w in prepared:
            change(w)
        seconds.append((time.process_time() - start) / len(columns))
        x = contender.solve(h)
        np.testing.assert_allclose(J @ x + weight * (W @ (W.T @ x)), h, atol=1e-9)
    return seconds


def serve(path):
    """In CHOLMOD's interpreter: answer each line, which names a kind of column, with a round of every contender."""
    from .cholmod_updates import contenders

    J = sp.load_npz(path)
    peers = contenders(J)
    for line in sys.stdin:
        columns = observations(J, line.strip())
        times = {name: [one_round(each, J, columns) for each in settings] for name, settings in peers.items()}
        print(json.dumps({name: np.min(rounds, axis=0).tolist() for name, rounds in times.items()}), flush=True)


def rows_for(name, python):
    J = build(name)
    ours = Ours(J)
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "J.npz")
        sp.save_npz(path, J, compressed=False)
        variables = os.environ | {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1"}
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT, "env": variables}
        peer = stack.enter_context(subprocess.Popen([python, "-m", "benchmarks.updates", "--serve", path], **options))
        for kind in KINDS:
            columns = observations(J, kind)
            rounds = []
            for _ in range(ROUNDS):
                print(kind, file=peer.stdin, flush=True)
                rounds.append(json.loads(peer.stdout.readline()) | {"ours": one_round(ours, J, columns)})
            for job, title in enumerate(("update", "downdate")):
                least = [min(times[who][job] for times in rounds) for who in ("ours", "scikit-sparse", "bare")]
                cells = [f"{1e6 * seconds:,.0f} µs" for seconds in least]
                yield [name, f"{title}, {kind}", *cells, f"**{least[0] / min(least[1:]):.2f}**"]


def tables(peers=ROOT / "benchmarks/.peers"):
    python = Path(peers, "cholmod", "bin", "python")
    if not python.exists():
        return "CHOLMOD is missing, so the updates were not timed."
    columns = ["workload", "job", "sparsegmrf", "CHOLMOD, through scikit-sparse", "CHOLMOD, bare", "ours ÷ the best"]
    rows = [row for name in WORKLOADS for row in rows_for(name, python)]
    return markdown("A rank-one change of the factor", [columns, ["---", "---", *["---:"] * 4], *rows])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    else:
        print(tables(*sys.argv[1:]))
