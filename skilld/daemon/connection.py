"""One client's socket: lines in, replies out, and no harm to others if it never reads."""

import contextlib
import socket
from collections.abc import Awaitable, Callable
from typing import Final

import msgspec
import trio
from msgspec import Raw

from skilld.daemon.lines import Line, Splitter

CHUNK_BYTES: Final = 64 * 1024

_encode = msgspec.json.Encoder().encode


class Outbox:
    """Replies wait here until the changes that they speak of are committed."""

    def __init__(self) -> None:
        self.staged: dict[Connection, list[bytes]] = {}
        self.staged_bytes = 0

    def take(self) -> dict["Connection", list[bytes]]:
        staged, self.staged, self.staged_bytes = self.staged, {}, 0
        return staged


class Connection:
    """Plain sockets under `wait_readable` cost a third less per request than trio's streams.

    Attributes:
        on_close: each is awaited once, when the client has gone, but not when the daemon stops.
    """

    def __init__(
        self,
        sock: socket.socket,
        peer_pid: int,
        splitter: Splitter,
        outbox: Outbox,
        nursery: trio.Nursery,
    ) -> None:
        self.peer_pid = peer_pid
        self.on_close: list[Callable[[], Awaitable[None]]] = []
        self.is_closed = False
        self._socket = sock
        self._outbox = outbox
        self._nursery = nursery
        self._splitter = splitter
        self._at_end = False
        self._unsent = bytearray()
        # Batches staged, and not yet wholly handed to the system.
        self._pending = 0
        self._flushed = trio.lowlevel.ParkingLot()

    @property
    def is_behind(self) -> bool:
        """Whether the client has yet to take something that it was sent."""
        return self._pending > 0

    def reply(self, request_id: Raw, result: object) -> None:
        if request_id:
            self._stage(b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (request_id, _encode(result)))

    def reply_error(self, request_id: Raw, code: int, message: str) -> None:
        if request_id:
            error = _encode({"code": code, "message": message.encode(errors="replace").decode()})
            self._stage(b'{"jsonrpc":"2.0","id":%b,"error":%b}\n' % (request_id, error))

    def notify(self, method: str, params: object) -> None:
        self._stage(_encode({"jsonrpc": "2.0", "method": method, "params": params}) + b"\n")

    async def receive_lines(self) -> list[Line] | None:
        """The lines of the next chunk, or None at the end."""
        while not self._at_end:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                chunk = self._socket.recv(CHUNK_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return None
            self._at_end = not chunk
            return self._splitter.split(chunk or b"\n")
        return None

    async def wait_flushed(self) -> None:
        while self._pending:
            await self._flushed.park()

    def send(self, replies: list[bytes]) -> None:
        """Hand over a batch taken from the outbox."""
        data = b"".join(replies)
        if not self._unsent and not self.is_closed:
            data = data[self._send_some(data) :]
            if data:
                self._unsent += data
                self._nursery.start_soon(self._drain)
                return
        elif not self.is_closed:
            self._unsent += data
        self._batch_done()

    def close(self) -> None:
        self.is_closed = True
        self._splitter.close()
        trio.lowlevel.notify_closing(self._socket)
        self._socket.close()

    def _stage(self, line: bytes) -> None:
        outbox = self._outbox
        outbox.staged_bytes += len(line)
        if self in outbox.staged:
            outbox.staged[self].append(line)
        else:
            outbox.staged[self] = [line]
            self._pending += 1

    def _send_some(self, data: bytes | bytearray) -> int:
        try:
            return self._socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            # The client has gone. What it sent before going is still worth reading.
            return len(data)

    async def _drain(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            while self._unsent and not self.is_closed:
                await trio.lowlevel.wait_writable(self._socket)
                del self._unsent[: self._send_some(self._unsent)]
        self._batch_done()

    def _batch_done(self) -> None:
        self._pending -= 1
        if not self._pending and self._flushed:
            self._flushed.unpark_all()
