"""Tell a file's format from its content, and read it."""

import os
from pathlib import Path

from ..._base.warn import warn_ambiguous
from ..._runtime.memory import require_memory
from ...errors import InvalidInputError
from ...io._source import as_path, as_text, reading, suffix_of
from ..network import BayesianNetwork
from .assembly import Definition, assemble
from .bif import read_bif
from .bnlearn import read_bnlearn
from .gaussian_json import read_gaussian_json
from .r_objects import R_HEADER
from .unpacking import unpacked

# About the memory that each byte of text takes while it is parsed, if its numbers are short.
_TEXT_COST = 40
_NODES_SHOWN = 5


def read(path: str | os.PathLike[str]) -> BayesianNetwork:
    """Read a network from BIF, from pgmpy's Gaussian JSON, or from a ``bn.fit`` object that R saved.

    The content decides the format, and any of them may be compressed by gzip, bzip2 or xz. Nothing in a file is run as
    code, and R's files are refused if they hold functions or environments. The time is in proportion to the file and
    its tables. R's files need the extra ``rds``, and an ``.rda`` must hold one fit.

    Parameters
    ----------
    path : str or path-like
        The file, such as ``alarm.bif.gz``, ``ecoli70.json`` or ``healthcare.rds``. Once unpacked it may have 64 MiB of
        text, or 256 MiB in R's binary form.

    Returns
    -------
    BayesianNetwork
        The network. Its nodes are in the file's order, except that a child waits for its parents. States are text, in
        the file's order. Rounded probabilities are divided by their sum.

    Raises
    ------
    InvalidInputError
        If the file can't be read, is damaged or is past a limit. The message names the line, or in R's files the byte
        or the node.
    MissingExtraError
        If the file is R's and the extra ``rds`` is not installed.

    Warns
    -----
    AmbiguousInputWarning
        If bnlearn left parameters unestimated. The message says what stands in for them.

    See Also
    --------
    load : Read a network that `BayesianNetwork.save` wrote.

    Notes
    -----
    A row of probabilities is refused if its sum misses 1 by more than 0.001, unless rounding to the printed digits
    explains that, as in 0.33, 0.33, 0.33. A variance of 0 makes a deterministic node.

    In a table of data, a column of booleans stands for the states ``TRUE`` and ``FALSE``, in upper or lower case, since
    that is how pandas reads them. pandas also reads states named ``None`` or ``NA`` as missing, unless you pass it
    ``keep_default_na=False, na_values=[""]``.

    In BIF, rows are matched by their states, and a ``default`` entry serves the cases that have no row. A ``table``
    entry lists the node's first state in every case, then its second, with the last parent running fastest. Comments
    and ``property`` entries are skipped. Keywords may be in any letter case, but names must match exactly. A name may
    be quoted, and may hold spaces and punctuation, as in ``low dose``, ``>=7.5`` and ``(0, 1]``.

    bnlearn leaves NaN or NA where its data couldn't give an estimate. These stand in:

    - For parents' states that no row had, equal probabilities, as ``write.bif`` gives them, or the mean coefficients
      and variance of the node's other cases.
    - For a standard deviation alone, the mean variance of the other cases.
    - For the weight of a collinear parent, 0.

    A standard deviation of 0 is no gap, so it makes its case deterministic. bnlearn gives that to a case with a single
    row, and under ``replace.unidentifiable = TRUE`` to a case without any.

    Examples
    --------
    >>> import pathlib, tempfile, sparsegmrf as sg
    >>> text = "variable rain { type discrete [ 2 ] { yes, no }; } probability ( rain ) { table 0.2, 0.8; }"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "rain.bif")
    ...     _ = path.write_text(text)
    ...     sg.networks.read(path).parameters("rain")
    {'kind': 'discrete', 'states': ['yes', 'no'], 'probabilities': [0.2, 0.8]}
    """
    file = as_path(path)
    with reading(file):
        definitions = _definitions(file)
        network = assemble(definitions)
    _warn_of_stand_ins(file, definitions)
    return network


def _definitions(path: Path) -> list[Definition]:
    data = unpacked(path)
    if not data:
        raise InvalidInputError("it is empty, and ends at line 1.")
    if R_HEADER.match(data):
        return read_bnlearn(data)
    if suffix_of(path) in (".rds", ".rda", ".rdata") and not data.isascii():
        raise InvalidInputError("byte 0 doesn't begin a file that R's saveRDS or save wrote.")
    require_memory(_TEXT_COST * len(data), f"Reading {path}")
    text = as_text(data)
    first = text.lstrip()[:1]
    if first == "<":
        raise InvalidInputError("it is XML or HTML from line 1 on. XMLBIF isn't read, so save the network as BIF.")
    # JSON that is damaged at its start should still get JSON's error.
    if first in ("{", "[") or (suffix_of(path) == ".json" and '"cpds"' in text):
        return read_gaussian_json(text)
    return read_bif(text)


def _warn_of_stand_ins(path: Path, definitions: list[Definition]) -> None:
    notes = [f"Node {own.name!r} {note}." for own in definitions for note in own.stand_ins]
    if not notes:
        return
    shown = notes[:_NODES_SHOWN]
    if len(notes) > len(shown):
        shown.append(f"There are {len(notes) - len(shown):,} more such gaps.")
    warn_ambiguous(
        f"{path} has parameters that bnlearn couldn't estimate. {' '.join(shown)} To avoid that, fit it with more "
        "rows, fewer states or fewer arcs."
    )
