"""Appends whole lines to a file or none, and notices when another program touches the file."""

import contextlib
import os
import stat
from pathlib import Path
from typing import Final

import msgspec

_BACKWARD_BYTES: Final = 4096


class Appender:
    """Nothing is buffered: once `append` returns, killing the process cannot lose the lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd = _open(path)
        self._opened = os.fstat(self._fd)
        # How long the file is if nobody else has changed it.
        self._end_bytes = self._opened.st_size
        self._torn_at: int | None = None

    @property
    def size_bytes(self) -> int:
        return os.fstat(self._fd).st_size

    @property
    def is_intact(self) -> bool:
        """Whether its path still leads to this file, as we left it. It costs one `stat`."""
        try:
            found = os.stat(self.path)
        except OSError:
            return False
        return found.st_size == self._end_bytes and os.path.samestat(found, self._opened)

    @property
    def was_moved(self) -> bool:
        return not is_at(self.path, self._fd)

    @property
    def was_deleted(self) -> bool:
        return os.fstat(self._fd).st_nlink == 0

    def append(self, lines: bytes) -> None:
        """Raises `OSError` with the file as it was. A full disk first gives a short write."""
        self._cut_torn_end()
        written = 0
        try:
            while written < len(lines):
                count = os.write(self._fd, lines[written:])
                written += count
                self._end_bytes += count
        except OSError:
            if written:
                self._torn_at = self.size_bytes - written
                with contextlib.suppress(OSError):
                    self._cut_torn_end()
            raise

    def mend_last_line(self) -> None:
        """A crash leaves part of a line, which goes. An editor leaves a whole one, which stays."""
        start, size = end_of_last_line(self._fd), self.size_bytes
        if start == size:
            return
        try:
            msgspec.json.decode(os.pread(self._fd, size - start, start))
        except (ValueError, msgspec.DecodeError, RecursionError):
            self._cut(start)
        else:
            self.append(b"\n")

    def end_last_line(self) -> None:
        """Keep our next line apart from whatever another program left unfinished."""
        if end_of_last_line(self._fd) != self.size_bytes:
            self.append(b"\n")

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        os.close(self._fd)

    def _cut_torn_end(self) -> None:
        if self._torn_at is not None:
            self._cut(self._torn_at)
            self._torn_at = None

    def _cut(self, size_bytes: int) -> None:
        os.ftruncate(self._fd, size_bytes)
        self._end_bytes = size_bytes


def is_at(path: Path, fd: int) -> bool:
    """Whether the path leads to that open file."""
    try:
        return os.path.samestat(os.stat(path), os.fstat(fd))
    except OSError:
        return False


def end_of_last_line(fd: int) -> int:
    """The offset after the file's last newline, or 0."""
    end = os.fstat(fd).st_size
    while end:
        start = max(0, end - _BACKWARD_BYTES)
        if (at := os.pread(fd, end - start, start).rfind(b"\n")) >= 0:
            return start + at + 1
        end = start
    return 0


def sync_folder(folder: Path) -> None:
    """Put a folder on disk, since a rename is durable only once its folder is."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def _open(path: Path) -> int:
    """A link is followed only if it is ours, in a folder of ours: its target is written and cut."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
    if not path.is_symlink():
        flags |= os.O_NOFOLLOW
    elif {path.lstat().st_uid, path.parent.stat().st_uid} != {os.geteuid()}:
        raise OSError(f"{path} is a link, and it or its folder is another user's. Remove the link.")
    fd = os.open(path, flags, 0o600)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not a regular file. Move it away.")
    return fd
