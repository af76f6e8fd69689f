"""One daemon under the driver: its connections, and the requests that it has yet to answer."""

import contextlib
import itertools
import json
import select
import signal
import socket
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

from tests.driver.checks import Books, FindingError, require
from tests.driver.configs import as_toml

CONNECTIONS = 3


class Request(NamedTuple):
    """
    Attributes:
        then: given the result.
        errors: the codes that are a fair reply.
        repeat: whether to send it again if the daemon stops before answering.
    """

    params: dict
    then: Callable[[dict], None] = lambda result: None
    errors: tuple[int, ...] = ()
    repeat: bool = True


class Machine:
    """
    Attributes:
        live: the runs that the driver has yet to finish; `ended` has the last that it did.
        turns: the turns that it has yet to end; `ended_turns` has the last that it did.
        era: changes with the configuration, and is None while locks may not be enforced.
        answered: how many results each method has given.
        removed_lines: what was in the ledger files that the driver deleted.
    """

    def __init__(self, sandbox, patience_seconds):
        self.sandbox, self.patience_seconds = sandbox, patience_seconds
        self.books, self.live, self.ended = Books(), [], deque(maxlen=8)
        self.turns, self.ended_turns = [], deque(maxlen=4)
        self.config = self.era = None
        self.answered = Counter()
        self.removed_lines = []
        self.serials = itertools.count()
        self._pending = {}
        self._sockets = []
        self._partial = {}

    def send(self, method, request):
        """One run's requests share a connection, so that they arrive in order."""
        serial = next(self.serials)
        number = sum(request.params.get("run", str(serial)).encode()) % CONNECTIONS
        self._pending[serial] = method, request
        line = {"jsonrpc": "2.0", "id": serial, "method": method, "params": request.params}
        # If the daemon has gone, the next read says so.
        with contextlib.suppress(ConnectionError):
            self._sockets[number].sendall(json.dumps(line).encode() + b"\n")

    def call(self, method, **params):
        results = []
        self.send(method, Request(params, results.append))
        while not results:
            self._receive()
        return results[0]

    def settle(self, leaving=0):
        while len(self._pending) > leaving:
            self._receive()

    def until(self, check, finding):
        deadline = time.monotonic() + self.patience_seconds
        while not (result := check()):
            require(self.sandbox.process.poll() is None, "The daemon died.")
            require(time.monotonic() < deadline, finding)
            time.sleep(0.02)
        return result

    def start(self, config):
        self.config, self.era = config, self._era_of(config)
        try:
            self.sandbox.serve(as_toml(config)).close()
        except (AssertionError, OSError) as error:
            raise FindingError("The daemon did not start.") from error
        self._sockets = [self._connect() for _ in range(CONNECTIONS)]
        unanswered, self._pending = self._pending, {}
        for method, request in unanswered.values():
            if request.repeat:
                self.send(method, request)

    def stop(self, how):
        status = self.sandbox.stop(how)
        require(status == (0 if how == signal.SIGTERM else -how), f"{how!r} gave exit {status}.")
        while self._sockets:
            self._read_to_end(self._sockets.pop())

    def reload(self, config):
        self.config, self.era = config, None
        self.sandbox.config.write_text(as_toml(config))
        self.sandbox.process.send_signal(signal.SIGHUP)
        self.until(
            lambda: self.call("hello")["lease_seconds"] == config["lease_seconds"],
            "A valid configuration was not taken.",
        )
        self.era = self._era_of(config)

    def hang_up(self, number):
        """A client that has stopped writing is still owed its replies."""
        self._sockets[number].shutdown(socket.SHUT_WR)
        self._read_to_end(self._sockets[number])
        self._sockets[number] = self._connect()

    def close(self):
        for sock in self._sockets:
            sock.close()

    def _era_of(self, config):
        return next(self.serials) if config["mode"] == "enforce" else None

    def _connect(self):
        sock = socket.socket(socket.AF_UNIX)
        self.until(lambda: not sock.connect_ex(str(self.sandbox.socket)), "Nothing is listening.")
        sock.settimeout(self.patience_seconds)
        return sock

    def _receive(self):
        """Frames for a subscriber are no sign that requests are being answered."""
        waiting, deadline = len(self._pending), time.monotonic() + self.patience_seconds
        while len(self._pending) == waiting:
            if time.monotonic() > deadline:
                method, request = next(iter(self._pending.values()))
                raise FindingError(f"No answer to {method} {request.params}.")
            for sock in select.select(self._sockets, [], [], 1)[0]:
                require(self._read(sock), "The daemon died, or closed a connection.")

    def _read_to_end(self, sock):
        with sock:
            while self._read(sock):
                pass

    def _read(self, sock):
        partial = self._partial.pop(sock, b"")
        try:
            chunk = sock.recv(1 << 16)
        except ConnectionError:
            return False
        if chunk:
            *lines, self._partial[sock] = (partial + chunk).split(b"\n")
            for reply in map(json.loads, lines):
                if "method" not in reply:
                    self._take(reply)
        return bool(chunk)

    def _take(self, reply):
        require(reply["id"] in self._pending, f"A reply to no request, or a second one: {reply}")
        method, request = self._pending.pop(reply["id"])
        if error := reply.get("error"):
            require(error["code"] in request.errors, f"{method} {request.params} got {error}.")
        else:
            self.answered[method] += 1
            request.then(reply["result"])
