"""A deadlock can't be interrupted, so each workload has a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.backends import require


@pytest.mark.slow
@pytest.mark.parametrize("workload", ["parallel_chains", "gradient_steps"])
def test_large_callbacks_finish_with_the_right_answer_when_every_core_is_taken(workload):
    require("jax")
    require("numpyro")
    command = [sys.executable, "-m", "tests.bridges.jax_workloads", workload]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=400)
