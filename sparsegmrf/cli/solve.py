"""`sparsegmrf solve`: each node's mean and standard deviation, from J and h."""

import argparse
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InvalidInputError, UnsupportedQueryError
from ._matrix_file import add_matrix, read_precision
from ._potential import read_potential
from ._table import as_safe_text, csv_pieces, needs_quotes
from ._terminal import add_command, output_file, progress, tell

if TYPE_CHECKING:
    from ..solvers import Solver


def register(commands: Any) -> None:
    parser = add_command(
        commands,
        "solve",
        run,
        "find each node's mean and standard deviation",
        "J.mtx h.csv --output result.csv",
        "The result is CSV with the columns node, mean and std. A solver without exact variances leaves std out.",
    )
    add_matrix(parser)
    parser.add_argument(
        "h", type=Path, nargs="?", help="the potential: CSV with a column h, and optionally node (default: zero)"
    )
    parser.add_argument(
        "--solver", default="auto", metavar="NAME", help="auto (default), cholesky, cholmod, cg, petsc or gabp"
    )
    parser.add_argument("--samples", type=int, metavar="N", help="add std_estimate and std_error, from N random draws")
    parser.add_argument("--seed", type=int, metavar="S", help="for those draws (default: different on each run)")
    parser.add_argument("--output", type=Path, metavar="F", help="the CSV file to write (default: standard output)")


def run(options: argparse.Namespace) -> None:
    if options.samples is not None and options.samples < 2:
        raise InvalidInputError(f"--samples must be at least 2, not {options.samples}.")
    if options.seed is not None and (options.samples is None or options.seed < 0):
        raise InvalidInputError("--seed must be zero or more, and goes with --samples.")
    if options.output is None:
        # The labels came as UTF-8, and the locale's encoding may lack their letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        sys.stdout.writelines(_solve(options))
        return
    with output_file(options.output, options.J, options.h) as file:
        file.writelines(map(str.encode, _solve(options)))


def _solve(options: argparse.Namespace) -> Iterator[str]:
    with progress() as show:
        show("Loading the solver")
        from ..gmrf import GMRF

        solver = _solver(options.solver, show)
        show(f"Reading {options.J}")
        J = read_precision(options.J)
        labels: Sequence[Any]
        h, labels = (0.0, range(J.shape[0])) if options.h is None else read_potential(options.h, J.shape[0])
        show("Finding the mean (a first run also compiles the solver)")
        field = GMRF(J, h, labels=labels, solver=solver)
        columns = {"mean": field.mean()}
        show("Finding the variances")
        try:
            columns["std"] = field.std()
        except UnsupportedQueryError:
            ways = "--solver cholesky has them"
            if options.samples is None:
                ways += ", and --samples N estimates them"
            tell(f"std is left out, as {options.solver} has no exact variances for this J. {ways}.")
        if options.samples:
            variance, error = field.estimate_var(options.samples, options.seed)
            columns["std_estimate"] = variance**0.5
            columns["std_error"] = error / (2 * columns["std_estimate"])
    nodes = labels if isinstance(labels, range) else _as_text(labels)
    rows = zip(nodes, *(column.tolist() for column in columns.values()), strict=True)
    quote_text = not isinstance(nodes, range) and any(map(needs_quotes, nodes))
    return csv_pieces(["node", *columns], rows, quote_text)


def _as_text(labels: Sequence[Any]) -> list[str]:
    safe = list(map(as_safe_text, labels))
    if changed := [label for label, text in zip(labels, safe, strict=True) if label != text]:
        tell(f"labels that a spreadsheet would run, such as {changed[0]!r}, are written with an apostrophe before them")
    return safe


def _solver(name: str, show: Callable[[str], None]) -> "Solver":
    from ..solvers import BeliefPropagation, ConjugateGradient
    from ..solvers.choice import SOLVERS

    if name not in SOLVERS:
        raise InvalidInputError(f"--solver must be one of {', '.join(SOLVERS)}, not {name!r}.")
    if iterative := {"gabp": BeliefPropagation, "cg": ConjugateGradient}.get(name):
        return iterative(callback=lambda step, residual: show(f"Iteration {step}, residual {residual:.1e}"))
    return SOLVERS[name]()
