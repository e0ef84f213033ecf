"""Threads that work through a graph of tasks together.

The threads live for one call. So there is no pool to outlive a `fork`, leak or be shared by callers.
Tasks are short calls of compiled code that release the GIL, and the calling thread works too, so Ctrl-C is
seen between two of them.
"""

import heapq
import threading
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import TypeVar

from .blas_threads import holds_blas, single_threaded_blas
from .memory import threads_that_fit
from .threads import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Abandoned(Exception):
    """Another thread failed, and its error is the one to raise."""


@dataclass(eq=False)
class _Batch:
    work: Callable[[int], object]
    count: int
    started: int = 0
    finished: int = 0


class TaskGraph:
    """One run of tasks 0, 1, …, where each task's `followers` wait for it. Low numbers go first."""

    def __init__(self, followers: Sequence[Sequence[int]], most_threads: int) -> None:
        self._followers = followers
        self._thread_count = usable_threads(most_threads)
        self._waits = [0] * len(followers)
        for later in followers:
            for task in later:
                self._waits[task] += 1
        self._ready = [task for task, waits in enumerate(self._waits) if not waits]
        self._unfinished = len(followers)
        self._batches: list[_Batch] = []
        self._helpers_begun = 0
        self._helpers_ended = 0
        self._stopped = False
        self._error: BaseException | None = None
        # Enter the lock itself: a Condition's `with` is Python code, where Ctrl-C could leave the lock held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)

    def run(self, work: Callable[[int], object]) -> None:
        """Call `work` on every task. Followers must have higher numbers than the tasks they wait for."""
        if self._thread_count == 1:
            for task in range(len(self._followers)):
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

    def share(self, work: Callable[[int], object], count: int) -> None:
        """From inside a task, call `work` on range(count) with the help of any idle threads.

        If it raises, other threads may still be at their pieces until `run` returns.
        """
        if self._thread_count == 1 or count < 2:
            for piece in range(count):
                work(piece)
            return
        batch = _Batch(work, count)
        with self._lock:
            self._batches.append(batch)
            self._changed.notify_all()
        while True:
            with self._lock:
                if batch.started == count:
                    self._changed.wait_for(lambda: batch.finished == count or self._stopped)
                if self._stopped:
                    raise _Abandoned
                if batch.finished == count:
                    return
                piece = self._claim(batch)
            self._do_piece(batch, piece)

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
                    while self._unfinished and not (self._stopped or self._ready or self._batches):
                        self._changed.wait()
                    if not self._unfinished or self._stopped:
                        return
                    batch = None if self._ready else self._batches[0]
                    number = self._claim(batch) if batch else heapq.heappop(self._ready)
                if batch:
                    self._do_piece(batch, number)
                else:
                    work(number)
                    self._finish(number)
        except BaseException as error:
            self._fail(error)

    def _claim(self, batch: _Batch) -> int:
        batch.started += 1
        if batch.started == batch.count:
            self._batches.remove(batch)
        return batch.started - 1

    def _do_piece(self, batch: _Batch, piece: int) -> None:
        batch.work(piece)
        with self._lock:
            batch.finished += 1
            if batch.finished == batch.count:
                self._changed.notify_all()

    def _finish(self, task: int) -> None:
        with self._lock:
            self._unfinished -= 1
            for follower in self._followers[task]:
                self._waits[follower] -= 1
                if not self._waits[follower]:
                    heapq.heappush(self._ready, follower)
            if len(self._ready) > 1 or not self._unfinished:
                self._changed.notify_all()

    def _fail(self, error: BaseException) -> None:
        with self._lock:
            if not self._stopped:
                self._error = error
                self._stopped = True
            self._changed.notify_all()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) < 2:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    TaskGraph([()] * len(items), len(items)).run(lambda task: results.__setitem__(task, function(items[task])))
    return [results[task] for task in range(len(items))]


def usable_threads(most_threads: int) -> int:
    return min(most_threads, thread_count(), threads_that_fit()) if most_threads > 1 else 1
