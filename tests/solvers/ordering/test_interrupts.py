import signal

import pytest

import sparsegmrf as sg
from benchmarks import workloads
from sparsegmrf.solvers.ordering import bisection, level_dissection, minimum_degree
from tests.solvers.ordering.graphs import expander


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("ordering", "module", "kernel", "build"),
    [
        ("amd", minimum_degree, "_eliminate", lambda: expander(50_000)),
        ("dissection", level_dissection, "_dissect", lambda: expander(80_000)),
        ("multilevel", bisection, "_descend", lambda: expander(30_000)),
        ("multilevel", minimum_degree, "_eliminate", lambda: workloads.mesh(20_000)),
    ],
)
def test_ctrl_c_ends_an_ordering(monkeypatch, threads, ordering, module, kernel, build):
    J = build()
    compiled = getattr(module, kernel)
    calls = []
    interrupt_at = None

    def watched(*arguments):
        calls.append(None)
        if len(calls) == interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return compiled(*arguments)

    monkeypatch.setattr(module, kernel, watched)
    expected = sg.solvers.analyze(J, ordering).flops
    needed = len(calls)
    calls.clear()
    interrupt_at = 2
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with sg.threads(threads), pytest.raises(KeyboardInterrupt):
            sg.solvers.analyze(J, ordering)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) < needed
    assert sg.solvers.analyze(J, ordering).flops == expected
