"""Accepts connections, and lets in those who may use the socket."""

import contextlib
import logging
import resource
import socket
from typing import Final

import msgspec
import trio

from skilld import protocol
from skilld.daemon.address import Address
from skilld.daemon.connection import Connection, Outbox
from skilld.daemon.lines import Splitter, UnfinishedLines
from skilld.daemon.peers import peer_of
from skilld.daemon.problems import Problems, cause_of
from skilld.daemon.rpc import Rpc
from skilld.errors import SkilldError

MAX_CONNECTIONS: Final = 4096
# Kept for the journal, the ledger, scans and watched processes.
SPARE_FILES: Final = 128
RETRY_SECONDS: Final = 0.1

log = logging.getLogger("skilld")


class Listener:
    def __init__(self, address: Address, rpc: Rpc, outbox: Outbox) -> None:
        self.connections = 0
        self.problems = Problems()
        self._address, self._gid, self._rpc, self._outbox = address, address.gid, rpc, outbox
        self._unfinished = UnfinishedLines()
        self._limit = min(MAX_CONNECTIONS, _raise_file_limit() - SPARE_FILES)

    def inspect(self) -> None:
        """Listen again if the socket was removed, or say what stands in the way."""
        old, path = self._address.socket, self._address.path
        try:
            self._address.renew()
        except (OSError, SkilldError) as error:
            problem = f"New clients may not reach this daemon at {path}: {cause_of(error)}."
            self.problems.report("socket", problem)
            return
        self.problems.resolve("socket", f"Clients can reach {path} again.")
        if self._address.socket is not old:
            log.warning("Another program removed or replaced %s. Listening there again.", path)
            trio.lowlevel.notify_closing(old)
            old.close()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    await trio.lowlevel.wait_readable(self._address.socket)
                    self._let_in(self._address.socket.accept()[0], nursery)
                except (BlockingIOError, ConnectionError, trio.ClosedResourceError):
                    continue
                except OSError as error:
                    log.error("Cannot accept a connection: %s", error.strerror)
                    await trio.sleep(RETRY_SECONDS)

    def _let_in(self, sock: socket.socket, nursery: trio.Nursery) -> None:
        sock.setblocking(False)
        peer = peer_of(sock)
        if not peer.is_allowed(self._gid):
            _turn_away(sock, f"User {peer.uid} may not use this socket. See `socket_group`.")
        elif self.connections >= self._limit:
            _turn_away(sock, f"The daemon is at its limit of {self._limit} connections.")
        else:
            self.connections += 1
            splitter = Splitter(self._unfinished)
            connection = Connection(sock, peer.pid, splitter, self._outbox, nursery)
            nursery.start_soon(self._serve, connection)

    async def _serve(self, connection: Connection) -> None:
        try:
            await self._rpc.serve(connection)
        finally:
            self.connections -= 1
            connection.close()


def _turn_away(sock: socket.socket, message: str) -> None:
    error = {"code": protocol.UNAVAILABLE, "message": message}
    with sock, contextlib.suppress(OSError):
        sock.send(msgspec.json.encode({"jsonrpc": "2.0", "id": None, "error": error}) + b"\n")


def _raise_file_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        return wanted
    return soft
