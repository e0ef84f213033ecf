"""How the members of a batch get factored: side by side in vectors if they are small, and else one to a thread.

The first way depends only on the pattern and on the number of members, and the second gives the bits of a single call.
So no result depends on the number of threads.

Vectors take eight members at a time, on all threads, and match single calls to rounding. They serve small factors, as
of a 64 × 64 lattice. Larger ones get as many threads as memory holds factors for. With a solver other than "auto" or
"cholesky", the members are factored in turn. Points and right-hand sides that share a J share its factor.
"""

from collections.abc import Callable, Sequence

import numpy as np

from .._base.arrays import Floats
from .._native.limits import DENSE_LIMIT
from .._runtime.accuracy import MORE_OBSERVATIONS, collect_accuracy_warnings, warn_if_inaccurate
from .._runtime.memory import available_memory
from .._runtime.task_graph import parallel_map, usable_threads
from .._runtime.threads import thread_count, threads
from ..gmrf.precision import Precision
from ..solvers.batched.columns import Columns, columns_of
from ..solvers.batched.factors import Factors, task_spans
from ..solvers.choice import Automatic
from ..solvers.supernodal.factor import Analysis, Cholesky
from ..solvers.workspace import Workspace
from . import _prepared
from ._prepared import USES, Prepared, symmetric_parts

# Fewer members leave most lanes empty.
_LEAST_FOR_VECTORS = 4
# Here vectors were still twice as fast, but their list of pairs has 8 MB and takes 50 ms to make.
_MOST_FLOPS_FOR_VECTORS = 4e6
# A thread holds 128 bytes for each entry of L, and on longer chains it gains little.
_MOST_ENTRIES_FOR_VECTORS = 100_000
# A member's factor, its inverse and its copies of J, in units of the memory that the factorisation needs.
_MEMORY_PER_MEMBER = 3


def factor_each(
    pattern: Prepared,
    values: Floats,
    use_many: Callable[[slice, Factors, Floats | None], None],
    use_one: Callable[[int, Precision | float], None],
) -> None:
    """Factor the J of each row of `values`, and hand the factors on, from any thread.

    `use_many` gets a span of rows, the factors of their symmetric parts, and what those parts leave of the rows, if
    anything. Each row whose factor wasn't safe, or wasn't made that way, then goes to `use_one`, which overrules.
    """
    count = len(values)
    if count == 1:
        use_one(0, _prepared.remembered_factor(pattern, values[0]))
        return
    done = np.zeros(count, bool)
    if columns := _columns_for_vectors(pattern, count):

        def factor_span(span: slice) -> None:
            given = values[span]
            symmetric, valid = symmetric_parts(pattern, given)
            factors = Factors(columns, symmetric)
            done[span] = valid & factors.safe
            with np.errstate(all="ignore"):
                use_many(span, factors, None if symmetric is given else given - symmetric)

        parallel_map(factor_span, task_spans(columns, count))
    if not done.all():
        _factor_singly(pattern, values, np.flatnonzero(~done).tolist(), use_one)


def _factor_singly(
    pattern: Prepared, values: Floats, members: Sequence[int], use: Callable[[int, Precision | float], None]
) -> None:
    at_once = _members_at_once(pattern, len(members))
    threads_each = thread_count() // at_once
    # There are as many as threads, so one is always free. Fresh pages for each member would cost more than its flops.
    workspaces = [Workspace() for _ in range(at_once)]

    def factor_member(member: int) -> float:
        workspace = workspaces.pop()
        try:
            with threads(threads_each):
                with collect_accuracy_warnings() as errors:
                    found = _prepared.factor(pattern, values[member], workspace)
                use(member, found)
        finally:
            workspaces.append(workspace)
        return max(errors, default=0.0)

    with threads(at_once):
        errors = parallel_map(factor_member, members)
    worst = int(np.argmax(errors))
    warn_if_inaccurate(errors[worst], f"The worst is member {members[worst]} of the batch. {MORE_OBSERVATIONS}")


def _columns_for_vectors(pattern: Prepared, count: int) -> Columns | None:
    matrix = pattern._template.matrix
    # A batch with no more nodes than one small field compiles nothing either.
    if count < _LEAST_FOR_VECTORS or count * matrix.n <= DENSE_LIMIT or not _has_our_cholesky(pattern):
        return None
    if columns := pattern._batch_columns.value:
        return columns
    analysis = _sparse_analysis(pattern) or Analysis(matrix, uses=USES)
    if analysis.flops > _MOST_FLOPS_FOR_VECTORS or analysis.nnz > _MOST_ENTRIES_FOR_VECTORS:
        return None
    return pattern._batch_columns.get(lambda: columns_of(matrix, analysis.permutation))


def _members_at_once(pattern: Prepared, count: int) -> int:
    """Another solver may not bear threads, and LAPACK's small factorisations would only wait for the interpreter."""
    if not _has_our_cholesky(pattern) or not (analysis := _sparse_analysis(pattern)):
        return 1
    fitting = available_memory() // max(_MEMORY_PER_MEMBER * analysis.memory, 1)
    return usable_threads(min(count, fitting))


def _has_our_cholesky(pattern: Prepared) -> bool:
    return type(pattern._template.solver) in (Automatic, Cholesky)


def _sparse_analysis(pattern: Prepared) -> Analysis | None:
    """The analysis that single matrices use, unless they are factored densely."""
    template = pattern._template
    found = template._analysis.get(lambda: template.solver.analyze(template.matrix))
    return found if isinstance(found, Analysis) else None
