"""Densities and gradients of batches of fields: beside dense PyTorch, and beside one call for each field.

Each field has its own J and its own point, and the gradient is by both. All of it is in float64.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from .orderings import least_times, table
from .workloads import canonical, lattice, mesh, shifted, squared

COUNT = 1000
SMALL = {
    "chain": lambda: shifted(lattice(64)),
    "8 × 8 lattice": lambda: shifted(lattice(8, 8)),
    "mesh": lambda: mesh(64),
    "mesh, squared": lambda: squared(mesh(64)),
    "full matrix": lambda: sp.csr_array(np.eye(64) + 0.01),
}
# The side of a lattice, and the number of fields.
LARGER = (8, 1000), (32, 128), (64, 32), (128, 16), (300, 8)


def batch_on(J, count):
    rng = np.random.default_rng(0)
    is_diagonal = np.equal(*J.tocoo().coords)
    values = rng.uniform(0.5, 2, (count, 1)) * J.data + rng.random((count, J.nnz)) * is_diagonal
    return values, rng.standard_normal((count, J.shape[0]))


def with_gradients(density, *tensors):
    import torch

    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    result = density(*leaves)
    return result.detach(), *torch.autograd.grad(result.sum(), leaves)


def dense_jobs(matrices, x):
    """They start from dense matrices and end with dense gradients, so they pay nothing for the pattern."""
    import torch

    constant = x.shape[1] * np.log(2 * np.pi)

    def energy(J, x):
        return (x[:, None] @ J @ x[:, :, None])[:, 0, 0]

    def logdet(L):
        return 2 * L.diagonal(dim1=1, dim2=2).log().sum(1)

    def by_cholesky(J, x):
        return (logdet(torch.linalg.cholesky(J)) - constant - energy(J, x)) / 2

    def by_lu(J, x):
        return (torch.logdet(J) - constant - energy(J, x)) / 2

    def by_formula(invert):
        L = torch.linalg.cholesky(matrices)
        pull = (matrices @ x[:, :, None])[:, :, 0]
        by_J = torch.baddbmm(invert(L), x[:, :, None], x[:, None], beta=0.5, alpha=-0.5)
        return (logdet(L) - constant - (pull * x).sum(1)) / 2, by_J, -pull

    def from_triangular_inverse(L):
        root = torch.linalg.solve_triangular(L, torch.eye(x.shape[1], dtype=x.dtype), upper=False)
        return root.mT @ root

    return {
        "`cholesky` with autograd": partial(with_gradients, by_cholesky, matrices, x),
        "`logdet` with autograd": partial(with_gradients, by_lu, matrices, x),
        "the gradient's formula, by `cholesky_inverse`": partial(by_formula, torch.cholesky_inverse),
        "the gradient's formula, by `solve_triangular`": partial(by_formula, from_triangular_inverse),
    }


def against_dense(name):
    import torch

    from sparsegmrf.bridges import torch as bridge

    J = canonical(SMALL[name]())
    values, x = map(torch.tensor, batch_on(J, COUNT))
    rows, columns = map(torch.tensor, J.tocoo().coords)
    matrices = torch.zeros(COUNT, *J.shape, dtype=values.dtype)
    matrices[:, rows, columns] = values
    ours = partial(with_gradients, partial(bridge.logpdf, bridge.prepare(J)), values, x)
    peers = dense_jobs(matrices, x)
    for job in peers.values():
        density, by_J, by_x = job()
        torch.testing.assert_close(ours(), (density, by_J[:, rows, columns], by_x), rtol=1e-9, atol=1e-9)
    times = least_times({"ours": ours, **peers})
    best = min(peers, key=times.get)
    shown = (milliseconds(times[job]) for job in ("ours", "`cholesky` with autograd", best))
    return [name, f"{J.nnz:,}", *shown, best, f"**{times[best] / times['ours']:.2f}**"]


def torch_jobs(J, values, x):
    import torch

    from sparsegmrf.bridges import torch as bridge

    job = partial(with_gradients, partial(bridge.logpdf, bridge.prepare(J)))
    values = torch.tensor(values)
    x = torch.tensor(x)
    return partial(job, values, x), lambda: [torch.stack(parts) for parts in zip(*map(job, values, x), strict=True)]


def jax_jobs(J, values, x):
    import jax

    from sparsegmrf.bridges import jax as bridge

    jax.config.update("jax_enable_x64", True)
    one = jax.value_and_grad(partial(bridge.logpdf, bridge.prepare(J)), (0, 1))
    arguments = jax.device_put((values, x))

    def job(compiled):
        return jax.tree.leaves(jax.block_until_ready(compiled(*arguments)))

    def in_turn(*batch):
        return jax.lax.map(lambda member: one(*member), batch)

    return partial(job, jax.jit(jax.vmap(one))), partial(job, jax.jit(in_turn))


def against_single_calls(side, count):
    J = canonical(shifted(lattice(side, side)))
    row = [f"{count:,} of {side} × {side}"]
    for make in (torch_jobs, jax_jobs):
        together, in_turn = make(J, *batch_on(J, count))
        for found, expected in zip(together(), in_turn(), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
        times = least_times({"together": together, "in turn": in_turn})
        row += [*map(milliseconds, times.values()), f"**{times['in turn'] / times['together']:.2f}**"]
    return row


def milliseconds(seconds):
    return f"{1000 * seconds:,.1f} ms"


def tables():
    columns = ["pattern", "entries", "the bridge", "dense `cholesky`", "the best dense", "which is", "best ÷ bridge"]
    title = f"The density and gradient of {COUNT:,} fields of 64 nodes, beside dense PyTorch"
    first = table(title, columns, map(against_dense, SMALL))
    columns = ["lattices", "PyTorch, as a batch", "in turn", "gain", "JAX, under `vmap`", "in turn", "gain"]
    rows = [against_single_calls(side, count) for side, count in LARGER]
    return f"{first}\n\n{table('A batch beside one call for each field', columns, rows)}"


if __name__ == "__main__":
    print(tables())
