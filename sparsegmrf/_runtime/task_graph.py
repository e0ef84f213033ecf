"""Threads that work on a list of tasks together. Tasks that wait for each other go to `_native/task_plan.py`.

The threads live for one call. So there is no pool to outlive a `fork`, leak or be shared by callers.
Tasks are short calls of compiled code that release the GIL, and the calling thread works too, so Ctrl-C is
seen between two of them.
"""

import threading
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import TypeVar

from .blas_threads import holds_blas, single_threaded_blas
from .memory import threads_that_fit
from .threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class Team:
    """The threads of one run of tasks 0, 1, …, which are begun in that order."""

    def __init__(self, count: int, abandon: Callable[[], object] | None = None) -> None:
        """`abandon` is called at the first error or Ctrl-C, to cut short the tasks that have begun."""
        self.count = count
        self._abandon = abandon
        self._thread_count = usable_threads(count)
        self._untaken = iter(range(count))
        self._helpers_begun = 0
        self._helpers_ended = 0
        self._stopped = False
        self._error: BaseException | None = None
        # Enter the lock itself: a Condition's `with` is Python code, where Ctrl-C could leave the lock held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)

    def run(self, work: Callable[[int], object]) -> None:
        """Call `work` on every task."""
        if self._thread_count == 1:
            for task in range(self.count):
                work(task)
            return
        started = 0
        try:
            # Where the system allows no more threads, fewer give the same result.
            with suppress(RuntimeError):
                while started < self._thread_count - 1:
                    # `Thread.start` would wait until the thread runs, which can take 0.4 ms each time.
                    start_new_thread(self._run_helper, (work, holds_blas()))
                    started += 1
            self._take_tasks(work)
        except BaseException as error:
            self._fail(error)
        self._await_helpers(started)
        if self._error is not None:
            try:
                raise self._error
            finally:
                self._error = None

    def _run_helper(self, work: Callable[[int], object], hold_blas: bool) -> None:
        with self._lock:
            self._helpers_begun += 1
        try:
            # MKL and OpenMP have a count for each thread, which the caller's hold doesn't reach.
            with single_threaded_blas() if hold_blas else nullcontext():
                self._take_tasks(work)
        finally:
            with self._lock:
                self._helpers_ended += 1
                self._changed.notify_all()

    def _await_helpers(self, started: int) -> None:
        """Even through Ctrl-C, since nothing else would keep the interpreter from ending under a running task."""
        while True:
            try:
                with self._lock:
                    # One that Ctrl-C kept from being counted has either come, or will find the run stopped.
                    self._changed.wait_for(lambda: self._helpers_ended >= max(started, self._helpers_begun))
                return
            except KeyboardInterrupt as error:
                self._fail(error)

    def _take_tasks(self, work: Callable[[int], object]) -> None:
        try:
            while True:
                with self._lock:
                    task = None if self._stopped else next(self._untaken, None)
                if task is None:
                    return
                work(task)
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            if not self._stopped:
                self._error = error
                self._stopped = True
            if self._abandon is not None:
                self._abandon()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], abandon: Callable[[], object] | None = None
) -> list[Result]:
    if len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    Team(len(items), abandon).run(lambda task: results.__setitem__(task, function(items[task])))
    return [results[task] for task in range(len(items))]


def usable_threads(most_threads: int) -> int:
    return min(most_threads, thread_count(), threads_that_fit()) if most_threads > 1 else 1
