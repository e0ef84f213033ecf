"""method="inla" beside the default method on the two large fits, and beside NumPyro's NUTS on a map of 3,000 regions.

NUTS gets the usual non-centred BYM2 model, with the pairwise-difference prior and a soft sum to zero, the same priors
and double precision. It runs one chain, as two at once would share the cores that our fit has. Its time is that of the
warm-up, without compiling, plus that of its draws scaled to 400 effective ones of the worse hyperparameter.

Our means of both hyperparameters are checked against its draws.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import scipy.sparse as sp

import sparsegmrf as sg

from .fit_jobs import problem
from .orderings import table
from .workloads import mesh

REGIONS = 3000
EFFECTIVE = 400
WARM_UP = 500
DRAWS = 15_000
ROUNDS = 3
WORKLOADS = {"icar": "A Poisson ICAR fit, 100,000 regions", "matern": "A Gaussian Matérn fit, 100,000 vertices"}


def timed(job, **options):
    start = time.perf_counter()
    return job(**options), time.perf_counter() - start


def large_fit(name):
    """It runs in a process of its own, for the peak memory. The first fit loads the kernels."""
    run, truth = problem(name)
    run(hold=truth, method="inla").loo()
    default = timed(run)[1]
    fit, whole = timed(run, method="inla")
    leaving_out = timed(fit.loo)[1]
    for key, value in truth.items():
        assert 1e-4 < fit.marginal(key).cdf(value) < 1 - 1e-4
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    ratios = f"**{whole / default:.2f}**", f"{peak:.2f} GB", f"**{leaving_out / whole:.3f}**"
    return [WORKLOADS[name], f"{default:.2f} s", f"{whole:.2f} s", *ratios]


def disease_map():
    rng = np.random.default_rng(0)
    W = -sp.triu(mesh(REGIONS), 1)
    W = sp.csr_array(W + W.T)
    frame = pd.DataFrame({"region": np.arange(REGIONS), "x": rng.standard_normal(REGIONS)})
    frame["E"] = rng.uniform(2, 30, REGIONS)
    effect = sg.models.BYM2(W).field(precision=6.0, phi=0.7).sample(rng=rng)[:REGIONS]
    frame["y"] = rng.poisson(frame["E"] * np.exp(0.2 * frame["x"] + effect))
    return W, frame


def our_posterior(W, frame):
    priors = {"region.precision": sg.inference.PC(1.0, 0.01), "region.phi": lambda phi: 0.0}
    effects = {"region": sg.models.BYM2(W)}
    return sg.fit("y ~ x", frame, "poisson", exposure="E", effects=effects, priors=priors, method="inla")


def nuts(W, frame, draws):
    """The draws of sigma and phi, and the seconds of the warm-up and of the draws."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import initialize_model

    jax.config.update("jax_enable_x64", True)
    first, second = sp.triu(W).nonzero()
    scale = np.exp(np.log(sg.models.ICAR(W, scaled=False).field().var()).mean())
    x, log_expected, y = frame["x"].to_numpy(), np.log(frame["E"].to_numpy()), frame["y"].to_numpy()

    def model():
        beta = numpyro.sample("beta", dist.ImproperUniform(dist.constraints.real, (), (2,)))
        sigma = numpyro.sample("sigma", dist.Exponential(-np.log(0.01)))
        phi = numpyro.sample("phi", dist.Uniform())
        v = numpyro.sample("v", dist.Normal().expand([REGIONS]))
        u = numpyro.sample("u", dist.ImproperUniform(dist.constraints.real, (), (REGIONS,)))
        numpyro.factor("icar", -0.5 * jnp.sum((u[first] - u[second]) ** 2) - 0.5 * (u.sum() / (1e-3 * REGIONS)) ** 2)
        eta = beta[0] + beta[1] * x + sigma * (jnp.sqrt(phi / scale) * u + jnp.sqrt(1 - phi) * v)
        numpyro.sample("y", dist.Poisson(jnp.exp(log_expected + eta)), obs=y)

    # MCMC.run would count the compiler's time, so the kernel is stepped by hand.
    start, potential, constrained, _ = initialize_model(jax.random.PRNGKey(0), model)
    initialise, advance = hmc(potential, algo="NUTS")
    state = initialise(start, WARM_UP)
    step = jax.jit(advance)
    step(step(state))

    def run(count):
        nonlocal state
        places = []
        for _ in range(count):
            state = jax.block_until_ready(step(state))
            places.append(state.z)
        return places

    warm_up = timed(run, count=WARM_UP)[1]
    places, sampling = timed(run, count=draws)
    values = jax.vmap(constrained)(jax.tree.map(lambda *each: np.stack(each), *places))
    return {name: np.asarray(values[name]) for name in ("sigma", "phi")}, warm_up, sampling


def against_nuts(draws):
    from numpyro.diagnostics import effective_sample_size

    W, frame = disease_map()
    fit = our_posterior(W, frame)
    ours = float(np.median([timed(our_posterior, W=W, frame=frame)[1] for _ in range(ROUNDS)]))
    found, warm_up, sampling = nuts(W, frame, draws)
    effective = {name: float(effective_sample_size(own[None])) for name, own in found.items()}
    for name, own in found.items():
        error = own.std() / np.sqrt(effective[name])
        assert abs(fit.marginal(f"region.{name}").mean() - own.mean()) < 4.5 * error
    least = min(effective.values())
    theirs = warm_up + sampling * EFFECTIVE / least
    run = (
        f"{WARM_UP} of warm-up in {warm_up:.0f} s, then {draws:,} draws in {sampling:.0f} s with {least:.0f} effective"
    )
    header = ["sparsegmrf", "NUTS as it was run", f"NUTS, scaled to {EFFECTIVE} effective draws", "times as fast"]
    row = [f"{ours:.2f} s", run, f"{theirs:.0f} s", f"**{theirs / ours:.0f}**"]
    return table(f"The posterior of a Poisson BYM2 model on {REGIONS:,} regions", header, [row])


def tables(draws=DRAWS):
    rows = []
    for name in WORKLOADS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(large_fit, name).result())
    header = ["job", "default method", '"inla"', "ratio", "peak memory", '`loo` ÷ "inla"']
    return "\n\n".join([table("The whole posterior", header, rows), against_nuts(draws)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.posterior", description=__doc__)
    parser.add_argument("--draws", type=int, default=DRAWS)
    print(tables(parser.parse_args().draws))
