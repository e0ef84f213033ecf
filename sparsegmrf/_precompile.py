"""Compile every kernel ahead, by doing one small job of each kind.

Numba compiles a kernel for the types of its arguments, which only a real call settles. So the jobs are public calls, on
problems just large enough to reach the kernels. tests/test_precompile.py fails if they miss one.
"""

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp
from tqdm import tqdm

from . import graph, inference, learning, models, networks, solvers
from ._base.matrix import as_symmetric
from ._native.registry import registered_kernels
from ._native.waiting import is_watched, skip_notice
from ._runtime.threads import threads
from .bridges import _rules
from .bridges._prepared import Prepared
from .errors import GMRFError
from .gmrf import GMRF
from .models.domains.refining import delaunay
from .models.domains.shapes.constraining import constrain
from .plot.pattern import factor_counts

# The sides of a lattice that is too large to go dense, and of one that is cut into tasks and coarsened.
_SMALL_SIDE = 24
_LARGE_SIDE = 160


def precompile() -> None:
    """Compile every kernel into the cache, so that no later call waits for the compiler.

    Call it while building an image, or once before many jobs start. It takes under a minute with an empty cache, and a
    few seconds with a full one. The code is for this processor, and for these versions of sparsegmrf, Numba and Python.
    It goes into ``NUMBA_CACHE_DIR`` if that was set at the start, else beside the package, else into the user's cache
    folder. At a terminal and in a notebook, it shows its progress.

    Raises
    ------
    GMRFError
        If some of the code could not be saved, as on a full disk or with no folder to write to.

    Notes
    -----
    Afterwards only two kinds of call still compile. One is a query of a factor that was unpickled from read-only
    memory, as joblib, Dask and Ray may hand it to a worker. The other is a factorisation with a dense block of more
    than 65,535 rows.

    Code is looked for in the first folder that can be written to, and in the read-only ones before it. A damaged entry
    is compiled again and replaced. The files' times don't matter, so a cache may be copied, but outside the package an
    entry belongs to the path at which the package is installed. With ``NUMBA_CPU_NAME`` alone, other than "generic",
    Numba still takes the processor's features from the machine.

    Fields, graph queries, models, meshes and networks of up to 320 nodes need none of this. A fit counts its
    coefficients and its effects' nodes together, and BYM2 has two nodes for each region. A batch of four or more fields
    counts their nodes together. A small fit does compile two short kernels from two million products in AᵀA, or 100,000
    rows with six entries each. A named solver, `solvers.analyze` and `plot.sparsity` use kernels at every size.
    Near that limit of 320 nodes, a dense factor holds 0.8 MB.

    Without this call, one line on standard error explains the wait after a second of compiling. It appears in a
    terminal or a notebook, and never in a log or a pipe.

    Examples
    --------
    >>> import sparsegmrf as sg
    >>> sg.precompile()  # doctest: +SKIP
    """
    skip_notice()
    layout = "Compiling sparsegmrf: {n} of {total} kinds of job [{elapsed}]"
    # One thread would leave out the kernels that share work.
    with threads(2):
        for job in tqdm(_JOBS, bar_format=layout, leave=False, disable=not is_watched()):
            job()
            _require_saved()


def cache_folder() -> str:
    """The folder under which this process saves its kernels."""
    return os.path.commonpath([cache.cache_path for cache in _caches()])


def _caches() -> list[Any]:
    kernels: dict[str, Any] = registered_kernels()
    return [kernel._cache for name, kernel in kernels.items() if name.startswith(f"{__package__}.")]


def _require_saved() -> None:
    for cache in _caches():
        if failure := getattr(cache, "failure", "Numba has no cache"):
            raise GMRFError(
                f"Compiled code could not be saved ({failure}). "
                "Set NUMBA_CACHE_DIR to a folder that can be written to, and start Python again."
            )


def _lattice(*shape: int) -> sp.csr_array:
    grid = models.Grid(shape)
    return sp.csr_array(grid.stiffness() + 0.1 * sp.eye_array(grid.n))


def _shuffled(J: sp.csr_array) -> sp.csr_array:
    order = np.random.default_rng(0).permutation(J.shape[0])
    return J[order][:, order]


def _order() -> None:
    J = _shuffled(_lattice(_LARGE_SIDE, _LARGE_SIDE))
    for ordering in ("auto", "amd", "dissection", "multilevel"):
        solvers.analyze(J, ordering)
    # Here each node has two unknowns.
    solvers.analyze(sp.kron(J, [[2.0, 1.0], [1.0, 2.0]]), "multilevel")


def _factor() -> None:
    for J in (_lattice(_SMALL_SIDE, _SMALL_SIDE), _lattice(_LARGE_SIDE, _LARGE_SIDE), _lattice(_LARGE_SIDE**2)):
        _use_factor(solvers.cholesky(J), J)
    # Threads share the checks of a J that is this large and scattered.
    J = _shuffled(_lattice(2 * _LARGE_SIDE, 2 * _LARGE_SIDE)).sorted_indices()
    solvers.cholesky(J).refactor(J)


def _use_factor(factor: solvers.CholeskyFactor, J: sp.csr_array) -> None:
    n = J.shape[0]
    for b in (np.ones(n), np.ones((n, 9))):
        factor.whiten(factor.color(factor.solve(b)))
    factor.inverse_diagonal()
    factor.selected_inverse()
    # These rows join nodes that are far apart.
    factor.linear_var(_shuffled(J))
    nearly_symmetric = J + 1e-15 * sp.triu(J)
    diagonal = sp.eye_array(n, format="csr")
    widely_indexed = sp.csr_array((np.ones(n), np.arange(n), np.arange(n + 1)))
    for matrix in (nearly_symmetric, diagonal, widely_indexed, J):
        factor.refactor(matrix)
    factor.update(sp.eye_array(n, 1, format="csc"))
    factor.inverse_diagonal()


def _query() -> None:
    J = _lattice(_SMALL_SIDE, _SMALL_SIDE)
    field = GMRF(J, 1.0)
    _use_field(field.constrain(np.ones(field.n)))
    field.cov()
    field.marginal(range(_SMALL_SIDE))
    graph.definiteness(J @ J)


def _constrain() -> None:
    n = _SMALL_SIDE**2
    sums = sp.kron(sp.eye_array(_SMALL_SIDE), np.ones((1, _SMALL_SIDE)))
    _use_field(GMRF(_lattice(_SMALL_SIDE, _SMALL_SIDE), 1.0).constrain(sums))
    # These rows overlap in a chain.
    _use_field(GMRF(_lattice(n), 1.0).constrain(sp.eye_array(n - 1, n, k=1) - sp.eye_array(n - 1, n)))


def _use_field(field: GMRF) -> None:
    field.mean()
    field.var()
    field.sample(9, rng=0)
    field.observe([1.0], at=[0], noise_variance=1.0).log_evidence()


def _iterate() -> None:
    J = _lattice(_SMALL_SIDE, _SMALL_SIDE)
    for preconditioner in ("jacobi", "amg") if find_spec("pyamg") else ("jacobi",):
        field = GMRF(J, 1.0, solver=solvers.ConjugateGradient(preconditioner=preconditioner))
        field.mean()
        field.estimate_var(9, rng=0)
        field.estimate_logdet(9, rng=0)


def _propagate() -> None:
    J = _lattice(_SMALL_SIDE, _SMALL_SIDE)
    for schedule in ("auto", "sequential", "synchronous", "residual"):
        solvers.belief_propagation(J, np.ones(J.shape[0]), schedule=schedule)
    solvers.belief_propagation(J, np.ones(J.shape[0]), feedback=2)
    _use_field(GMRF(_lattice(_SMALL_SIDE**2), 1.0, solver="gabp"))
    GMRF(_shuffled(_lattice(_LARGE_SIDE, _LARGE_SIDE)), 1.0, solver="gabp").mean()


def _propagate_blocks() -> None:
    J = _lattice(_SMALL_SIDE, _SMALL_SIDE)
    # Pairs of the lattice's nodes have cycles among them, and its rows form a chain.
    for size in (2, _SMALL_SIDE):
        for schedule in ("auto", "sequential"):
            solvers.belief_propagation(J, np.ones(J.shape[0]), schedule=schedule, size=size)


def _fit() -> None:
    points = np.random.default_rng(0).random((_SMALL_SIDE**2, 2))
    model = models.Matern(models.Mesh.around(points, max_edge=0.2))
    table = {"x": points[:, 0], "y": points[:, 1], "z": np.sin(9 * points).sum(axis=1)}
    held = {"field.range": 0.5, "noise.variance": 0.01}
    inference.fit("z ~ 1", table, effects={"field": inference.Effect(model, on=["x", "y"])}, hold=held)
    # An intrinsic effect is constrained.
    walk = models.ICAR(sp.eye_array(len(points), k=1) + sp.eye_array(len(points), k=-1))
    table["step"] = np.arange(len(points))
    held = {"step.precision": 1.0, "noise.variance": 0.01}
    inference.fit("z ~ 1", table, effects={"step": walk}, hold=held)
    # Long rows of the design have kernels of their own.
    inference.fit("z ~ poly(x, 9)", table, effects={"step": walk}, hold=held)
    # So has the skewness of a posterior.
    held = {"step.precision": 1.0}
    inference.fit("I(z > 0) ~ 1", table, "binomial", effects={"step": walk}, hold=held, method="inla")


def _mesh_a_coast() -> None:
    """What only shapely leads to."""
    constrain(delaunay(np.random.default_rng(0).normal(size=(_SMALL_SIDE**2, 2))), np.empty((0, 2), np.int64))


def _sample_a_network() -> None:
    n = _SMALL_SIDE**2
    network = networks.BayesianNetwork.from_sparse(sp.eye_array(n, k=-1) / 2, 0.0, 1.0)
    network.sample(2, rng=0)
    network.query({n - 1: 0.0}).to_frame()


def _learn_a_precision() -> None:
    draws = GMRF(_lattice(_SMALL_SIDE, _SMALL_SIDE)).sample(200, rng=0)
    # The first answer's factor fills in, and the second one's doesn't.
    for penalty in (0.15, 0.45):
        learning.graphical_lasso(draws, penalty, tol=0.1)


def _serve_extras() -> None:
    """What only matplotlib and CHOLMOD lead to. Either may be missing now, and installed later."""
    matrix = as_symmetric(_lattice(_SMALL_SIDE, _SMALL_SIDE))
    factor_counts(matrix, np.arange(matrix.n))
    factor = solvers.cholesky(matrix)
    factor.analysis._allocate_fronts().adopt(factor.L, factor.permutation)


def _factor_a_batch() -> None:
    """What only JAX and PyTorch lead to."""
    J = _lattice(_SMALL_SIDE, _SMALL_SIDE).sorted_indices()
    _rules.logdet_and_gradient(Prepared(J), np.tile(J.data, (9, 1)))


_JOBS: tuple[Callable[[], None], ...] = (
    _order,
    _factor,
    _query,
    _constrain,
    _iterate,
    _propagate,
    _propagate_blocks,
    _fit,
    _mesh_a_coast,
    _sample_a_network,
    _learn_a_precision,
    _serve_extras,
    _factor_a_batch,
)
