"""Fields as files. docs/saved-fields.md describes the format."""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats, Integers, as_count, as_vector
from .._base.labels import Labels, as_labels
from .._base.matrix import Symmetric, as_symmetric
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.choice import SOLVERS, as_solver
from ..solvers.constrained.orthonormal import Contradiction
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Solver
from .archive import Reader, Writer, reading
from .history import History, Observations
from .normalisation import Normalisation, PseudoDeterminant
from .null_space import as_basis
from .precision import Precision

FORMAT, VERSION = "sparsegmrf field", 1
_BY_ROW = "centre", "weight", "slope"


class Part(NamedTuple):
    """A field without its past."""

    precision: Precision
    h: Floats
    centre: Floats | None
    normalisation: Normalisation


class Link(NamedTuple):
    """A prior, its posterior if any, and the positions that the next link's prior is the marginal of."""

    prior: Part
    posterior: tuple[Part, History] | None
    kept: Integers | None


def write_links(path: str | os.PathLike[str], links: list[Link]) -> None:
    file, first = Writer(), links[0].prior.precision
    _write_labels(file, first.labels)
    entries = [_write_link(file, str(number), link) for number, link in enumerate(links)]
    names = {kind: name for name, kind in SOLVERS.items()}
    solver: dict[str, Any] = {"name": None, "class": type(first.solver).__name__}
    if type(first.solver) in names:
        solver = {"name": names[type(first.solver)], "settings": first.solver._arguments()}
    header = {"format": FORMAT, "version": VERSION, "solver": solver, "links": entries}
    file.json("header", header, default=lambda value: value.tolist())
    file.write(path)


def read_links(path: str | os.PathLike[str], solver: str | Solver | None) -> list[Link]:
    chosen = None if solver is None else as_solver(solver)
    with reading(path) as file:
        header = file.json("header") if "header" in file else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InvalidInputError("it is no saved field. For a matrix, use sparsegmrf.io.read_matrix.")
        if type(version := header["version"]) is not int or version != VERSION:
            raise InvalidInputError(
                f"its format has version {version!r}, and this sparsegmrf reads version {VERSION}. Upgrade sparsegmrf."
            )
        labels = as_labels(file.integers("labels") if "labels" in file else _tuples(file.json("labels.json")[:]))
        method = chosen._with_positions(labels.positions) if chosen else _stored_solver(header["solver"], len(labels))
        links: list[Link] = []
        last = as_count(len(header["links"]), "the number of links", least=1) - 1
        for number, entry in enumerate(header["links"]):
            prior = _read_part(file, f"{number}.prior", entry["prior"], labels, method)
            posterior = (
                _read_posterior(file, str(number), entry, prior) if number < last or entry["posterior"] else None
            )
            kept, field = None, (posterior[0] if posterior else prior).precision
            if number < last:
                kept = file.positions(f"{number}.kept", len(field.labels))
                labels, method = field.labels.take(kept), field.solver._restricted(kept)
            links.append(Link(prior, posterior, kept))
        return links


def _write_link(file: Writer, name: str, link: Link) -> dict[str, Any]:
    entry: dict[str, Any] = {"prior": _write_part(file, f"{name}.prior", link.prior), "posterior": None}
    if link.posterior:
        part, history = link.posterior
        entry["posterior"] = _write_part(file, f"{name}.posterior", part)
        file.arrays |= {f"{name}.free": history.free, f"{name}.values": history.values}
        file.arrays[f"{name}.constants"] = np.array([data.constant for data in history.observations], np.float64)
        for number, data in enumerate(history.observations):
            file.matrix(f"{name}.{number}.A", data.A)
            file.arrays |= {f"{name}.{number}.{vector}": getattr(data, vector) for vector in _BY_ROW}
    if link.kept is not None:
        file.arrays[f"{name}.kept"] = link.kept
    return entry


def _read_posterior(file: Reader, name: str, entry: dict[str, Any], prior: Part) -> tuple[Part, History]:
    before, n = prior.precision, len(prior.h)
    free, observations = file.positions(f"{name}.free", n), []
    for number, constant in enumerate(file.floats(f"{name}.constants").tolist()):
        A = file.matrix(f"{name}.{number}.A", n)
        centre, weight, slope = (file.floats(f"{name}.{number}.{vector}", A.shape[0]) for vector in _BY_ROW)
        observations.append(Observations(A, centre, weight, slope, constant))
    history, name = History(free, file.floats(f"{name}.values", n), tuple(observations)), f"{name}.posterior"
    if len(free) == n:
        return _read_part(file, name, entry["posterior"], before.labels, before.solver, before), history
    return _read_part(
        file, name, entry["posterior"], before.labels.take(free), before.solver._restricted(free)
    ), history


def _write_part(file: Writer, name: str, part: Part) -> dict[str, Any]:
    subspace, basis, measure = part.precision.subspace, part.normalisation.basis(), None
    file.matrix(f"{name}.J", part.precision.matrix.csr())
    file.arrays[f"{name}.h"] = part.h
    if part.centre is not None:
        file.arrays[f"{name}.mode"] = part.centre
    if subspace:
        file.matrix(f"{name}.A", subspace.A)
        file.arrays |= {f"{name}.e": subspace.e, f"{name}.size": subspace.size}
    if part.precision.terms is not None:
        file.matrix(f"{name}.terms", part.precision.terms)
    if basis is not None:
        file.matrix(f"{name}.null_space", basis.T)
    if part.normalisation.root is not None:
        file.matrix(f"{name}.root", part.normalisation.root)
    # A model or the caller may know the determinant where J is too ill-conditioned to give it.
    with suppress(NotPositiveDefiniteError):
        measure = part.normalisation.known and part.normalisation.measure()._asdict()
    flags = {"mode": part.centre is not None, "constraints": bool(subspace), "null_space": basis is not None}
    return flags | {"measure": measure}


def _read_part(
    file: Reader, name: str, entry: dict[str, Any], labels: Labels, solver: Solver, relative: Precision | None = None
) -> Part:
    n = len(labels)
    matrix: Symmetric = as_symmetric(file.matrix(f"{name}.J", n), f"{name}.J")
    precision, subspace = Precision(matrix, labels, solver), None
    if relative and relative.matrix.has_pattern_of(matrix):
        precision = relative.with_matrix(relative.matrix.with_data(matrix.data))
    if entry["constraints"]:
        A = file.matrix(f"{name}.A", n)
        try:
            subspace = Subspace(A, file.floats(f"{name}.e", A.shape[0]), file.floats(f"{name}.size", A.shape[0]))
        except Contradiction:
            raise ValueError("its constraints contradict each other") from None
    precision, known = precision.within(subspace), None
    if f"{name}.terms.data" in file:
        precision.knowing(file.matrix(f"{name}.terms", n))
    basis = as_basis(file.matrix(f"{name}.null_space", n).T, n) if entry["null_space"] else None
    if measure := entry["measure"]:
        known = partial(
            PseudoDeterminant, as_vector(measure["logdet"], 1, "logdet").item(), as_count(measure["rank"], "rank")
        )
    centre = file.floats(f"{name}.mode", n) if entry["mode"] else None
    root = file.matrix(f"{name}.root", n) if f"{name}.root.data" in file else None
    return Part(precision, file.floats(f"{name}.h", n), centre, Normalisation(precision, basis, known, root))


def _stored_solver(entry: dict[str, Any], n: int) -> Solver:
    if entry["name"] is None:
        raise InvalidInputError(f'it was saved with a solver of the class {entry["class"]}. Pass solver=, or "auto".')
    return SOLVERS[entry["name"]]._restored(entry["settings"])._with_positions(as_labels(n).positions)


def _write_labels(file: Writer, labels: Labels) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        raise ValueError(f"{value!r} is none of those")

    if (values := np.asarray(labels)).dtype == np.int64:
        file.arrays["labels"] = values
        return
    try:
        file.json("labels.json", values.tolist(), default=plain)
    except ValueError as error:
        raise InvalidInputError(f"Saved labels must be integers, finite floats, text or tuples: {error}.") from None


def _tuples(items: list[Any]) -> list[Hashable]:
    return [tuple(_tuples(item)) if isinstance(item, list) else item for item in items]
