"""How much memory this process may still use, and the refusal of work that needs more."""

import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import TooLargeError

# Asking the system takes about 0.3 ms, more than a small factorisation does.
_ALWAYS_GRANTED = 32 * 2**20
# OpenBLAS maps a buffer of 32 MB for each thread that calls it, and where a limit forbids that, it tries for ever.
_KEPT_FOR_BLAS = 40 * 2**20
# With its stack and its heap, a further thread maps about 110 MB. As much again is left for its workspace.
_PER_THREAD = 256 * 2**20
_ROOT = Path("/")
# What counts against a control group's limit, in versions 2 and 1. The kernel gives up cached files on demand, but
# not shared memory, such as /dev/shm and any tmpfs, although it lists that among them.
_HELD_IN_GROUP = {
    "memory.max": ("anon", "shmem", "kernel_stack", "pagetables", "slab_unreclaimable", "sock"),
    "memory.limit_in_bytes": ("total_rss", "total_shmem"),
}


def require_memory(needed: float, what: str, remedy: str = "") -> None:
    """Raise TooLargeError unless `needed` bytes are available."""
    if needed > _ALWAYS_GRANTED and needed > (available := available_memory()):
        message = f"{what} needs {_size(needed)} of memory, but this process may use only {_size(available)} more."
        raise TooLargeError(f"{message} {remedy}".strip(), int(needed), available)


def available_memory() -> int:
    """The least of what the machine, the control groups and the resource limits leave, in bytes."""
    return max(0, min([_left_by_machine(), *_left_by_groups(), *_left_by_limits()]))


def threads_that_fit() -> int:
    """How many threads, this one included, the limits on the address space leave room for."""
    return 1 + max(0, min(_left_by_limits(), default=sys.maxsize)) // _PER_THREAD


def control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's Linux control groups and of their ancestors, in both versions."""
    for line in read_system_file(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_ROOT / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def read_system_file(path: Path) -> str:
    """The file's text, or nothing on a system that lacks it."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _table(path: Path) -> dict[str, int]:
    lines = (line.split() for line in read_system_file(path).splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def _left_by_machine() -> int:
    import psutil  # small problems never ask

    # Only Linux has a fixed amount of swap. Windows and macOS grow theirs on the disk, so it says nothing there.
    free_swap = 1024 * _table(_ROOT / "proc/meminfo").get("SwapFree", 0)
    return psutil.virtual_memory().available + free_swap


def _left_by_groups() -> Iterator[int]:
    for group in control_groups("memory"):
        for limit_file, kinds in _HELD_IN_GROUP.items():
            limit = read_system_file(group / limit_file).strip()
            if limit.isdigit():
                usage = _table(group / "memory.stat")
                yield int(limit) - sum(usage.get(kind, 0) for kind in kinds)


def _left_by_limits() -> Iterator[int]:
    if sys.platform == "win32":
        return
    import resource

    for limit, held in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        soft, _ = resource.getrlimit(limit)
        if soft != resource.RLIM_INFINITY:
            yield soft - 1024 * _table(_ROOT / "proc/self/status").get(held, 0) - _KEPT_FOR_BLAS


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
