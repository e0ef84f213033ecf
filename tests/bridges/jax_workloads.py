"""Programs whose callbacks get so many values that JAX would copy them on its own threads. Run one by its name."""

import os
import sys

import numpy as np
import scipy.sparse as sp

import sparsegmrf as sg


def start_jax(cores):
    """JAX sizes its pool of threads when it starts, by the cores that the process may use."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={cores}"
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def chain(n):
    return sp.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def parallel_chains():
    jax = start_jax(cores=2)
    import numpyro

    J = chain(10_000)
    pattern = sg.bridges.jax.prepare(J)
    x = sg.GMRF(3 * J).sample(rng=0)

    def joint():
        precision = numpyro.sample("precision", numpyro.distributions.LogNormal(0, 2))
        numpyro.factor("field", sg.bridges.jax.logpdf(pattern, precision * J.data, x))

    sampler = numpyro.infer.NUTS(joint, max_tree_depth=4)
    run = numpyro.infer.MCMC(sampler, num_warmup=60, num_samples=40, num_chains=2, progress_bar=False)
    run.run(jax.random.PRNGKey(0))
    assert run.chain_method == "parallel"
    means = run.get_samples(group_by_chain=True)["precision"].mean(axis=1)
    np.testing.assert_allclose(means, [len(x) / (x @ J @ x)] * 2, rtol=0.02)


def gradient_steps():
    jax = start_jax(cores=1)
    n = 5000
    J = chain(n)
    pattern = sg.bridges.jax.prepare(J)

    def density(x, log_precision):
        return sg.bridges.jax.logpdf(pattern, jax.numpy.exp(log_precision) * J.data, x)

    gradient = jax.jit(jax.grad(density, (0, 1)))

    # The update is outside `jit`, so the next gradient waits for it, and then runs on JAX's only thread.
    def step(x, log_precision):
        by_x, by_precision = gradient(x, log_precision)
        return x + 0.01 * by_x, log_precision + 1e-5 * by_precision

    x = np.random.default_rng(0).standard_normal(n)
    log_precision = 0.0
    state = (jax.numpy.array(x), jax.numpy.array(log_precision))
    for _ in range(200):
        state = step(*state)
    for _ in range(200):
        pull = np.exp(log_precision) * (J @ x)
        log_precision += 1e-5 * (n - x @ pull) / 2
        x = x - 0.01 * pull
    np.testing.assert_allclose(state[0], x, atol=1e-9)
    np.testing.assert_allclose(state[1], log_precision)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
