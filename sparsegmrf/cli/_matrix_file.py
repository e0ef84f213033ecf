"""The argument J that `solve` and `check` share."""

import argparse
from pathlib import Path

import scipy.sparse as sp

from .._base.matrix import as_symmetric
from .._runtime.memory import require_memory
from ..errors import InvalidInputError

# The least that either command holds for a node. A short file can claim many nodes that have no entry.
_BYTES_FOR_A_NODE = 300


def add_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("J", type=Path, help="the information (precision) matrix: Matrix Market, or SciPy's .npz")


def read_precision(path: Path) -> sp.csr_array:
    from ..io import read_matrix

    matrix = read_matrix(path)
    require_memory(_BYTES_FOR_A_NODE * matrix.shape[0], f"A field of {matrix.shape[0]:,} nodes")
    if not matrix.shape[0]:
        raise InvalidInputError(f"{path} holds a matrix without rows.")
    try:
        return as_symmetric(matrix).csr()
    except InvalidInputError as error:
        message, triangle, _ = str(error).partition(" Mirror it with")
        hint = " In a Matrix Market file, write `symmetric` for `general` in line 1." if triangle else ""
        counted = " (Nodes are counted from 0.)" if "J[" in message else ""
        raise InvalidInputError(f"In {path}, {message}{counted}{hint}") from None
