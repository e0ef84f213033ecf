"""Fields as files. docs/formats.md describes the format."""

import os
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .._base.arrays import Integers, as_count, as_vector
from .._base.labels import Labels, as_labels
from .._base.matrix import Symmetric, as_symmetric
from .._base.vector_labels import VectorLabels
from ..errors import InvalidInputError, NotPositiveDefiniteError
from ..solvers.choice import SOLVERS, as_solver
from ..solvers.constrained.orthonormal import Contradiction
from ..solvers.constrained.subspace import Subspace
from ..solvers.interface import Solver
from .archive import Reader, Writer, reading
from .groups import with_sizes
from .history import Data, History, Link
from .information_form import InformationForm
from .normalisation import Normalisation, PseudoDeterminant
from .null_space import as_basis
from .observations import Observations
from .precision import Precision

FORMAT = "sparsegmrf field"
# Only a field with vector nodes needs the second version, so any other opens in every release.
SCALAR_VERSION = 1
VECTOR_VERSION = 2
# The format's names for the vectors of `Observations`, in the order of its fields.
_BY_ROW = {"centre": "centre", "weight": "weight", "slope": "gradient"}
# The format's name for a part's known log determinant and rank.
_DETERMINANT = "measure"


def write_history(path: str | os.PathLike[str], history: History) -> None:
    """Save the field that has this history."""
    file = Writer()
    first = history.links[0].prior.precision
    _write_labels(file, first.labels)
    entries = [_write_link(file, str(number), link) for number, link in enumerate(history.links)]
    names = {kind: name for name, kind in SOLVERS.items()}
    solver: dict[str, Any] = {"name": None, "class": type(first.solver).__name__}
    if type(first.solver) in names:
        solver = {"name": names[type(first.solver)], "settings": first.solver._arguments()}
    version = VECTOR_VERSION if isinstance(first.labels, VectorLabels) else SCALAR_VERSION
    header = {"format": FORMAT, "version": version, "solver": solver, "links": entries}
    file.json("header", header, default=lambda value: value.tolist())
    file.write(path)


def read_history(path: str | os.PathLike[str], solver: str | Solver | None) -> History:
    """The history of a saved field. Without `solver`, it gets the solver that it was saved with."""
    chosen = None if solver is None else as_solver(solver)
    with reading(path) as file:
        header = file.json("header") if "header" in file else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InvalidInputError("it is no saved field. For a matrix, use sparsegmrf.io.read_matrix.")
        if type(version := header["version"]) is not int or version not in (SCALAR_VERSION, VECTOR_VERSION):
            raise InvalidInputError(
                f"its format has version {version!r}, and this sparsegmrf reads versions {SCALAR_VERSION} and "
                f"{VECTOR_VERSION}. Upgrade sparsegmrf."
            )
        labels = as_labels(file.integers("labels") if "labels" in file else _tuples(file.json("labels.json")[:]))
        if version == VECTOR_VERSION:
            labels = _read_entries(file, labels)
        method = chosen._with_positions(labels.positions) if chosen else _stored_solver(header["solver"], len(labels))
        method = with_sizes(method, labels)
        links: list[Link] = []
        last = as_count(len(header["links"]), "the number of links", least=1) - 1
        for number, entry in enumerate(header["links"]):
            prior = _read_part(file, f"{number}.prior", entry["prior"], labels, method)
            link = Link(prior, prior)
            if number < last or entry["posterior"]:
                data = _read_data(file, str(number), prior.n)
                posterior = _read_posterior(file, f"{number}.posterior", entry["posterior"], prior, data.free)
                link = Link(prior, posterior, data)
            if number < last:
                kept = file.positions(f"{number}.kept", link.posterior.n)
                link = link._replace(kept=kept)
                labels = link.posterior.precision.labels.take(kept)
                method = link.posterior.precision.solver._restricted(kept)
            links.append(link)
        return History(links[-1], tuple(links[:-1]))


def _write_link(file: Writer, name: str, link: Link) -> dict[str, Any]:
    """Add a link's arrays to the file, and return its entry for the header."""
    entry: dict[str, Any] = {"prior": _write_part(file, f"{name}.prior", link.prior), "posterior": None}
    if link.data is not None:
        entry["posterior"] = _write_part(file, f"{name}.posterior", link.posterior)
        _write_data(file, name, link.data)
    if link.kept is not None:
        file.arrays[f"{name}.kept"] = link.kept
    return entry


def _write_data(file: Writer, name: str, data: Data) -> None:
    file.arrays[f"{name}.free"] = data.free
    file.arrays[f"{name}.values"] = data.values
    file.arrays[f"{name}.constants"] = np.array([each.constant for each in data.observations], np.float64)
    for number, observations in enumerate(data.observations):
        file.matrix(f"{name}.{number}.A", observations.A)
        for key, attribute in _BY_ROW.items():
            file.arrays[f"{name}.{number}.{key}"] = getattr(observations, attribute)


def _read_data(file: Reader, name: str, n: int) -> Data:
    free = file.positions(f"{name}.free", n)
    observations = []
    for number, constant in enumerate(file.floats(f"{name}.constants").tolist()):
        A = file.matrix(f"{name}.{number}.A", n)
        centre, weight, gradient = (file.floats(f"{name}.{number}.{key}", A.shape[0]) for key in _BY_ROW)
        observations.append(Observations(A, centre, weight, gradient, constant))
    return Data(free, file.floats(f"{name}.values", n), tuple(observations))


def _read_posterior(
    file: Reader, name: str, entry: dict[str, Any], prior: InformationForm, free: Integers
) -> InformationForm:
    before = prior.precision
    if len(free) == prior.n:
        return _read_part(file, name, entry, before.labels, before.solver, prior)
    return _read_part(file, name, entry, before.labels.take(free), before.solver._restricted(free), prior)


def _write_part(file: Writer, name: str, part: InformationForm) -> dict[str, Any]:
    """Add a prior's or a posterior's arrays to the file, and return its entry for the header."""
    subspace = part.precision.subspace
    basis = part.normalisation.basis()
    file.matrix(f"{name}.J", part.precision.matrix.csr())
    file.arrays[f"{name}.h"] = part.h
    if part.given_mode is not None:
        file.arrays[f"{name}.mode"] = part.given_mode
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
    determinant = None
    if part.normalisation.known:
        with suppress(NotPositiveDefiniteError):
            determinant = part.normalisation.logdet_and_rank()._asdict()
    flags = {"mode": part.given_mode is not None, "constraints": bool(subspace), "null_space": basis is not None}
    return flags | {_DETERMINANT: determinant}


def _read_part(
    file: Reader, name: str, entry: dict[str, Any], labels: Labels, solver: Solver, prior: InformationForm | None = None
) -> InformationForm:
    """Read a prior, or with `prior` its posterior."""
    n = len(labels)
    matrix: Symmetric = as_symmetric(file.matrix(f"{name}.J", n), f"{name}.J")
    precision = Precision(matrix, labels, solver)
    subspace = None
    if prior and prior.n == n and prior.precision.matrix.has_pattern_of(matrix):
        # The posterior shares its prior's analysis, as it did before it was saved.
        precision = prior.precision.with_matrix(prior.precision.matrix.with_data(matrix.data))
    if entry["constraints"]:
        A = file.matrix(f"{name}.A", n)
        try:
            subspace = Subspace(A, file.floats(f"{name}.e", A.shape[0]), file.floats(f"{name}.size", A.shape[0]))
        except Contradiction:
            raise ValueError("its constraints contradict each other") from None
    precision = precision.within(subspace)
    known = None
    if f"{name}.terms.data" in file:
        precision.set_terms(file.matrix(f"{name}.terms", n))
    basis = as_basis(file.matrix(f"{name}.null_space", n).T, n) if entry["null_space"] else None
    if determinant := entry[_DETERMINANT]:
        logdet = as_vector(determinant["logdet"], 1, "logdet").item()
        known = partial(PseudoDeterminant, logdet, as_count(determinant["rank"], "rank"))
    mode = file.floats(f"{name}.mode", n) if entry["mode"] else None
    root = file.matrix(f"{name}.root", n) if f"{name}.root.data" in file else None
    normalisation = Normalisation(precision, basis, known, root)
    return InformationForm(precision, file.floats(f"{name}.h", n), mode, normalisation, is_posterior=prior is not None)


def _stored_solver(entry: dict[str, Any], n: int) -> Solver:
    if entry["name"] is None:
        raise InvalidInputError(f'it was saved with a solver of the class {entry["class"]}. Pass solver=, or "auto".')
    return SOLVERS[entry["name"]]._restored(entry["settings"])._with_positions(as_labels(n).positions)


def _write_labels(file: Writer, labels: Labels) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        raise ValueError(f"{value!r} is none of those")

    if isinstance(labels, VectorLabels):
        file.arrays["entries.node"] = labels.node_of
        file.arrays["entries.component"] = labels.component
    if (values := np.asarray(labels.node_names)).dtype == np.int64:
        file.arrays["labels"] = values
        return
    try:
        file.json("labels.json", values.tolist(), default=plain)
    except ValueError as error:
        raise InvalidInputError(f"Saved labels must be integers, finite floats, text or tuples: {error}.") from None


def _read_entries(file: Reader, names: Labels) -> VectorLabels:
    """The labels of the entries of the vector nodes that have these names."""
    node = file.integers("entries.node")
    component = file.integers("entries.component")
    used, first = np.unique(node, return_index=True)
    if not np.array_equal(used, np.arange(len(names))) or (np.diff(first) < 0).any():
        raise ValueError("entries.node must number all the nodes, in the order of their first entries")
    if len(component) != len(node) or np.unique([node, component], axis=1).shape[1] < len(node):
        raise ValueError("entries.component must tell each node's entries apart")
    if (component < 0).any():
        raise ValueError("entries.component must not be negative")
    return VectorLabels(names, node, component)


def _tuples(items: list[Any]) -> list[Hashable]:
    return [tuple(_tuples(item)) if isinstance(item, list) else item for item in items]
