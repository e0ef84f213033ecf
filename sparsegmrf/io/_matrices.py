"""Read and write sparse matrices, as Matrix Market or as SciPy's .npz."""

import os
from pathlib import Path

import scipy.sparse as sp

from .._base.files import replacing
from .._base.indexes import column_order
from .._base.matrix import MatrixLike, as_finite_csr
from ..errors import InvalidInputError
from . import _market, _npz
from ._source import as_path, read_bytes, reading, suffix_of, write_bytes

# Bytes of memory for each byte of a Matrix Market file, as tracemalloc finds them on a lattice.
_MEMORY_FOR_A_BYTE = 12


def read_matrix(path: str | os.PathLike[str]) -> sp.csr_array:
    """Read a real matrix from a Matrix Market file or from SciPy's .npz.

    A symmetric file gives both triangles, entries that are listed more than once add up, and stored zeros stay.
    Nothing is ever unpickled. Reading takes time in proportion to the file's length.

    Parameters
    ----------
    path : str or path
        The file. Any name that doesn't end in .npz is read as Matrix Market, which may be gzipped.

    Returns
    -------
    scipy.sparse.csr_array
        The matrix, in canonical form and in float64.

    Raises
    ------
    InvalidInputError
        If the file is missing, cut short or damaged. The message names the line.

    Notes
    -----
    Matrix Market files may be ``coordinate`` or ``array``; ``real``, ``integer`` or ``pattern``; and ``general``,
    ``symmetric`` or ``skew-symmetric``. A symmetric file that lists a pair in both triangles is refused, because its
    couplings would double. Text is read as by `read_graph`, and the same limit holds for the rows and the columns.

    Examples
    --------
    >>> import pathlib, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "J.mtx")
    ...     sg.io.write_matrix([[2, -1], [-1, 2]], path)
    ...     sg.io.read_matrix(path).toarray().tolist()
    [[2.0, -1.0], [-1.0, 2.0]]
    """
    source = as_path(path)
    with reading(source):
        matrix = _npz.load(source) if _is_npz(source) else _market.parse(read_bytes(source, _MEMORY_FOR_A_BYTE))
        return as_finite_csr(matrix, "J")


def write_matrix(J: MatrixLike, path: str | os.PathLike[str]) -> None:
    """Write a real matrix with all its digits.

    An existing file is replaced only by a whole one, which keeps its permissions. A new file follows the umask.

    Parameters
    ----------
    J : sparse matrix or array_like, shape (m, n)
        The matrix, which must be finite but need not be square.
    path : str or path
        The file to write, which ends in .npz, .mtx or .mtx.gz. Matrix Market holds only one triangle of a matrix
        that is exactly symmetric.

    Examples
    --------
    >>> import pathlib, tempfile, sparsegmrf as sg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "J.mtx")
    ...     sg.io.write_matrix([[2, -1], [-1, 2]], path)
    ...     path.read_text().splitlines()[0]
    '%%MatrixMarket matrix coordinate real symmetric'
    """
    target = as_path(path)
    if not _is_npz(target) and suffix_of(target) != ".mtx":
        raise InvalidInputError(f"path must end in .mtx, .mtx.gz or .npz, which {target} doesn't.")
    matrix = as_finite_csr(J, "J")
    if (order := column_order(J)) is not None:
        matrix = matrix[:, order].sorted_indices()
    if _is_npz(target):
        with replacing(target) as file:
            sp.save_npz(file, matrix)
    else:
        write_bytes(target, _market.render(matrix))


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"
