"""Fill a 3-D field from a twentieth of its cells, on MPI ranks that each hold only their own rows.

It needs the extra petsc. PETSc's own options pass through:

    mpiexec -n 2 python examples/many_ranks.py --side 64 --output field.npy -ksp_converged_reason

many_ranks.sbatch runs it under Slurm.
"""

import argparse

import numpy as np

import sparsegmrf as sg

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--side", type=int, default=32)
parser.add_argument("--output", help="gather the data, the mean, the variance and its error into this .npy file")
options = parser.parse_known_args()[0]

shape = (options.side,) * 3
prior = sg.models.Lattice(shape).local_field(precision=5.0)
own = np.asarray(prior.labels)

# Each rank would read its own part of the data. Here it makes them up.
rng = np.random.default_rng(own[:1])
i, j, k = np.unravel_index(own, shape)
truth = np.sin(i / 5) * np.cos(j / 7) + k / options.side
y = np.where(rng.random(len(own)) < 0.05, truth + rng.normal(0, 0.1, len(own)), np.nan)

posterior = prior.observe(y, noise_variance=0.01)
mean = posterior.mean()
variance, error = posterior.estimate_var(samples=30, rng=0)
print(f"{posterior}: error {np.std(mean - truth):.3f}, variances to {np.mean(error / variance):.0%}")

if options.output and (whole := posterior.gather([y, mean, variance, error], root=0)) is not None:
    np.save(options.output, whole)
