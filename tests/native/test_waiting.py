"""A long compilation is explained once, and only to somebody who is looking."""

import gc
import io
import sys
import threading
from types import SimpleNamespace

import pytest

from sparsegmrf._native import waiting

from .test_pipeline import uncached


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def compile_to(monkeypatch):
    """Compile two kernels with this standard error, for a user who has this much patience left."""
    monkeypatch.setattr(waiting, "_wait", waiting._Wait())

    def run(stream, patience):
        monkeypatch.setattr(waiting, "PATIENCE", patience)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            for _ in range(2):
                assert uncached(lambda x: x + 1)(1) == 2
        return stream

    return run


def test_a_terminal_is_told_once(compile_to):
    threads = threading.active_count()
    assert compile_to(Terminal(), 0).getvalue() == waiting.NOTICE + "\n"
    assert threading.active_count() == threads


def test_a_notebook_is_told_once(compile_to, monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object())))
    assert compile_to(io.StringIO(), 0).getvalue() == waiting.NOTICE + "\n"


def test_short_compilations_are_passed_over_until_they_add_up(compile_to):
    assert compile_to(Terminal(), 1000).getvalue() == ""
    assert compile_to(Terminal(), waiting._wait.seconds).getvalue() == waiting.NOTICE + "\n"
    assert waiting._wait.seconds > 0


def test_a_file_or_a_pipe_is_told_nothing(compile_to):
    assert compile_to(io.StringIO(), 0).getvalue() == ""


def test_a_process_without_standard_error_compiles(compile_to, capsys):
    closed = io.StringIO()
    closed.close()
    compile_to(closed, 0)
    compile_to(None, 0)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was_even_by_an_interrupt(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(KeyboardInterrupt), waiting.compiling():
            raise KeyboardInterrupt
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
