import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegmrf as sg
from benchmarks import __main__ as harness
from benchmarks import jobs, scaling
from benchmarks.contenders import CONTENDERS
from benchmarks.report import report
from sparsegmrf._native.task_plan import TaskList, TaskPlan
from tests.matrices import grid


@pytest.mark.slow
def test_the_command_prints_our_times_and_names_the_missing_peers(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn the timing off
    monkeypatch.delenv("SPARSEGMRF_MAY_SKIP", raising=False)  # the harness skips the jobs that a contender lacks
    command = [sys.executable, "-m", "benchmarks", "grid64", "--peers", tmp_path, "--skip", "start-up"]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
    assert " ms | missing | missing | no ratio |" in printed
    assert "SelInv is missing" in printed


def test_ratios_are_against_the_best_setting_of_the_best_peer():
    def run(seconds):
        return dict.fromkeys(["refactor", "mean", "variances", "solve"], seconds) | {"peak_bytes": 1e9, "blas": []}

    results = {"grid64": {"sparsegmrf": [run(2.0)], "CHOLMOD": [run(9.0), run(5.0)], "PARDISO": [run(6.0), None]}}
    printed = report(results, {"SelInv": "missing"}, None)
    assert "| grid64 | 2 s | 5 s | 6 s | **2.50** |" in printed
    assert "| missing | **0.40** |" in printed


def test_the_best_peer_gets_as_many_runs_as_we_do_and_a_stopped_one_is_named(monkeypatch):
    def run(python, name, setting, variables, workload, matrix):
        seconds = {"sparsegmrf": 1.0, "PARDISO": 2.0 if setting == "metis" else 3.0}.get(name)
        return dict.fromkeys(["refactor", "mean", "solve"], seconds) if seconds else {"stopped": "It was stopped."}

    monkeypatch.setattr(harness, "run", run)
    contenders = {name: CONTENDERS[name] for name in ("sparsegmrf", "CHOLMOD", "PARDISO")}
    results = harness.compete(contenders, dict.fromkeys(contenders), "grid64", None)
    assert [[run["mean"] for run in results[name]] for name in ("sparsegmrf", "PARDISO")] == [[1, 1], [2, 3, 2]]
    printed = report({"grid64": results}, {}, None)
    assert "| grid64 | 1 s | stopped | 2 s | **2.00** |" in printed
    assert printed.count("It was stopped.") == 1


def test_wrong_answers_fail_the_checks():
    J = grid(5, 5)
    ones = J.diagonal() ** 0
    with pytest.raises(AssertionError):
        jobs.check_mean(J, J @ ones, ones * (1 + 1e-8))
    with pytest.raises(AssertionError):
        jobs.check_variances(J, 1 / J.diagonal())


def test_a_replay_finds_the_critical_path_and_the_time_with_one_task_ready():
    tasks = TaskList()
    for seconds, after in [(1, []), (4, [0]), (2, [0]), (2, [0]), (3, [1, 2, 3])]:
        tasks.add((0,), 1000 * seconds, after)
    phase = scaling.Phase(TaskPlan(tasks), np.array([1.0, 4, 2, 2, 3]), 8)
    assert [scaling.replay(phase, cores) for cores in (1, 2, 3)] == [(12, 12), (8, 4), (8, 6)]
    summary = scaling.summarise(scaling.Trace(8.0, [phase]))
    assert (summary.work, summary.critical_path) == (20, 16)
    assert summary.serial_share == (8 + 6 + summary.starts) / 20


def test_a_trace_does_a_whole_refactorisation_and_times_every_task():
    J = grid(20, 20, 20)
    factor = sg.solvers.cholesky(J)
    trace = scaling.least_trace(lambda: factor.refactor(2 * J))
    assert_allclose(J @ factor.solve(np.ones(8000)), 0.5)
    assert trace.phases[-1].plan is factor._decomposition.symbolic.factor_plan.tasks
    assert all(phase.seconds.all() for phase in trace.phases)


def test_the_table_of_scaling_says_what_is_projected():
    printed = scaling.table(["grid64"])
    assert "| projected on 8 | projected on 32 |" in printed
    assert "| grid64 |" in printed
