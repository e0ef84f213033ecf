"""SciPy's .npz, through SciPy, which never unpickles."""

import zipfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from .._runtime.memory import require_memory
from ..errors import GMRFError, InvalidInputError
from ._source import require_within_limit


def load(path: Path) -> sp.sparray:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
                    raise InvalidInputError(
                        "it holds no matrix from scipy.sparse.save_npz. For a saved field, use sparsegmrf.load."
                    )
                require_memory(4 * sum(member.file_size for member in archive.infolist()), f"Reading {path}")
            file.seek(0)
            matrix = sp.load_npz(file)
            require_within_limit(max(matrix.shape), "its shape", "rows or columns")
            # SciPy's conversions follow these arrays without looking.
            if hasattr(matrix, "indptr"):
                matrix.check_format(full_check=True)
                if (np.diff(matrix.indptr) < 0).any():
                    raise ValueError("indptr must not fall")
            if matrix.dtype.kind not in "biuf":
                raise InvalidInputError(f"its values are of type {matrix.dtype}, but they must be real.")
        except GMRFError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and SciPy answer damage with a dozen types between them
            raise InvalidInputError(f"it is cut short or damaged ({error}).") from None
    return matrix
