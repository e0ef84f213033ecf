"""`sparsegmrf check`: what there is to know about J before solving with it.

Nodes are counted from 0. The walk radius has six digits, or three for a J with many entries, and the last may be off by
one. If deciding definiteness needs a factor that doesn't fit in memory, that line says "unknown" and the status is 2.
"""

import argparse
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.memory import available_memory
from ..errors import TooLargeError
from ._matrix_file import add_matrix, read_precision
from ._terminal import add_command, progress

# The walk radius of a large lattice takes thousands of products with J for six digits, and a hundred or two for three.
_MANY_ENTRIES = 200_000


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "check",
        run,
        "report J's definiteness, components, walk radius and predicted cost",
        "J.mtx",
        "The exit status is 1 if J is not positive definite.",
    )
    add_matrix(parser)


def run(options: argparse.Namespace) -> int:
    with progress() as show:
        show(f"Reading {options.J}")
        J = read_precision(options.J)
        report = {"nodes": f"{J.shape[0]:,}", "edges": f"{sp.triu(J, 1).count_nonzero():,}"}
        show("Finding the components (a first run also compiles the solver)")
        report["components"] = _components(J)
        show("Finding the walk radius")
        report["walk radius"] = _walk_radius(J)
        show("Predicting the cost")
        report["predicted cost"] = _cost(J)
        show("Testing definiteness")
        status, report["definiteness"] = _definiteness(J)
    for name, value in report.items():
        print(f"{name + ':':16}{value}")
    return status


def _components(J: sp.csr_array) -> str:
    from .._base.matrix import as_symmetric
    from .._native.components import component_numbers

    sizes = np.bincount(component_numbers(as_symmetric(J)))
    if len(sizes) == 1:
        return "1"
    return f"{len(sizes):,} (nodes in the largest: {sizes.max():,}; lone nodes: {np.sum(sizes == 1):,})"


def _walk_radius(J: sp.csr_array) -> str:
    from ..graph import walk_radius

    if not (J.diagonal() > 0).all():
        return "undefined, as J's diagonal is not positive"
    digits = 3 if J.nnz > _MANY_ENTRIES else 6
    # The error is then at most half a unit of the last digit shown.
    tol = 0.5 * 10.0**-digits
    radius = walk_radius(J, tol)
    if math.isclose(radius, 1, rel_tol=tol):
        meaning = "too near 1 to tell whether J is walk-summable"
    else:
        meaning = "walk-summable" if radius < 1 else "not walk-summable"
    return f"{radius:#.{digits}g} ({meaning})"


def _cost(J: sp.csr_array) -> str:
    from ..solvers import analyze

    analysis = analyze(J)
    fits = "" if analysis.memory <= available_memory() else ", which is more than this process may use"
    return (
        f"{analysis.nnz:,} entries in the Cholesky factor, {analysis.flops:.2g} flops, "
        f"{math.ceil(analysis.memory / 1e6):,} MB{fits}"
    )


def _definiteness(J: sp.csr_array) -> tuple[int, str]:
    from ..graph import definiteness

    try:
        result = definiteness(J)
    except TooLargeError as error:
        # The rest of the report is most wanted in just this case.
        return 2, f"unknown. {error}"
    return int(not result), f"{result.kind}. {result}"
