"""Sparse log densities, log determinants and solves for PyTorch, under autograd and `torch.func`.

`pattern` is a SciPy sparse matrix, or what `prepare` made of one. The last axis of `values` holds its stored entries in
canonical CSR order, with both triangles, and each has its own gradient. Leading axes are batches, and they broadcast.
The work runs on the CPU, and in 64 bits. Results have the dtype and the device of the tensors that were given.

- Among several float types, the result has the widest. Tensors on an accelerator are copied to the CPU and back.
- A J counts as symmetric to within 1e-3 · √(JᵢᵢJⱼⱼ). `logpdf` and `logdet` take its symmetric part, and `solve` takes
  it as given.
- Under `no_grad` and `inference_mode`, no selected inverse is computed.
- After a change in place, `backward` raises PyTorch's usual error, unless the bridge had to copy the tensor. Then the
  gradient is that of the old numbers.
- Under `torch.compile` each call is a break in the graph, so ``fullgraph=True`` fails.
- ``is_grads_batched`` and ``jacobian(vectorize=True)`` fail for `solve`. Use `torch.func.jacrev`.
- `sg.threads` and ``OMP_NUM_THREADS`` limit the factorisations. `torch.set_num_threads` doesn't.

Second derivatives of `logpdf` are exact if they are at least once by `x` or `mean`. So are those of `solve`, except for
forward mode over forward mode that involves the values. Any other raises `UnsupportedQueryError`.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._base.arrays import as_floats
from .._base.extras import import_extra
from ..errors import InvalidInputError
from ..gmrf.observations import LOG_TWO_PI
from ..solvers.interface import Solver
from ._prepared import Prepared

if TYPE_CHECKING:
    from torch import Tensor

torch = import_extra("torch", "torch", "The PyTorch bridge")

from ._functions import LogDeterminant, Solve, needs_gradient, product  # noqa: E402

__all__ = ["Prepared", "logdet", "logpdf", "prepare", "solve"]

Pattern: TypeAlias = Prepared | sp.sparray | sp.spmatrix


@torch.compiler.disable
def prepare(pattern: Pattern, solver: str | Solver = "auto") -> Prepared:
    """Analyse a pattern once, for all the calls that use it.

    Calls with the same single matrix then also share one factor. A bare matrix is analysed anew for each call.

    Parameters
    ----------
    pattern : SciPy sparse matrix or Prepared, shape (n, n)
        A symmetric pattern that stores the whole diagonal. Its values are ignored, and a `Prepared` is returned as it
        is.
    solver : str or Solver, default "auto"
        The solver that factors J, as for `sparsegmrf.GMRF`.

    Returns
    -------
    Prepared
        The pattern, to be passed to `logpdf`, `logdet` and `solve`.

    Examples
    --------
    >>> import scipy.sparse as sp
    >>> from sparsegmrf.bridges import torch as bridge
    >>> bridge.prepare(sp.csr_array([[2.0, -1.0], [-1.0, 1.0]]))
    Prepared(2 nodes, 4 entries)
    """
    return pattern if isinstance(pattern, Prepared) else Prepared(pattern, solver)


@torch.compiler.disable
def logpdf(
    pattern: Pattern,
    values: "Tensor | ArrayLike",
    x: "Tensor | ArrayLike",
    mean: "Tensor | ArrayLike | None" = None,
    *,
    strict: bool = True,
) -> "Tensor":
    """Evaluate the Gaussian log density ½ (ln det J − n ln 2π − (x − mean)ᵀ J (x − mean)).

    With its gradient it costs about three factorisations for each J, however many points share that J.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : Tensor or array_like of shape (..., entries)
        Each J's stored entries, of both triangles, in canonical CSR order.
    x : Tensor or array_like of shape (..., n)
        The points.
    mean : float, Tensor or array_like of shape (..., n), optional
        The mean. The default is 0.
    strict : bool, default True
        Whether a bad J raises. If not, the density is −inf where J isn't positive definite, and NaN where it isn't
        finite and symmetric.

    Returns
    -------
    torch.Tensor
        The log densities, in the shape to which the leading axes broadcast.

    Raises
    ------
    NotPositiveDefiniteError
        If a J is indefinite or singular. The error names the first such member, and holds a witness.

    Examples
    --------
    >>> import scipy.sparse as sp, torch
    >>> from sparsegmrf.bridges import torch as bridge
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> x = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> bridge.logpdf(J, J.data, x).backward()
    >>> x.grad
    tensor([ 1., -2.])
    """
    pattern, entries = _checked(pattern, values)
    n = len(pattern._diagonal)
    points = _real(x, "x")
    centre = _real(0.0 if mean is None else mean, "mean")
    if points.shape[-1:] != (n,) or centre.shape[-1:] not in ((), (n,)):
        shapes = f"{tuple(points.shape)} and {tuple(centre.shape)}"
        raise InvalidInputError(f"x and mean must have shape (..., {n}), not {shapes}.")
    _require_broadcasting(values=entries.shape[:-1], x=points.shape[:-1], mean=centre.shape[:-1])
    residual = points if mean is None else points - centre
    energy = (residual * product(pattern, entries, residual)).sum(-1)
    return _like(0.5 * (_logdet(pattern, entries, strict) - n * LOG_TWO_PI - energy), values, x, mean)


@torch.compiler.disable
def logdet(pattern: Pattern, values: "Tensor | ArrayLike", *, strict: bool = True) -> "Tensor":
    """Evaluate ln det J, whose gradient by the values is J⁻¹ at the stored entries.

    It costs a factorisation for each J, and also a selected inverse if the values require a gradient.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : Tensor or array_like of shape (..., entries)
        Each J's stored entries, of both triangles, in canonical CSR order.
    strict : bool, default True
        Whether a J that isn't finite, symmetric and positive definite raises. If not, it gives NaN.

    Returns
    -------
    torch.Tensor
        The log determinants, in the shape of the leading axes.

    Raises
    ------
    NotPositiveDefiniteError
        If a J is indefinite or singular. The error names the first such member, and holds a witness.

    Examples
    --------
    >>> import scipy.sparse as sp, torch
    >>> from sparsegmrf.bridges import torch as bridge
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> bridge.logdet(J, torch.tensor([[2.0, -1.0, -1.0, 1.0], [2.0, 0.0, 0.0, 3.0]])).exp()
    tensor([1., 6.])
    """
    result = _logdet(*_checked(pattern, values), strict)
    return _like(result.masked_fill(result == -np.inf, np.nan), values)


@torch.compiler.disable
def solve(pattern: Pattern, values: "Tensor | ArrayLike", b: "Tensor | ArrayLike", *, strict: bool = True) -> "Tensor":
    """Solve Jx = b, differentiably in both J and b.

    It costs a factorisation for each J, and a solve. Its gradient costs one more solve, for which a batch is factored
    again.

    Parameters
    ----------
    pattern : Prepared or SciPy sparse matrix, shape (n, n)
        Where J has entries.
    values : Tensor or array_like of shape (..., entries)
        Each J's stored entries, of both triangles, in canonical CSR order.
    b : Tensor or array_like of shape (n,), (..., n) or (..., n, k)
        The right-hand sides, read as by `torch.linalg.solve`. They are vectors if their shape is (n,), or exactly the
        leading axes of `values` and then n. Otherwise they are the columns of matrices, whose leading axes broadcast.
        So any other batch of vectors needs ``b[..., None]``.
    strict : bool, default True
        Whether a J that isn't finite, symmetric and positive definite raises. If not, it gives NaN.

    Returns
    -------
    torch.Tensor
        J⁻¹b, of shape (..., n) for vectors and (..., n, k) for matrices.

    Raises
    ------
    NotPositiveDefiniteError
        If a J is indefinite or singular. The error names the first such member, and holds a witness.

    Examples
    --------
    >>> import scipy.sparse as sp, torch
    >>> from sparsegmrf.bridges import torch as bridge
    >>> J = sp.csr_array([[2.0, -1.0], [-1.0, 1.0]])
    >>> bridge.solve(J, J.data, torch.ones(2))
    tensor([2., 3.])
    """
    pattern, entries = _checked(pattern, values)
    n = len(pattern._diagonal)
    right_side = _real(b, "b")
    batch = tuple(entries.shape[:-1])
    is_vector = right_side.shape in ((n,), (*batch, n))
    columns = right_side[..., None] if is_vector else right_side
    if columns.shape[-2:-1] != (n,):
        raise InvalidInputError(
            f"b must have shape {f'{(*batch, n)}, ' if batch else ''}({n},) or (..., {n}, k), not "
            f"{tuple(right_side.shape)}. For other batches of vectors, pass b[..., None]."
        )
    _require_broadcasting(values=batch, b=columns.shape[:-2])
    x = Solve.apply(pattern, entries, columns, strict)
    return _like(x[..., 0] if is_vector else x, values, b)


def _logdet(pattern: Prepared, values: "Tensor", strict: bool) -> "Tensor":
    return LogDeterminant.apply(pattern, values, strict, needs_gradient(values))[0]


def _checked(pattern: Pattern, values: Any) -> tuple[Prepared, "Tensor"]:
    pattern = prepare(pattern)
    entries = _real(values, "values")
    if entries.shape[-1:] != pattern.rows.shape:
        raise InvalidInputError(
            f"values must have shape (..., {len(pattern.rows)}), one for each stored entry of both triangles, not "
            f"{tuple(entries.shape)}."
        )
    return pattern, entries


def _real(given: Any, name: str) -> "Tensor":
    """A float64 tensor on the CPU. Autograd takes the gradient back to the caller's dtype and device."""
    if not isinstance(given, torch.Tensor):
        if isinstance(given, list | tuple) and any(isinstance(item, torch.Tensor) for item in given):
            raise InvalidInputError(f"{name} must be one tensor, not a sequence of them. Join them with torch.stack.")
        return torch.from_numpy(as_floats(given, name).copy())
    if given.is_complex():
        raise InvalidInputError(f"{name} must be real, but it is complex.")
    if given.layout != torch.strided:
        raise InvalidInputError(f"{name} must be a dense tensor, but its layout is {given.layout}.")
    if given.is_meta:
        raise InvalidInputError(f"{name} must hold numbers, but it is on the meta device.")
    # Some devices have no float64, so the move comes first.
    return given.cpu().double()


def _like(result: "Tensor", *arguments: Any) -> "Tensor":
    """The result in the widest float type among the tensors, and on an accelerator if one of them is."""
    tensors = [given for given in arguments if isinstance(given, torch.Tensor)]
    dtypes = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), result.device)
    return result.to(reduce(torch.promote_types, dtypes or [result.dtype])).to(device)


def _require_broadcasting(**batches: tuple[int, ...]) -> None:
    try:
        np.broadcast_shapes(*batches.values())
    except ValueError:
        shapes = ", ".join(f"{tuple(shape)} for {name}" for name, shape in batches.items())
        raise InvalidInputError(f"The leading axes must broadcast, but they are {shapes}.") from None
