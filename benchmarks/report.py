"""The tables. `results[workload][contender]` lists one run for each setting, or None for a failed one."""

import os

from .contenders import ITERATIVE
from .workloads import ITERATED, NETWORKS, STANDARD, WORKLOADS

OURS, FACTORING = "sparsegmrf", ("CHOLMOD", "PARDISO")
# For each suite: a title, and rows of (what is timed, its job, what it is held against, that job).
COMPARISONS = {
    "models": (
        "Models",
        [
            *(
                (f"Building J for a 1000 × 1000 {name}", f"build[{job}]", "a first factorisation", f"factor[{job}]")
                for name, job in (("membrane", "membrane"), ("thin plate", "plate"), ("Matérn field", "matern"))
            ),
            ("All variances of a constrained ICAR, from mesh200k's graph", "icar", "those of mesh200k", "proper"),
        ],
    ),
    "projector": (
        "Projector",
        [("1,000,000 points on 200,000 vertices", "projector[ours]", "matplotlib's trifinder", "projector[trifinder]")],
    ),
    "readers": (
        "Readers",
        [
            (f"1,000,000 nodes, {kind}", f"read[{kind}-1000000]", "100,000 nodes", f"read[{kind}-100000]")
            for kind in ("graph", "binary", "gal", "gwt", "mtx")
        ],
    ),
    "fitting": (
        "Fitting",
        [
            (
                "A Poisson ICAR fit, 100,000 regions",
                "fit[icar]",
                "a refactorisation of its posterior",
                "refactor[icar]",
            ),
            ("A Gaussian Matérn fit, 100,000 vertices", "fit[matern]", "the same", "refactor[matern]"),
            ("That fit's objective with its 3 derivatives", "gradient[matern]", "the objective", "objective[matern]"),
            ("A Gaussian model's objective with 23 derivatives", "gradient[many]", "the objective", "objective[many]"),
        ],
    ),
    "sizes": (
        "Small fields, from `Potentials` to the mean and variances",
        [
            (f"{n:,} nodes", f"small[{side}]", "the solver's calls alone", f"bare[{side}]")
            for side, n in ((32, 1024), (100, 10_000))
        ],
    ),
    "jax": (
        "A CAR density and its gradient on 5,000 nodes, compiled by JAX",
        [
            (f"{name}, {job}", f"{job}[{kind}]", "the bridge", f"{job}[bridge]")
            for job in ("evaluating", "preparing")
            for kind, name in (("dense", "NumPyro's MultivariateNormal"), ("car", "NumPyro's sparse CAR"))
        ],
    ),
}


def markdown(title, rows):
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def report(results, absent, first_run, peaks=None):
    def best(workload, name, job):
        return min((run[job] for run in results[workload].get(name, []) if run and job in run), default=None)

    def cell(workload, name, job):
        value = best(workload, name, job)
        if value is None:
            runs = results[workload].get(name)
            return absent.get(name, "not run" if not runs else "failed" if None in runs else "stopped")
        if job.endswith("peak_bytes"):
            return f"{value / 1e9:.2f} GB"
        if job == "iterations":
            return str(value)
        return f"{value:.3g} s" if value >= 0.9995 else f"{1e3 * value:.3g} ms"

    def ratio(workload, our_job, their_job, speed_up, us=OURS, peers=FACTORING):
        ours = best(workload, us, our_job)
        theirs = min(filter(None, (best(workload, name, their_job) for name in peers)), default=None)
        return f"**{theirs / ours if speed_up else ours / theirs:.2f}**" if ours and theirs else "no ratio"

    def table(title, columns, last=None, workloads=WORKLOADS):
        if not (workloads := [workload for workload in workloads if workload in results]):
            return None
        rows = [["workload", *columns], ["---", *["---:"] * len(columns)]]
        rows += [[workload, *(cell(workload, *source) for source in columns.values())] for workload in workloads]
        if last:
            extra = [last[0], "---:", *(ratio(workload, *last[1:]) for workload in workloads)]
            rows = [[*row, value] for row, value in zip(rows, extra, strict=True)]
        return markdown(title, rows)

    def comparison(suite):
        title, pairs = COMPARISONS[suite]
        rows = [["job", "time", "against", "time", "ratio"], ["---", "---:", "---", "---:", "---:"]]
        for name, job, other, other_job in pairs:
            quotient = ratio(suite, job, other_job, False, OURS, [OURS])
            rows.append([name, cell(suite, OURS, job), other, cell(suite, OURS, other_job), quotient])
        fits = [(job, cell(suite, OURS, f"{job} peak_bytes")) for _, job, *_ in pairs if job.startswith("fit[")]
        return markdown(title, rows) + "".join(f"\n\nPeak memory up to the end of {job}: {peak}." for job, peak in fits)

    def limits():
        rows = [["workload", "GFLOP/s in a refactor", "of dgemm's", "GB/s in a solve", "of a dot product's"]]
        rows.append(["---", *["---:"] * 4])
        for workload in (name for name in STANDARD if name in results and best(name, OURS, "refactor flops")):
            rate = best(workload, OURS, "refactor flops") / best(workload, OURS, "refactor")
            # Each sweep must read each of L's numbers once.
            flow = 16 * best(workload, OURS, "refactor entries") / best(workload, OURS, "solve")
            shares = rate / peaks["flops"], flow / peaks["bytes"]
            rows.append([workload, f"{rate / 1e9:.1f}", f"{shares[0]:.0%}", f"{flow / 1e9:.1f}", f"{shares[1]:.0%}"])
        title = f"The distance to the limits, {peaks['flops'] / 1e9:.0f} GFLOP/s and {peaks['bytes'] / 1e9:.0f} GB/s"
        return markdown(title, rows) if len(rows) > 2 else None

    def alike(job):
        return {name: (name, job) for name in (OURS, *FACTORING)}

    whole = {f"{OURS}, both": (OURS, "variances"), "SelInv, variances": ("SelInv", "variances")}
    memory = {
        f"{OURS}, both": (OURS, "peak_bytes"),
        **{f"{name}, mean": (name, "peak_bytes") for name in FACTORING},
        "SelInv, variances": ("SelInv", "peak_bytes"),
    }
    kernels = {
        name: run["blas"]
        for row in results.values()
        for name, runs in row.items()
        for run in runs
        if run and "blas" in run and name not in ITERATIVE
    }
    notes = [f"{os.cpu_count()} cores."]
    if kernels:
        notes.append("BLAS: " + "; ".join(f"{name} {', '.join(k)}" for name, k in kernels.items()) + ".")
    notes += [f"{name} is {why}." for name, why in absent.items()]
    every_run = (run for row in results.values() for runs in row.values() for run in runs)
    notes += dict.fromkeys(run["stopped"] for run in every_run if run and "stopped" in run)
    iterative = {
        f"{name}{suffix}": (name, job)
        for name in ITERATIVE
        for suffix, job in (("", "iterate"), (", iterations", "iterations"))
    }
    queries = {name: (OURS, f"graph[{name}]") for name in ("separated", "components", "definiteness", "factor")}
    lattice = {
        "building and querying the network": (OURS, "lattice[network]"),
        "its peak memory": (OURS, "peak_bytes"),
        "querying its field": (OURS, "lattice[field]"),
    }
    parts = [
        table("Refactor", alike("refactor"), ("times as fast", "refactor", "refactor", True)),
        table("From a new J to the mean", alike("mean"), ("times as fast", "mean", "mean", True)),
        table("From a new J to the mean and all variances", whole, ("both ÷ best mean", "variances", "mean", False)),
        table("One solve", alike("solve"), ("times as fast", "solve", "solve", True)),
        peaks and limits(),
        table("Peak memory of the process", memory),
        first_run,
        table(
            "Iterating to 1e-8", iterative, ("gabp ÷ CG", "iterate", "iterate", False, "gabp", ["SciPy's CG"]), ITERATED
        ),
        table("Graph queries on a new J, beside its factorisation", queries, workloads=["grid1000"]),
        *(
            table(
                title,
                {name: (name, job) for name in (OURS, "pgmpy")},
                ("times as fast", job, job, True, OURS, ["pgmpy"]),
                [NETWORKS],
            )
            for job, title in (
                ("moments", "2,000-node network: joint moments"),
                ("query", "2,000-node network: a query"),
            )
        ),
        table(
            "1,000,000-node network: all means and variances",
            lattice,
            ("network ÷ field", "lattice[network]", "lattice[field]", False, OURS, [OURS]),
            [NETWORKS],
        ),
        *(comparison(suite) for suite in COMPARISONS if suite in results),
        " ".join(notes),
    ]
    return "\n\n".join(filter(None, parts))
