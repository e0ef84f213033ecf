"""The PyTorch bridge against finite differences and PyTorch's own dense algebra."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import sparsegmrf as sg
from sparsegmrf.bridges import _rules
from tests.api import signature
from tests.backends import require
from tests.matrices import check_witness, grid, random_definite
from tests.members import canonical, dense_members, members_like

torch = require("torch")
bridge = sg.bridges.torch
func = torch.func
close = partial(torch.testing.assert_close, rtol=1e-9, atol=1e-10)
# PyTorch's forward mode and its compiler use parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*:DeprecationWarning")

N = 6
J = canonical(random_definite(N, 3, 0))
PATTERN = bridge.prepare(J)
logpdf, logdet, solve = (partial(function, PATTERN) for function in (bridge.logpdf, bridge.logdet, bridge.solve))


def members(*shape, like=J):
    return torch.tensor(members_like(like, *shape), requires_grad=True)


def normal(*shape):
    return torch.tensor(np.random.default_rng(shape).standard_normal(shape), requires_grad=True)


def dense(values, like=J):
    n = like.shape[0]
    rows, columns = like.tocoo().coords
    places = torch.tensor(rows * n + columns, dtype=torch.int64)
    return (
        torch.zeros(*values.shape[:-1], n * n, dtype=values.dtype).index_add(-1, places, values).unflatten(-1, (n, n))
    )


def dense_logpdf(values, x, mean=0.0, like=J):
    matrices = dense(values, like)
    residual = x - mean
    energy = (residual[..., None] * matrices * residual[..., None, :]).sum((-1, -2))
    # The forward mode of `torch.logdet` gives NaN under `vmap`.
    L = torch.linalg.cholesky_ex((matrices + matrices.mT) / (4 * np.pi)).L
    return L.diagonal(0, -1, -2).log().sum(-1) - energy / 2


def dense_solve(values, b, like=J):
    # The forward mode of `torch.linalg.solve` has had wrong second derivatives.
    return torch.linalg.inv(dense(values, like)) @ b


def check_same(ours, theirs, *arguments):
    """The result, and the gradients of a function of it."""
    results = ours(*arguments), theirs(*arguments)
    close(*results)
    close(*(torch.autograd.grad(result.sin().sum(), arguments) for result in results))


def test_the_names_are_pinned():
    assert {name: signature(getattr(bridge, name)) for name in bridge.__all__[1:]} == {
        "logdet": "(pattern, values, *, strict=True)",
        "logpdf": "(pattern, values, x, mean=None, *, strict=True)",
        "prepare": "(pattern, solver='auto')",
        "solve": "(pattern, values, b, *, strict=True)",
    }


@pytest.mark.parametrize("batch", [(), (2, 1), (12,)])
def test_gradcheck(batch):
    # The last batch goes into vectors.
    check = partial(torch.autograd.gradcheck, check_forward_ad=True, fast_mode=batch == (12,))
    values = members(*batch)
    assert check(logdet, [values])
    assert check(logpdf, [values, normal(*batch, N), normal(N)])
    assert check(solve, [values, normal(*batch, N)])
    assert check(solve, [values, normal(N, 2)])
    assert torch.autograd.gradgradcheck(solve, [values, normal(N, 2)], check_fwd_over_rev=True, fast_mode=True)


@pytest.mark.parametrize("like", [J, canonical(grid(9, 9))])
@pytest.mark.parametrize(
    ("of_values", "of_points"),
    [((), ()), ((), (3,)), ((13,), ()), ((4, 1), (3,)), ((3,), (2, 1)), ((0,), ()), ((), (0,))],
)
def test_batches_broadcast(like, of_values, of_points):
    n = like.shape[0]
    values = members(*of_values, like=like)
    arguments = values, normal(*of_points, n), normal(n)
    check_same(partial(bridge.logpdf, like), partial(dense_logpdf, like=like), *arguments)
    check_same(partial(bridge.logdet, like), lambda values: torch.logdet(dense(values, like)), values)
    check_same(partial(bridge.solve, like), partial(dense_solve, like=like), values, normal(*of_points, n, 2))


@pytest.mark.parametrize("shape", [(N,), (3, N), (N, N), (N, 3), (3, N, 1), (2, 1, N, 4)])
def test_right_hand_sides_are_read_as_by_pytorch(shape):
    check_same(solve, lambda values, b: torch.linalg.solve(dense(values), b), members(3), normal(*shape))
    check_same(solve, lambda values, b: torch.linalg.solve(dense(values), b), members(N), normal(N, N))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: func.vmap(func.grad(lambda *given: f(*given).sum(), (0, 1))),
        lambda f: func.grad(lambda *given: func.vmap(f)(*given).sin().sum(), (0, 1)),
        lambda f: func.vmap(f, (0, None)),
        lambda f: func.vmap(f, (None, 0)),
        lambda f: func.vmap(func.vmap(f, (0, None)), (None, 0)),
        lambda f: lambda values, x: func.vmap(f, 1)(torch.stack([values, 2 * values]), x.T),
        lambda f: func.jacrev(f, (0, 1)),
        lambda f: func.jacfwd(f, (0, 1)),
        lambda f: func.vmap(func.jacfwd(f)),
        lambda f: func.hessian(lambda *given: f(*given).sin().sum(), 1),
        lambda f: func.jacfwd(func.jacfwd(lambda *given: f(*given).sin().sum(), 1), 1),
        lambda f: func.jacrev(func.jacrev(f, 1), 0),
        lambda f: func.jacfwd(func.jacrev(f, 0), 1),
    ],
)
def test_the_transformations_of_torch_func(transform):
    arguments = members(3).detach(), normal(3, N).detach()
    close(transform(logpdf)(*arguments), transform(dense_logpdf)(*arguments))
    ours, theirs = (transform(lambda values, x, f=f: f(values, x[..., None])) for f in (solve, dense_solve))
    close(ours(*arguments), theirs(*arguments))


def test_vmap_makes_one_call_for_the_density_and_its_gradient(monkeypatch):
    shapes = []
    factor_each = _rules.factor_each
    monkeypatch.setattr(_rules, "factor_each", lambda *given: shapes.append(given[1].shape) or factor_each(*given))
    values = members(20)
    func.vmap(func.grad(logdet))(values)
    func.grad(lambda values: func.vmap(logdet)(values).sum())(values)
    logdet(values).sum().backward()
    assert shapes == [(20, J.nnz)] * 3


@pytest.mark.parametrize("inner", [func.jacrev, func.jacfwd])
@pytest.mark.parametrize("outer", [func.jacrev, func.jacfwd])
def test_a_second_derivative_is_right_or_raises(outer, inner):
    values = members().detach()
    x = normal(N, 1).detach()
    for function in (logdet, lambda values: logpdf(values, x[:, 0]), lambda values: func.vmap(logdet)(values[None])):
        with pytest.raises(sg.UnsupportedQueryError, match="second derivative"):
            outer(inner(function))(values)
    if outer is inner is func.jacfwd:
        with pytest.raises(sg.UnsupportedQueryError, match="forward mode over forward mode"):
            outer(inner(solve))(values, x)
    else:
        close(outer(inner(solve))(values, x), func.jacrev(func.jacrev(dense_solve))(values, x))


def test_a_second_backward_pass_raises():
    values = members(2)
    x = normal(N)
    by_values, by_x = torch.autograd.grad(logpdf(values, x).sum(), (values, x), create_graph=True)
    close(torch.autograd.grad(by_x[0], x, retain_graph=True)[0], -dense(values).sum(0)[0])
    with pytest.raises(sg.UnsupportedQueryError, match="second derivative"):
        by_values.sum().backward()
    with pytest.raises(sg.UnsupportedQueryError, match="second derivative"):
        torch.autograd.functional.hessian(logdet, values[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_narrow_floats_are_worked_on_in_64_bits(dtype):
    values = members(3).detach().to(dtype).requires_grad_()
    x = normal(N).detach().to(dtype)
    expected = dense_logpdf(values.double(), x.double())
    found = logpdf(values, x)
    torch.testing.assert_close(found, expected.to(dtype))
    torch.testing.assert_close(*(torch.autograd.grad(result.sum(), values) for result in (found, expected)))
    assert solve(values, np.ones(N)).dtype == logdet(values).dtype == dtype
    assert logpdf(values, x.double()).dtype == logpdf(J.data, torch.arange(N)).dtype == torch.float64


def test_tensors_may_have_any_strides():
    values = members(24).detach().T.contiguous().T[::2].requires_grad_()
    x = normal(N, 12).T
    check_same(logpdf, dense_logpdf, values, x)
    check_same(solve, dense_solve, values[0].expand(12, -1), x[:, :, None].expand(-1, -1, 2))
    close(logdet(J.data[::-1].copy()[::-1]), logdet(J.data.tolist()))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients_nothing_is_inverted(mode, monkeypatch):
    monkeypatch.delattr(_rules, "logdet_and_gradient")
    values = members(12)
    with mode():
        found = logpdf(values, solve(values, np.ones(N)))
        close(found, dense_logpdf(values, torch.linalg.solve(dense(values), torch.ones(N).double())))
    assert not found.requires_grad


@pytest.mark.parametrize("batch", [(), (12,)])
def test_changes_and_other_calls_before_the_backward_pass(batch):
    for ours, theirs in (logdet, lambda values: torch.logdet(dense(values))), (solve, dense_solve):
        others = [normal(N, 1)] if ours is solve else []
        values = members(*batch)
        result = ours(values, *others).sum()
        ours(2 * values, *others)
        expected = torch.autograd.grad(theirs(values, *others).sum(), values)
        for _ in range(2):
            found = torch.autograd.grad(result, values, retain_graph=True)
            close(found, expected)
            found[0].zero_()
        with torch.no_grad():
            values *= 2
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.backward()
        close(ours(values, *others), theirs(values, *others))


def test_a_bad_member_is_named_or_else_rejected():
    values = members(3, 4).detach()
    values[1, 2] *= -1
    values.requires_grad_()
    x = normal(N)
    for call in (logdet, partial(logpdf, x=x), partial(solve, b=normal(5, 1, 1, N, 2)), func.vmap(logdet)):
        with pytest.raises(sg.NotPositiveDefiniteError, match=r"values\[1, 2\]") as caught:
            call(values)
        check_witness(dense_members(J, values[1, 2].detach().numpy()), caught.value)
    bad = torch.arange(12).reshape(3, 4) == 6
    found = logpdf(values, x, strict=False)
    close(found, dense_logpdf(values, x).masked_fill(bad, -np.inf))
    close(*(torch.autograd.grad(result.sum(), values) for result in (found[~bad], dense_logpdf(values[~bad], x))))
    close(logdet(values, strict=False).isnan(), bad)
    close(solve(values, x, strict=False).isnan().all(-1), bad)
    close(solve(members(2), [[1.0] * N, [np.nan] * N]).isnan().any(-1), torch.tensor([False, True]))


def test_bad_input_is_named():
    pair = sp.csr_array([[2.0, -1], [-1, 2]])
    good = torch.tensor(pair.data)
    for call, message in [
        (lambda: bridge.logdet(pair, [2.0, -1, 2]), r"shape \(..., 4\)"),
        (
            lambda: bridge.logdet(pair, [pair.data, [2, -1, 0, 2]]),
            r"values\[1\] must be symmetric, but J\[0, 1\] is -1",
        ),
        (lambda: bridge.solve(pair, [2, -1, -1, np.nan], [1, 1]), r"values must be finite, but J\[1, 1\] is nan"),
        (lambda: bridge.logdet(pair, good + 0j), "real"),
        (lambda: bridge.logdet(pair, good.to_sparse()), "dense tensor"),
        (lambda: bridge.logdet(pair, good.to("meta")), "meta device"),
        (lambda: bridge.logdet(pair, [good, good]), "torch.stack"),
        (lambda: bridge.logdet(torch.eye(2), good), "SciPy sparse"),
        (lambda: bridge.logpdf(pair, good, np.ones(3)), r"shape \(..., 2\)"),
        (lambda: bridge.logpdf(pair, good.expand(3, 4), np.ones((5, 2))), r"\(3,\) for values, \(5,\) for x"),
        (lambda: bridge.solve(pair, good, np.ones((5, 2))), r"b\[..., None\]"),
        (lambda: bridge.solve(pair, good, 1.0), r"shape \(2,\) or"),
        (lambda: bridge.solve(pair, good.expand(3, 4), np.ones((5, 2, 1))), r"\(3,\) for values, \(5,\) for b"),
    ]:
        with pytest.raises(sg.InvalidInputError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor")
def test_compiled_code_calls_the_bridge_as_it_is():
    def step(logpdf, solve, values, x):
        loss = logpdf(3 * values, solve(2 * values, x[:, None])[..., 0].tanh()).sum()
        return loss, torch.autograd.grad(loss, (values, x))

    compiled = torch.compile(partial(step, logpdf, solve), backend="aot_eager")
    for count in (3, 12):
        arguments = members(count), normal(N)
        close(compiled(*arguments), step(dense_logpdf, dense_solve, *arguments))
