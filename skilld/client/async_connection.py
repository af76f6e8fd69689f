"""One connection to the daemon, for one task at a time. `connection.py` is the blocking kind."""

from __future__ import annotations

import socket
from time import monotonic
from typing import Any

from .connection import BACKLOG_RETRY_SECONDS, gone, silent, try_connect
from .failures import RequestError
from .loops import Loop
from .wire import READ_BYTES, Reader, check_protocol, not_skilld, request_line, result_of


class AsyncConnection:
    """A call may be cancelled: its reply is skipped when it comes."""

    def __init__(self, sock: socket.socket, path: str, timeout_seconds: float) -> None:
        self._socket = sock
        self._path = path
        self._timeout_seconds = timeout_seconds
        self._reader = Reader()
        self._sent = 0
        self._unsent = b""

    @classmethod
    async def open(cls, loop: Loop, path: str, timeout_seconds: float) -> AsyncConnection:
        deadline = monotonic() + timeout_seconds
        while (sock := try_connect(path)) is None:
            if monotonic() >= deadline:
                raise silent(path)
            await loop.sleep(BACKLOG_RETRY_SECONDS)
        return cls(sock, path, timeout_seconds)

    def close(self) -> None:
        self._socket.close()

    async def hello(self, loop: Loop) -> dict[str, Any]:
        try:
            hello: dict[str, Any] = await self.call(loop, "hello", {})
        except RequestError:
            raise not_skilld() from None
        check_protocol(hello)
        return hello

    async def call(self, loop: Loop, method: str, params: dict[str, Any]) -> Any:
        self._sent += 1
        deadline = monotonic() + self._timeout_seconds + (params.get("wait_ms") or 0) / 1000
        self._unsent += request_line(self._sent, method, params)
        try:
            await self._flush(loop, deadline)
            return result_of(await self._reply(loop, deadline))
        except OSError:
            raise gone(self._path) from None

    async def _flush(self, loop: Loop, deadline: float) -> None:
        while self._unsent:
            try:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
            except BlockingIOError:
                await loop.wait_for(self._socket.fileno(), self._left(deadline), writing=True)

    async def _reply(self, loop: Loop, deadline: float) -> dict[str, Any]:
        seconds = max(0.0, deadline - monotonic())
        while True:
            await loop.wait_for(self._socket.fileno(), seconds)
            # Read before looking at the clock: a blocked event loop is not a silent daemon.
            for message in self._read():
                if "method" not in message and message.get("id") in (self._sent, None):
                    return message
            seconds = self._left(deadline)

    def _read(self) -> list[dict[str, Any]]:
        try:
            chunk = self._socket.recv(READ_BYTES)
        except BlockingIOError:
            return []
        if not chunk:
            raise gone(self._path)
        return self._reader.feed(chunk)

    def _left(self, deadline: float) -> float:
        seconds = deadline - monotonic()
        if seconds <= 0:
            raise silent(self._path)
        return seconds
