"""One adapter for each solver, and the settings from which each peer's best is taken.

A solver's own imports stay inside its class, because each runs in an environment that lacks the others.
Converting J to the form that a solver wants is never timed.

Ours has its default settings, and its times include checking J. CHOLMOD, through scikit-sparse 0.4.16, has its default
or METIS ordering on one or two BLAS threads. PARDISO has METIS or minimum degree, without refinement, and uses MKL. On
the EPYC of docs/performance.md, the others' OpenBLAS uses its Haswell or Zen kernels.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg


class Ours:
    def __init__(self, J, setting):
        import sparsegmrf as sg

        self.cholesky, self.graph, self.J = sg.solvers.cholesky, sg.graph, J

    def factor(self):
        self.state = self.cholesky(self.J)

    def refactor(self, scale):
        return lambda matrix=scale * self.J: self.state.refactor(matrix)

    def solve(self, h):
        return self.state.solve(h)

    def mean_and_variances(self, h):
        self.factor()
        return self.solve(h), self.state.inverse_diagonal()

    def release(self):
        self.state = None


class Cholmod:
    def __init__(self, J, ordering):
        from sksparse.cholmod import cholesky

        self.cholesky, self.J, self.ordering = cholesky, sp.csc_matrix(J), ordering

    def factor(self):
        self.state = self.cholesky(self.J, ordering_method=self.ordering)

    def refactor(self, scale):
        return lambda matrix=scale * self.J: self.state.cholesky_inplace(matrix)

    def solve(self, h):
        return self.state(h)

    def release(self):
        self.state = None


class Pardiso:
    def __init__(self, J, ordering):
        from pypardiso import PyPardisoSolver

        self.solver, self.upper = PyPardisoSolver(mtype=2), sp.csr_matrix(sp.triu(J))
        self.unused = np.zeros(J.shape[0])
        # Our own settings: this ordering, and no iterative refinement.
        self.solver.iparm[:2] = 1, {"mmd": 0, "metis": 3}[ordering]

    def phase(self, number, matrix, b):
        self.solver.set_phase(number)
        return self.solver._call_pardiso(matrix, b)

    def factor(self):
        self.phase(11, self.upper, self.unused)
        self.phase(22, self.upper, self.unused)

    def refactor(self, scale):
        return lambda matrix=scale * self.upper: self.phase(22, matrix, self.unused)

    def solve(self, h):
        return self.phase(33, self.upper, h)

    def release(self):
        self.solver.free_memory(everything=True)


class SelInv:
    def __init__(self, J, setting):
        from selinv import selinv

        self.selinv, self.lower = selinv, sp.csc_array(sp.tril(J))

    def mean_and_variances(self, h):
        return None, self.selinv(self.lower)


class Propagation:
    def __init__(self, J, schedule):
        import sparsegmrf.solvers

        self.run, self.J, self.schedule = sparsegmrf.solvers.belief_propagation, J, schedule

    def iterate(self, h):
        result = self.run(self.J, h, tol=1e-8, schedule=self.schedule)
        return result.mean, result.iterations


class ConjugateGradients:
    def __init__(self, J, setting):
        self.J = J

    def iterate(self, h):
        steps = []
        return cg(self.J, h, rtol=1e-8, callback=lambda x: steps.append(None))[0], len(steps)


class Contender(NamedTuple):
    adapter: type
    module: str
    settings: list  # of (setting, environment variables)
    context: bool = False  # it enters no ratio and takes long, so on a large J one call is timed


CONTENDERS = {
    "sparsegmrf": Contender(Ours, "sparsegmrf", [("auto", {})]),
    "CHOLMOD": Contender(
        Cholmod,
        "sksparse.cholmod",
        [
            (ordering, {"OMP_THREAD_LIMIT": "1", **threads})
            for ordering in ("default", "metis")
            for threads in ({"OPENBLAS_NUM_THREADS": "1"}, {})
        ],
    ),
    "PARDISO": Contender(Pardiso, "pypardiso", [("metis", {}), ("mmd", {})]),
    "SelInv": Contender(SelInv, "selinv", [("mmd", {})], context=True),
}
# These run in our own environment, on the workloads in `ITERATED`.
ITERATIVE = {
    "gabp": Contender(Propagation, "sparsegmrf", [("auto", {})]),
    **{name: Contender(Propagation, "sparsegmrf", [(name, {})], True) for name in ("sequential", "synchronous")},
    "SciPy's CG": Contender(ConjugateGradients, "scipy", [("", {}), ("", {"OPENBLAS_NUM_THREADS": "1"})]),
}
# network_jobs.py holds their adapters.
NETWORK_CONTENDERS = {"sparsegmrf": CONTENDERS["sparsegmrf"], "pgmpy": Contender(None, "pgmpy", [("", {})])}
