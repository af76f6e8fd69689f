"""One blocking connection to the daemon."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from time import monotonic, sleep
from typing import Any

from ..locations import default_socket_folder, socket_path
from .failures import DaemonGone, DaemonSilent, DaemonUnavailable, RequestError, UnknownRun
from .wire import READ_BYTES, Reader, check_protocol, not_skilld, request_line, result_of

__all__ = ["Connection", "DaemonSilent", "DaemonUnavailable", "RequestError", "UnknownRun"]

BACKLOG_RETRY_SECONDS = 0.005
MAX_UNREAD_NOTIFICATIONS = 10_000


class Connection:
    """Connects at once, or raises `DaemonUnavailable`. For one thread at a time.

    `timeout_seconds` bounds the connecting, and each call beyond its own `wait_ms`. It may be
    changed between calls.
    """

    def __init__(self, path: str | None = None, timeout_seconds: float = 5.0) -> None:
        self.path = socket_path(path)
        self.timeout_seconds = timeout_seconds
        self._reader = Reader()
        self._sent = 0
        self._notifications: list[dict[str, Any]] = []
        self._socket = _connect(self.path, monotonic() + timeout_seconds)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def hello(self) -> dict[str, Any]:
        """The daemon's `hello`; `DaemonUnavailable` if it speaks another protocol version."""
        try:
            hello: dict[str, Any] = self.call("hello")
        except RequestError:
            raise not_skilld() from None
        check_protocol(hello)
        return hello

    def call(self, method: str, /, **params: Any) -> Any:
        """Send one request and return its result. Parameters that are `None` are left out."""
        self._sent += 1
        seconds = self.timeout_seconds + (params.get("wait_ms") or 0) / 1000
        deadline = monotonic() + seconds
        self._send(request_line(self._sent, method, params), seconds)
        reply = None
        while reply is None:
            try:
                replies = self._receive(seconds)
            except TimeoutError:
                raise silent(self.path) from None
            for candidate in replies:
                # Others answer calls that timed out. A null id is a line that could not be read.
                if candidate.get("id") in (self._sent, None):
                    reply = candidate
            seconds = deadline - monotonic()
        return result_of(reply)

    def notifications(self, idle_seconds: float | None = None) -> Iterator[dict[str, Any]]:
        """Yield what the daemon sends unasked, each with its `method` and `params`.

        Ends after `idle_seconds` of quiet, and may then be called again.
        """
        while True:
            while self._notifications:
                yield self._notifications.pop(0)
            try:
                self._receive(idle_seconds)
            except TimeoutError:
                return

    def _send(self, line: bytes, seconds: float) -> None:
        try:
            self._limit(seconds)
            self._socket.sendall(line)
        except OSError:
            # Half a line may have gone, and would spoil the next request.
            self.close()
            raise gone(self.path) from None

    def _receive(self, seconds: float | None) -> list[dict[str, Any]]:
        """Read once: keep the notifications and return the replies."""
        try:
            self._limit(seconds)
            chunk = self._socket.recv(READ_BYTES)
        except TimeoutError:
            raise
        except OSError:
            chunk = b""
        if not chunk:
            self.close()
            raise gone(self.path)
        replies = []
        for message in self._reader.feed(chunk):
            if "method" not in message:
                replies.append(message)
            elif len(self._notifications) < MAX_UNREAD_NOTIFICATIONS:
                self._notifications.append(message)
        return replies

    def _limit(self, seconds: float | None) -> None:
        if seconds is not None and seconds <= 0:
            raise TimeoutError
        if seconds != self._socket.gettimeout():  # Setting it costs a system call.
            self._socket.settimeout(seconds)


def try_connect(path: str) -> socket.socket | None:
    """A connected, non-blocking socket, or `None` while the daemon's backlog is full."""
    sock = None
    try:
        _check_owner(path)
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        sock.setblocking(False)
        sock.connect(path)
    except OSError as error:
        if sock is not None:
            sock.close()
        if isinstance(error, BlockingIOError):
            return None
        raise _unreachable(path, error) from None
    return sock


def silent(path: str) -> DaemonSilent:
    return DaemonSilent(f"the daemon at {path} did not answer in time. Try `skilld doctor`.")


def gone(path: str) -> DaemonGone:
    return DaemonGone(f"the connection to the daemon at {path} ended. Try `skilld doctor`.")


def _connect(path: str, deadline: float) -> socket.socket:
    while (sock := try_connect(path)) is None:
        if monotonic() >= deadline:
            raise silent(path)
        sleep(BACKLOG_RETRY_SECONDS)
    return sock


def _check_owner(path: str) -> None:
    """Anyone can make a folder in /tmp before the daemon does, and answer in its name."""
    folder = default_socket_folder()
    if os.path.dirname(path) != folder:
        return
    for part in (folder, path):
        owner = os.lstat(part).st_uid
        if owner not in (os.getuid(), 0):
            raise DaemonUnavailable(
                f"{part} belongs to another user (uid {owner}), so it is not trusted. "
                "Have it removed, or set SKILLD_SOCKET to a path of your own."
            )


def _unreachable(path: str, error: OSError) -> DaemonUnavailable:
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return DaemonUnavailable(f"no daemon is listening at {path}. Start one: `skilld serve`.")
    if isinstance(error, PermissionError):
        return DaemonUnavailable(
            f"this user may not use {path}. Run as the daemon's user, or join its `socket_group`."
        )
    return DaemonUnavailable(
        f"cannot connect to {path}: {error.strerror or error}. Check SKILLD_SOCKET."
    )
