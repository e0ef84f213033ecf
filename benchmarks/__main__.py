"""Time sparsegmrf and its peers, each in a process of its own, and print the tables as Markdown.

Every answer is checked. A time is the least of at least three rounds after an untimed one, or a single round for a job
of over five seconds. SelInv and the plain schedules of belief propagation enter no ratio, and above grid300 their one
call is timed as it is.

Ours, and each setting of a peer that is the fastest at some job, get a second process. On grid64, whose rounds are over
so soon, they get six more in turns. A setting that takes over 150 s for all its jobs is stopped and named, as happens
to PARDISO with minimum degree on denserows500.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import scipy.sparse as sp

from . import first_run, large
from .contenders import CONTENDERS, ITERATIVE, NETWORK_CONTENDERS
from .report import FACTORING, OURS, report
from .workloads import ITERATED, LARGE, NETWORKS, STANDARD, SUITES, WORKLOADS, build

ROOT = Path(__file__).parent.parent
# These two pin OpenBLAS to an older processor's kernels, which would slow every contender.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}

# Seconds for all the jobs of a peer with one setting. Minimum degree on dense rows would take far longer.
PATIENCE = 150

# A shared host is a half slower for seconds on end, which can cover all of a small workload's rounds in one process.
# So where a peer's first mean takes under this many seconds, both sides get this many further processes, in turns.
BRIEF, BRIEF_REPEATS = 0.02, 6

# The best rates of a large dgemm and of a dot product that outgrows the caches, on all cores.
PEAKS = """
import json, timeit, numpy as np
a, x, y = np.ones((2000, 2000)), np.ones(25_000_000), np.ones(25_000_000)
b = a.copy()
product, dot = (min(timeit.repeat(job, number=1, repeat=7)) for job in (lambda: a @ b, lambda: x @ y))
print(json.dumps({"flops": 16e9 / product, "bytes": 4e8 / dot}))
"""


def interpreter(name, module, peers):
    """The Python that can import this contender, or None."""
    python = sys.executable if name == "sparsegmrf" else peers / name.lower() / "bin" / "python"
    works = (
        Path(python).exists() and not subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode
    )
    return python if works else None


def run(python, name, setting, variables, workload, matrix):
    """The least time of each job, the peak memory and the BLAS kernels; None if an answer was wrong."""
    limit = PATIENCE if name in FACTORING else None
    output, jobs = matrix.with_suffix(".json"), (SUITES | {NETWORKS: "network_jobs.py"}).get(workload, "jobs.py")
    chosen = {"MATRIX": str(matrix), "CONTENDER": name, "SETTING": setting, "WORKLOAD": workload}
    variables = ENVIRONMENT | variables | {f"BENCHMARK_{key}": value for key, value in chosen.items()}
    options = ["-q", "-p", "no:cacheprovider", "-W", "default", f"--benchmark-json={output}"]
    command = [python, "-m", "pytest", f"benchmarks/{jobs}", *options]
    try:
        done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return {"stopped": f"{name} with {setting} on {workload} was stopped after {limit} s."}
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)
        return None
    timed = json.loads(output.read_text() or "{}").get("benchmarks")
    if not timed:
        return {}
    named = {job["name"].removeprefix("test_"): job for job in timed}
    extras = {f"{name} {key}": value for name, job in named.items() for key, value in job["extra_info"].items()}
    return {name: job["stats"]["min"] for name, job in named.items()} | extras | timed[0]["extra_info"]


def compete(contenders, pythons, workload, matrix):
    """Each contender's runs. Ours and the settings that hold a record run again, as a shared host's speed drifts."""
    results, finalists = {name: [] for name in contenders}, {}

    def enter(name, setting, variables):
        results[name].append(found := run(pythons[name], name, setting, variables, workload, matrix))
        print(workload, name, setting, json.dumps(found), file=sys.stderr, flush=True)
        return found or {}

    for name, contender in contenders.items():
        once = {"BENCHMARK_ONCE": "1"} if contender.context and workload not in ("grid64", "grid300") else {}
        for setting, variables in contender.settings:
            found = enter(name, setting, variables | once)
            for job in {"refactor", "solve", "mean"} & set(found) if name in FACTORING else ():
                if job not in finalists or found[job] < finalists[job][0]:
                    finalists[job] = found[job], (name, setting, tuple(variables.items()))
    if finalists:
        brief = "mean" in finalists and finalists["mean"][0] < BRIEF
        for _ in range(BRIEF_REPEATS if brief else 1):
            enter(OURS, *contenders[OURS].settings[0])
            for name, setting, variables in sorted({entry for _, entry in finalists.values()}):
                enter(name, setting, dict(variables))
    return results


def main():
    known, peers = [*WORKLOADS, NETWORKS, *SUITES, *LARGE], CONTENDERS | NETWORK_CONTENDERS
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    listing = f"default: {' '.join(STANDARD)}; also: {' '.join(known[len(STANDARD) :])}; or all"
    parser.add_argument("workloads", nargs="*", help=listing)
    parser.add_argument("--peers", type=Path, default=ROOT / "benchmarks/.peers", help="where they are installed")
    parser.add_argument("--skip", action="append", default=[], choices=[*list(peers)[1:], "start-up"])
    arguments = parser.parse_args()
    workloads = known if arguments.workloads == ["all"] else arguments.workloads or list(STANDARD)
    if unknown := set(workloads) - set(known):
        parser.error(f"unknown workloads: {' '.join(sorted(unknown))}")

    results, absent = {}, dict.fromkeys(set(arguments.skip) & set(peers), "skipped")
    with tempfile.TemporaryDirectory() as temporary:
        matrix = Path(temporary, "matrix.npz")
        for workload in (workload for workload in workloads if workload not in LARGE):
            contenders, pythons = NETWORK_CONTENDERS, {}
            if workload in SUITES:
                contenders = {"sparsegmrf": CONTENDERS["sparsegmrf"]}
            elif workload != NETWORKS:
                sp.save_npz(matrix, build(workload), compressed=False)
                contenders = CONTENDERS | (ITERATIVE if workload in ITERATED else {})
            for name, contender in contenders.items():
                if name in absent or (name == "SelInv" and workload not in STANDARD):
                    continue
                python = interpreter(name, contender.module, arguments.peers) if name in peers else sys.executable
                if python is None:
                    absent[name] = "missing"
                else:
                    pythons[name] = python
            results[workload] = compete({name: contenders[name] for name in pythons}, pythons, workload, matrix)
        start = None if "start-up" in arguments.skip else first_run.table(Path(temporary), ENVIRONMENT)
        tables = [
            large.tables(Path(temporary), arguments.peers, ENVIRONMENT, name) for name in LARGE if name in workloads
        ]
    peaks = (
        None if start is None else json.loads(subprocess.check_output([sys.executable, "-c", PEAKS], env=ENVIRONMENT))
    )
    print(*tables, report(results, absent, start, peaks), sep="\n\n")
    return int(any(None in runs for row in results.values() for runs in row.values()))


if __name__ == "__main__":
    sys.exit(main())
