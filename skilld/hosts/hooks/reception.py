"""The watcher's end of `relay.py`: it answers the events that hooks hand over, one at a time.

An answer takes less time than a fork would. Only a hook that has to wait gets a process of its
own, at its first pause, so that the others go on meanwhile.
"""

from __future__ import annotations

import marshal
import os
import select
import socket
import time
from contextlib import ExitStack, chdir, suppress

from ...client.shell_calls import forget_old
from . import relay
from .session import KEEP_SECONDS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .adapter import Adapter


class _LeftToFork(BaseException):
    """Takes the watcher out of a hook that a fork is finishing, past every handler of faults."""


class Reception:
    """A context manager that takes the hooks of one host process, whatever their conversation.

    Of several watchers in one host, one has the address at a time. With none, as in a home whose
    path is too long for a socket, each hook answers for itself.
    """

    def __init__(self, adapter: Adapter, folder: str, host_pid: int) -> None:
        self._adapter = adapter
        self._path = relay.address(folder, host_pid)
        self._listeners: list[socket.socket] = []
        self._is_fork = False

    def __enter__(self) -> Reception:
        with suppress(OSError):
            os.mkdir(os.path.dirname(self._path), mode=0o700)
        forget_old(os.path.dirname(self._path), KEEP_SECONDS)
        self._give_up_address()  # A watcher that was killed has left it behind.
        self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        self._give_up_address()

    def serve(self, seconds: float) -> None:
        if not os.path.exists(self._path):
            self._listen()
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            for listener in select.select(self._listeners, [], [], left)[0]:
                try:
                    with listener.accept()[0] as connection:
                        self._answer(connection)
                except (_LeftToFork, OSError, EOFError, ValueError):
                    pass  # But for the first, the hook has been killed or has given up on us.
                finally:
                    if self._is_fork:
                        os._exit(0)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def _answer(self, connection: socket.socket) -> None:
        """With the hook's own streams, folder and variables."""
        connection.settimeout(relay.PATIENCE_SECONDS)
        connection.sendall(b".")
        with ExitStack() as stack:
            streams = socket.recv_fds(connection, 1, len(relay.STREAMS))[1]
            for stream in streams:
                stack.callback(os.close, stream)
            with connection.makefile("rb") as message:
                places, workdir, variables = marshal.load(message)
            stack.enter_context(chdir(workdir))
            if variables != os.environb:
                os.environb.clear()
                os.environb.update(variables)
            self._adapter.answer(places, streams, lambda seconds: self._sleep(connection, seconds))
        connection.sendall(b".")

    def _sleep(self, connection: socket.socket, seconds: float) -> None:
        """The session is saved and unlocked here, so a fork can take over, or give up."""
        if not self._is_fork:
            if os.fork():
                raise _LeftToFork
            self._is_fork = True
            self._stop_listening()
        if select.select([connection], [], [], seconds)[0]:
            os._exit(0)  # The host has killed the hook.

    def _listen(self) -> None:
        self._stop_listening()
        with suppress(OSError):
            self._listeners = [socket.create_server(self._path, family=socket.AF_UNIX)]
            self._listeners[0].setblocking(False)  # A hook may leave before it is accepted.

    def _stop_listening(self) -> None:
        while self._listeners:
            self._listeners.pop().close()

    def _give_up_address(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
