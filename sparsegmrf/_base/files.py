"""Writing files without ever leaving half of one, and without changing who may read them."""

import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import InvalidInputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the permissions of `path` only if the block succeeds."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InvalidInputError(f"Cannot write {path}: it is not a regular file.")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    # Whoever opens a draft can go on reading it, so it is private from the start. A new file follows the umask.
    mode = 0o600 if target.exists() else 0o666
    try:
        try:
            file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            _copy_permissions(target, draft)
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def _copy_permissions(target: Path, draft: Path) -> None:
    old = target.stat()
    if sys.platform != "win32":
        # Any member may keep the group, but only root may keep another user as the owner.
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    # A file system without modes, such as FAT, refuses these calls.
    with suppress(OSError):
        # Unlike chmod, this copies an access control list too. It also copies the times, which must be new.
        shutil.copystat(target, draft)
        os.utime(draft)
    if draft.stat().st_gid != old.st_gid:
        # What the old group was granted is not meant for this one, which gets only what everybody has.
        as_others = (old.st_mode & stat.S_IRWXO) << 3
        draft.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG | as_others)
