"""What one conversation's hooks know between them: a file of JSON that they take turns at.

v           its version, and that of the turns in it
pid, workdir, transcript    the host's process, its folder and its main transcript
watcher     the watcher's process
outage      what the client knows of an outage
warnings    what the person has yet to be told
lanes       an entry for each lane, by its agent's id
"""

from __future__ import annotations

import json
import os
import time

from ...client.link import Link, patience_seconds
from ...client.shell_calls import forget_old
from ...client.turn_state import STATE_VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Json = dict[str, Any]
    Sleep = Callable[[float], None]

VERSION = [2, STATE_VERSION]
MAX_ID_CHARS = 80
LOCK_RETRY_SECONDS = 0.002
# No hook holds the file while it waits, so only one that is itself frozen takes this long.
LOCK_PATIENCE_SECONDS = 3.0
MAX_WARNINGS = 4
# For the files of conversations that were killed, or never resumed.
KEEP_SECONDS = 7 * 86_400


class Session:
    """A context manager that holds the file. `data` is its content, and `pause` replaces it."""

    def __init__(
        self,
        host: str,
        conversation: str,
        folder: str,
        socket: str = "",
        state: str = "",
        *,
        sleep: Sleep = time.sleep,
    ) -> None:
        self.host, self.id, self.folder = host, conversation[:MAX_ID_CHARS], folder
        self.name = "".join(c if c.isalnum() or c == "-" else "_" for c in self.id)
        # The version is in the name, since an older watcher would overwrite what it cannot read.
        self.path = os.path.join(folder, "sessions", f"{self.name}.v{VERSION[0]}.json")
        self.data: Json = {}
        self.link = linked(socket, state, self._warn)
        self._sleep = sleep
        self._is_forgotten = False
        self._file = -1
        self._stored = b""
        os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)

    def __enter__(self) -> Session:
        self._file = locked(self.path)
        self._stored = os.pread(self._file, os.fstat(self._file).st_size, 0)
        self.data = _parsed(self._stored)
        self.link.outage = self.data["outage"]
        return self

    def __exit__(self, *_: object) -> None:
        if self._file < 0:
            return
        try:
            self._save()
        finally:
            os.close(self._file)
            self._file = -1
            self.link.drop_spares()

    def reopened(self) -> Session:
        """The same session with connections of its own, for another process."""
        session = Session(self.host, self.id, self.folder, self.link.path, self.link.state)
        session.data = self.data
        return session

    def pause(self, seconds: float) -> None:
        """Let the other hooks in for a while."""
        self.__exit__()
        self._sleep(seconds)
        self.__enter__()

    def forget(self) -> None:
        """Remove the file when this block ends."""
        self._is_forgotten = True

    def forget_old_sessions(self) -> None:
        forget_old(os.path.dirname(self.path), KEEP_SECONDS)

    def take_warnings(self) -> str:
        warnings, self.data["warnings"] = self.data["warnings"], []
        return "\n".join(f"skilld: {warning}" for warning in warnings)

    def _warn(self, message: str) -> None:
        self.data["warnings"] = [*self.data["warnings"], message][-MAX_WARNINGS:]

    def _save(self) -> None:
        if self._is_forgotten:
            os.unlink(self.path)
        elif (line := json.dumps(self.data).encode() + b"\n") != self._stored:
            # In place, since the lock is on this file. What is left past the newline is not read.
            os.pwrite(self._file, line, 0)
            os.ftruncate(self._file, len(line))


def linked(socket: str, state: str, warn: Any) -> Link:
    """To the daemon at the paths that `attach` stored, unless the host's variables name others."""
    socket, state = (
        os.environ.get("SKILLD_SOCKET") or socket,
        os.environ.get("SKILLD_STATE") or state,
    )
    return Link(socket, state, warn=warn)


def is_alive(pid: int | None) -> bool:
    if not pid:
        return False
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def locked(path: str) -> int:
    """Open the file once no other process has it. Closing it lets them in."""
    deadline = time.monotonic() + patience_seconds() + LOCK_PATIENCE_SECONDS
    while True:
        file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            os.lockf(file, os.F_TLOCK, 0)
            if os.fstat(file).st_nlink:
                return file
        except (BlockingIOError, PermissionError):
            time.sleep(LOCK_RETRY_SECONDS)
        os.close(file)
        if time.monotonic() > deadline:
            raise TimeoutError(f"another hook has kept {path} locked")


def _parsed(stored: bytes) -> Json:
    """A file that is new, damaged or of another version starts the session afresh."""
    try:
        data: Json = json.loads(stored.partition(b"\n")[0])
        if data["v"] == VERSION:
            return data
    except (ValueError, LookupError, TypeError):
        pass
    return {"v": VERSION, "outage": {}, "warnings": [], "lanes": {}}
