"""The locks that keep a second writer out, and the check that the state folder is ours."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from skilld.errors import SkilldError
from skilld.ledger.appender import Appender, is_at
from skilld.locations import LEDGER_NAME

LOCK_NAME: Final = "lock"


class StateBusyError(SkilldError):
    """Another process is writing to the state folder."""


class Lock:
    """A lock on a path. The system frees it when its holder dies, so it is never stale."""

    def __init__(
        self, path: Path, busy: SkilldError, flags: int = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    ) -> None:
        self._path, self._busy, self._flags = path, busy, flags
        self._fd: int | None = None

    @property
    def is_held(self) -> bool:
        """False once the file is removed or replaced, since anyone can then lock the new one."""
        return self._fd is not None and is_at(self._path, self._fd)

    def take(self) -> None:
        """Lock what is at the path now, unless that is done. Raises `busy` or `OSError`."""
        if self.is_held:
            return
        fd = os.open(self._path, self._flags, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            raise self._busy.with_traceback(None) from None
        except OSError:
            # NFS cannot lock a folder, and there the lock file has to do.
            if not self._flags & os.O_DIRECTORY:
                os.close(fd)
                raise
        self.close()
        self._fd = fd

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None


class StateLock:
    """The right to write to the state folder.

    The folder is locked as well as its lock file, so that removing the file lets nobody in.
    """

    def __init__(self, state: Path) -> None:
        busy = StateBusyError(
            f"another skilld is already using the state folder {state}. Stop it, or use --state."
        )
        self._state = state
        self._folder = Lock(state, busy, os.O_RDONLY | os.O_DIRECTORY)
        self._file = Lock(state / LOCK_NAME, busy)

    @property
    def is_held(self) -> bool:
        return self._folder.is_held and self._file.is_held

    def take(self) -> None:
        """Make and lock the folder, unless that is done. Raises `SkilldError` or `OSError`."""
        if not self.is_held:
            prepare_state(self._state)
            self._folder.take()
            self._file.take()

    def close(self) -> None:
        self._file.close()
        self._folder.close()


def prepare_state(state: Path) -> None:
    """Make the state folder, or refuse one whose owner could choose where our writes go.

    Root's will do, since a container's volume belongs to root.
    """
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    owner, user = state.stat().st_uid, os.geteuid()
    if owner not in (user, 0):
        raise SkilldError(
            f"the state folder {state} belongs to another user (uid {owner}, not {user}). "
            "Run skilld as that user, change the folder's owner, or use --state."
        )


@contextlib.contextmanager
def exclusive(path: Path, busy: SkilldError) -> Iterator[None]:
    with contextlib.closing(Lock(path, busy)) as lock:
        lock.take()
        yield


@contextlib.contextmanager
def open_ledger(state: Path) -> Iterator[Appender]:
    """The ledger, for a command that writes to it while no daemon runs.

    Raises:
        StateBusyError: a daemon has the state folder.
    """
    with contextlib.closing(StateLock(state)) as lock:
        lock.take()
        with contextlib.closing(Appender(state / LEDGER_NAME)) as ledger:
            ledger.mend_last_line()
            yield ledger
            ledger.sync()
