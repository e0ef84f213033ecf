"""Loading PETSc, and keeping MPI's ranks in step when something goes wrong."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ..._base.arrays import Floats, inner
from ..._base.extras import import_extra
from ...errors import GMRFError, InvalidInputError

# PETSc isn't safe for threads.
LOCK = threading.RLock()


@cache
def libraries() -> tuple[Any, Any]:
    """PETSc and MPI. PETSc reads its options from the command line, unless the caller has already started it."""
    mpi = import_extra("mpi4py.MPI", "petsc", "PETSc")
    if "petsc4py.PETSc" not in sys.modules:
        import_extra("petsc4py", "petsc", "PETSc").init(_options_in(sys.argv))
    petsc = import_extra("petsc4py.PETSc", "petsc", "PETSc")
    # Vectors share the memory of our arrays, which any other kind of PETSc would copy, and leave as they were.
    if (scalar := np.dtype(petsc.ScalarType)) != np.float64:
        raise InvalidInputError(
            f"This PETSc was built for {scalar} numbers, and sparsegmrf needs one for real numbers in double "
            'precision. Install conda-forge\'s "petsc=*=real*", or use solver="cg".'
        )
    return petsc, mpi


def _options_in(arguments: list[str]) -> list[str]:
    """Only those like -ksp_view, with their values, since PETSc would complain of the program's own."""
    kept = arguments[:1]
    wanted = False
    for word in arguments[1:]:
        if is_option := re.match(r"--|-[A-Za-z]", word):
            wanted = bool(re.fullmatch(r"-(\w+_\w+|info|help)", word))
        kept += [word] * wanted
        wanted = wanted and bool(is_option)
    return kept


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """If the block, which must not communicate, raises on any rank, all raise the error of the first such rank."""
    failure: Exception | None = None
    try:
        yield
    except Exception as error:
        if comm.size == 1:
            raise
        failure = error if isinstance(error, GMRFError) else GMRFError(f"{type(error).__name__}: {error}")
    for rank, found in enumerate(comm.allgather(failure)):
        if found is not None:
            found.args = (f"On rank {rank}: {found}",)
            raise found


def dot(comm: Any, a: Floats, b: Floats) -> float:
    # Every rank adds the same numbers in the same order, and so takes the same branches.
    return float(sum(comm.allgather(inner(a, b))))


def own_generator(comm: Any, generator: np.random.Generator) -> np.random.Generator:
    """Ranks that were given one seed must not draw the same noise."""
    return np.random.default_rng([int(generator.integers(2**63)), comm.rank])


@cache
def abort_on_uncaught_errors() -> None:
    """Otherwise a rank that dies waits in MPI's clean-up, while the others wait for it."""
    report = sys.excepthook
    process = os.getpid()

    def abort(*error: Any) -> None:
        report(*error)
        sys.stderr.flush()
        if os.getpid() == process and not hasattr(sys, "ps1"):
            # At the abort, mpiexec drops what it hasn't yet read of stderr, and MPI has no call to wait for that.
            time.sleep(1)
            libraries()[1].COMM_WORLD.Abort(1)

    sys.excepthook = abort
