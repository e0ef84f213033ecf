import os
import subprocess
import sys
import warnings

import pytest
import scipy.sparse as sp

import sparsegmrf as sg
from sparsegmrf.cli import check, main


@pytest.mark.parametrize("command", ["", "solve", "check", "fill", "demo", "precompile"])
def test_help_shows_an_example(command, run):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    assert f"example: sparsegmrf {command}" in out


def test_help_does_not_wait_for_the_engine():
    code = "import sys, sparsegmrf.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"numba", "pandas", "networkx", "rasterio", "tqdm", "scipy.optimize"}


@pytest.mark.parametrize("line", ["solve", "fill a.npy", "solve J.mtx --out a.csv", "frobnicate"])
def test_bad_usage(line, run):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert "usage" in err


@pytest.mark.parametrize(("error", "words"), [(MemoryError(), "out of memory"), (KeyError("x"), "unexpected KeyError")])
def test_no_failure_is_a_traceback(error, words, monkeypatch, capsys):
    def fail(path):
        warnings.warn("few digits", sg.IllConditionedWarning, stacklevel=1)
        raise error

    monkeypatch.setattr(check, "read_precision", fail)
    assert main(["check", "J.mtx"]) == 2
    assert capsys.readouterr().err.startswith(f"sparsegmrf: warning: few digits\nsparsegmrf: {words}")


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    sg.io.write_matrix([[2.0]], "J.mtx")
    quiet = run("solve J.mtx")
    assert not quiet.err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = run("solve J.mtx")
    assert "Finding the variances" in shown.err
    assert shown.out == quiet.out


def test_a_reader_that_stops_early_gets_no_complaint(tmp_path):
    sg.io.write_matrix(sp.eye_array(3), tmp_path / "J.mtx")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "sparsegmrf", "solve", tmp_path / "J.mtx"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("category", [sg.AmbiguousInputWarning, sg.ConvergenceWarning, sg.IllConditionedWarning])
def test_each_of_our_warnings_is_one_line_and_stops_nothing(category, run, monkeypatch):
    def read(path):
        warnings.warn("take care", category, stacklevel=1)
        return sp.eye_array(2, format="csr")

    monkeypatch.setattr(check, "read_precision", read)
    assert run("check J.mtx")[::2] == (0, "sparsegmrf: warning: take care\n")
