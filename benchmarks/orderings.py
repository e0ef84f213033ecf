"""The multilevel ordering beside METIS, and "auto" beside the best named ordering. The contenders take turns.

Our time is that of the whole symbolic analysis, and METIS's is that of its ordering alone. Where "auto" takes the best
named ordering, their ratio shows the host's noise.
"""

import time
from functools import partial

import numpy as np

from .report import markdown
from .workloads import WORKLOADS, build, potential

MESHES = ("mesh200k", "spde100k", "spacetime_mesh", "tetra50k")
NAMED = ("amd", "dissection", "multilevel", "metis", "natural")
SMALLEST = 10_000  # nodes
SECONDS_FOR_A_JOB = 1.5
# An ordering isn't timed if its factorisation alone, at this rate, would outlast the whole job under "auto".
UNREACHABLE_FLOPS_PER_SECOND = 3e11


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def least_times(jobs):
    """After an untimed call, jobs within twice the fastest get at least three rounds, and the others one."""
    first = {name: seconds(job) for name, job in jobs.items()}
    times = {name: [seconds(job)] for name, job in jobs.items()}
    fastest = min(*first.values(), *(runs[0] for runs in times.values()))
    close = [name for name in jobs if min(first[name], times[name][0]) < 2 * fastest]
    for _ in range(int(np.clip(SECONDS_FOR_A_JOB / fastest, 3, 20))):
        for name in close:
            times[name].append(seconds(jobs[name]))
    return {name: min(runs) for name, runs in times.items()}


def against_metis(name):
    import pymetis

    import sparsegmrf as sg

    J = build(name)
    edges = J.copy()
    edges.setdiag(0)
    edges.eliminate_zeros()
    graph = pymetis.CSRAdjacency(*(array.astype(pymetis.zero_copy_dtype()) for array in (edges.indptr, edges.indices)))
    flops = {ordering: sg.solvers.analyze(J, ordering).flops for ordering in ("multilevel", "metis", "amd")}
    jobs = partial(sg.solvers.analyze, J, "multilevel"), partial(pymetis.nested_dissection, graph)
    ours, theirs = np.min([[seconds(job) for job in jobs] for _ in range(5)], axis=0)
    return [
        name,
        *(f"{count / 1e9:.3g}" for count in flops.values()),
        f"**{flops['multilevel'] / flops['metis']:.2f}**",
        f"{ours:.3g} s",
        f"{theirs:.3g} s",
        f"**{ours / theirs:.2f}**",
    ]


def against_named(name, J):
    import sparsegmrf as sg

    h = potential(J.shape[0])

    def job(ordering):
        factor = sg.solvers.cholesky(J, ordering)
        return factor.solve(h), factor.inverse_diagonal()

    job("auto")
    most_flops = UNREACHABLE_FLOPS_PER_SECOND * seconds(partial(job, "auto"))
    rivals = [ordering for ordering in NAMED if sg.solvers.analyze(J, ordering).flops < most_flops]
    times = least_times({ordering: partial(job, ordering) for ordering in ("auto", *rivals)})
    best = min(rivals, key=times.get)
    chosen = sg.solvers.analyze(J).ordering
    return [
        name,
        chosen,
        f"{times['auto']:.3g} s",
        best,
        f"{times[best]:.3g} s",
        f"**{times['auto'] / times[best]:.2f}**",
    ]


def table(title, columns, rows):
    return markdown(title, [columns, ["---", *["---:"] * (len(columns) - 1)], *rows])


def tables():
    columns = ["workload", "multilevel, GFLOP", "METIS", "amd", "multilevel ÷ METIS", "our analysis", "METIS", "ratio"]
    first = table("The multilevel ordering", columns, map(against_metis, MESHES))
    matrices = ((name, build(name)) for name in WORKLOADS)
    rows = [against_named(name, J) for name, J in matrices if J.shape[0] > SMALLEST]
    columns = ["workload", '"auto" takes', "time", "the best named", "time", "ratio"]
    return f"{first}\n\n{table('From a new J to all variances, by ordering', columns, rows)}"


if __name__ == "__main__":
    print(tables())
