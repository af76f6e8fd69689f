"""The socket's path: claims it, and claims it again if another program takes it away."""

import contextlib
import os
import socket
import stat
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.errors import SkilldError, UsageError
from skilld.ledger.locks import Lock

BACKLOG: Final = 4096
# macOS's limit; Linux allows four more.
MAX_PATH_BYTES: Final = 103


class Address:
    def __init__(self, path: Path, gid: int | None) -> None:
        self.path, self.gid = path, gid
        self._busy = SkilldError(
            f"another skilld is already serving {path}. Stop it, or use --socket."
        )
        self._lock = Lock(Path(f"{path}.lock"), self._busy)
        self._bound: os.stat_result | None = None
        try:
            self.socket = self._listen()
        except BaseException:
            self._lock.close()
            raise

    def renew(self) -> None:
        """Listen on a new `socket` if the path no longer leads to ours, which is left open.

        Raises:
            SkilldError, OSError: something else has the path, or its folder cannot be made.
        """
        if self._is_ours():
            self._lock.take()
        else:
            self.socket = self._listen()

    def close(self) -> None:
        if self._is_ours():
            with contextlib.suppress(OSError):
                self.path.unlink()
        self.socket.close()
        self._lock.close()

    def _is_ours(self) -> bool:
        try:
            return self._bound is not None and os.path.samestat(self.path.lstat(), self._bound)
        except OSError:
            return False

    def _listen(self) -> socket.socket:
        _prepare_folder(self.path.parent, self.gid)
        self._lock.take()
        _remove_stale(self.path, self._busy)
        with contextlib.ExitStack() as undo:
            sock = undo.enter_context(socket.socket(socket.AF_UNIX))
            _bind(sock, self.path)
            undo.callback(self.path.unlink, missing_ok=True)
            bound = self.path.lstat()
            if self.gid is not None:
                os.chown(self.path, -1, self.gid)
                os.chmod(self.path, 0o660)
            sock.listen(BACKLOG)
            sock.setblocking(False)
            undo.pop_all()
        self._bound = bound
        return sock


def _prepare_folder(folder: Path, gid: int | None) -> None:
    folder.mkdir(mode=0o700 if gid is None else 0o711, parents=True, exist_ok=True)
    if str(folder) != locations.default_socket_folder():
        return
    # Anyone can make a folder in /tmp, and its owner could swap the socket for their own.
    found = folder.lstat()
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
        raise SkilldError(f"{folder} is not a folder of yours. Remove it, or use --socket.")
    folder.chmod(0o700 if gid is None else 0o711)


def _remove_stale(path: Path, busy: SkilldError) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_socket():
        raise UsageError(f"{path} exists and is not a socket. Move it, or use another --socket.")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        # Someone may be listening whose lock file was cleaned away.
        if probe.connect_ex(str(path)) == 0:
            raise busy.with_traceback(None)
    path.unlink()


def _bind(sock: socket.socket, path: Path) -> None:
    umask = os.umask(0o177)
    try:
        sock.bind(str(path))
    except OSError:
        if len(bytes(path)) > MAX_PATH_BYTES:
            raise UsageError(f"{path} is too long for a socket. Use a shorter --socket.") from None
        raise
    finally:
        os.umask(umask)
