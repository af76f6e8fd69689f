"""One client's socket: lines in, replies out, and no harm to others if it never reads."""

import contextlib
import socket
from collections.abc import Awaitable, Callable
from typing import Final

import msgspec
import trio
from msgspec import Raw

from skilld.daemon.lines import Line, Splitter
from skilld.daemon.slices import Pieces

CHUNK_BYTES: Final = 64 * 1024
# A piece is a reply, or a slice of a large one. No system takes more in one call.
PIECES_PER_SEND: Final = 1024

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
        self._unsent: list[bytes] = []
        # Batches staged, and not yet wholly handed to the system.
        self._pending = 0
        self._flushed = trio.lowlevel.ParkingLot()

    @property
    def is_behind(self) -> bool:
        """Whether the client has yet to take something that it was sent."""
        return self._pending > 0

    def reply(self, request_id: Raw, result: object) -> None:
        if not request_id:
            return
        if type(result) is Pieces:
            self._stage_pieces(b'{"jsonrpc":"2.0","id":%b,"result":' % request_id, result)
        else:
            self._stage(b'{"jsonrpc":"2.0","id":%b,"result":%b}\n' % (request_id, _encode(result)))

    def reply_error(self, request_id: Raw, code: int, message: str) -> None:
        if request_id:
            error = _encode({"code": code, "message": message.encode(errors="replace").decode()})
            self._stage(b'{"jsonrpc":"2.0","id":%b,"error":%b}\n' % (request_id, error))

    def notify(self, method: str, params: Pieces) -> None:
        self._stage_pieces(b'{"jsonrpc":"2.0","method":%b,"params":' % _encode(method), params)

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
        """Hand over a batch taken from the outbox, which is then the connection's to use up."""
        if self._unsent:
            self._unsent += replies
        elif not self.is_closed:
            self._unsent = replies
            self._send_some()
            if self._unsent:
                self._nursery.start_soon(self._drain)
                return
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

    def _stage_pieces(self, head: bytes, pieces: Pieces) -> None:
        for piece in (head, *pieces, b"}\n"):
            self._stage(piece)

    def _send_some(self) -> None:
        unsent = self._unsent
        try:
            if len(unsent) == 1:
                sent_bytes = self._socket.send(unsent[0])
            else:
                sent_bytes = self._socket.sendmsg(unsent[:PIECES_PER_SEND])
        except BlockingIOError:
            return
        except OSError:
            # The client has gone. What it sent before going is still worth reading.
            unsent.clear()
            return
        for count, piece in enumerate(unsent):
            if sent_bytes < len(piece):
                unsent[: count + 1] = [piece[sent_bytes:]]
                return
            sent_bytes -= len(piece)
        unsent.clear()

    async def _drain(self) -> None:
        with contextlib.suppress(trio.ClosedResourceError):
            while self._unsent and not self.is_closed:
                await trio.lowlevel.wait_writable(self._socket)
                self._send_some()
        self._batch_done()

    def _batch_done(self) -> None:
        self._pending -= 1
        if not self._pending and self._flushed:
            self._flushed.unpark_all()
