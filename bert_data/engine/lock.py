"""The lock that keeps a second run, on any host, out of an output directory.

It has two parts. `flock` rejects a second run at once, even if the first is suspended. But some
cluster filesystems lack it, and on Lustre with `localflock` or NFS with `local_lock` it succeeds on
every host. So the holder also renews a lease file. A dead holder's lease is taken over at once on
its own host, and after `_LEASE_SECONDS` on another.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from bert_data.errors import Refusal, writing

_FLOCK_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_LEASE_SECONDS = 10


@contextmanager
def lock_directory(directory: str | os.PathLike[str]) -> Iterator[None]:
    """Create and lock a local directory. Raises `BertDataError` if another run holds the lock.

    On exit the lock's files are removed, and so is a directory that is new and still empty.
    """
    with ExitStack() as stack:
        with writing(directory):
            stack.enter_context(hold_lock(Path(directory, ".manifest.lock"), os.fspath(directory)))
        yield


@contextmanager
def hold_lock(lock_path: Path, output_name: str) -> Iterator[None]:
    """Hold the lock at `lock_path`. If another run holds it, the error names `output_name`."""
    with ExitStack() as stack:
        stack.enter_context(ensure_directory(lock_path.parent))
        lease = filelock.SoftFileLease(f"{lock_path}.lease", lease_duration=_LEASE_SECONDS)
        try:
            _acquire_flock(lock_path, stack)
            stack.enter_context(lease.acquire(timeout=1.5 * _LEASE_SECONDS))
        except filelock.Timeout:
            raise Refusal(
                f"{output_name}: another run is writing there",
                "wait for it, or write somewhere else",
            ) from None
        stack.callback(lock_path.unlink, missing_ok=True)
        yield


@contextmanager
def ensure_directory(path: Path) -> Iterator[None]:
    """Create a directory and its parents. On exit, remove those that are new and still empty."""
    with ExitStack() as stack:
        for directory in reversed([path, *path.parents]):
            if not directory.exists():
                directory.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, directory)
        yield


def _acquire_flock(lock_path: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(filelock.FileLock(lock_path, timeout=0, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED:
            raise


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
