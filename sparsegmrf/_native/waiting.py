"""What goes on around a compilation: a user who has waited for a second is told why, once."""

import gc
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

# Seconds of compiling, over all kernels, since one call may need a dozen that each take less.
PATIENCE = 1.0

NOTICE = (
    "sparsegmrf: compiling for this processor, which takes some seconds for each new kind of call. "
    "The code is cached, and `sparsegmrf precompile` compiles all of it ahead."
)


@dataclass
class _Wait:
    seconds: float = 0.0
    explained: bool = False


_wait = _Wait()


@contextmanager
def compiling() -> Iterator[None]:
    """Enter it under Numba's lock, which lets one thread compile at a time."""
    start = time.perf_counter()
    with ExitStack() as stack:
        # The compiler makes millions of objects that stay alive, and searching them again and again costs 4%.
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        if not _wait.explained and is_watched():
            timer = threading.Timer(PATIENCE - _wait.seconds, _explain)
            timer.daemon = True
            # The process may have no thread to spare.
            with suppress(RuntimeError):
                timer.start()
                stack.callback(timer.join)
                stack.callback(timer.cancel)
        yield
    _wait.seconds += time.perf_counter() - start


def skip_notice() -> None:
    """For a caller who has asked for the compilation."""
    _wait.explained = True


def is_watched() -> bool:
    """Whether standard error goes to a terminal or to a notebook's cell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel") or type(sys.stderr).__module__.startswith(("ipykernel.", "marimo.")):
        return True
    # It may be None, closed, or somebody's own object.
    with suppress(AttributeError, OSError, ValueError):
        return sys.stderr.isatty()
    return False


def _explain() -> None:
    from tqdm import tqdm  # slow to load, and seldom wanted

    _wait.explained = True
    # This keeps clear of a progress bar. Taking its lock would fix the start method of `multiprocessing`.
    with suppress(OSError, ValueError):
        tqdm.write(NOTICE, file=sys.stderr, nolock=True)
        sys.stderr.flush()
