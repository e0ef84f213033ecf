"""The size up to which a problem is answered without compiling a kernel.

Only the size decides, and never what is in the cache, so a call gives the same bits each time.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

# That is a field of 300 nodes, and some coefficients beside it in a fit. LAPACK factors and inverts it in about 1.5 ms.
DENSE_LIMIT = 320


def interpreted_if_small(kernel: Callable[..., Any], nodes: int) -> Callable[..., Any]:
    """The kernel, or for few nodes its Python source. It must use no intrinsic, and do little for each node."""
    # Compiled code overflows without a warning.
    return np.errstate(all="ignore")(inspect.unwrap(kernel)) if nodes <= DENSE_LIMIT else kernel
