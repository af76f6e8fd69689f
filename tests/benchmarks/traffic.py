"""Sends whole runs (admit, checkpoint, charge, finish) as cheaply as Python can.

The client's time is on both sides of every ratio and pulls it towards 1, so it fills in templates
and decodes nothing. `check_ledger` shows afterwards that the daemon did all of the work.
"""

import itertools
import re
import select
import socket
from time import perf_counter
from typing import NamedTuple

import msgspec

from skilld.ledger.reader import Skipped, read_ledger

TOKENS = 700
CHUNK_BYTES = 64 * 1024

_RUN = re.compile(rb'"id":1,"result":\{(?:"run":"([^"]*))?')
_serials = itertools.count()


class Script(NamedTuple):
    """`SERIAL` stands for a number that no other run has, and `RUN` for the run's id."""

    admit: bytes
    checkpoint: bytes
    charge: bytes
    finish: bytes


def line(number, method, **params):
    """The reply to request number 1 is read for its run."""
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
    return msgspec.json.encode(request) + b"\n"


def script(admit, checkpoint, charge):
    params = (
        {"skill": "skill-0", "profile": "bench", **admit},
        {"run": "RUN", "reserve": 1000, **checkpoint},
        {"run": "RUN", **charge},
        {"run": "RUN"},
    )
    requests = enumerate(zip(Script._fields, params, strict=True), 1)
    return Script(*(line(number, method, **given) for number, (method, given) in requests))


PLAIN = script({}, {}, {"tokens": TOKENS})
# What a host's adapter adds: a key on each request, a lane, and the provider's usage to price.
MODEL = {"model": "claude-sonnet-4-5", "provider": "anthropic"}
USAGE = {"input_tokens": 300, "cache_read_input_tokens": 12_000, "output_tokens": TOKENS}
DETAILED = script(
    {"lane": "lane-SERIAL", "key": "9f2c41d07be35a68-SERIAL"},
    {**MODEL, "context_tokens": 12_300, "key": "9f2c41d0.0"},
    {**MODEL, "usage": USAGE, "key": "9f2c41d0.1"},
)


class Caller:
    """One connection. `runs` counts those that it has finished."""

    def __init__(self, path, script=PLAIN):
        self.runs = 0
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self._script = script

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def one_run(self):
        """The seconds that each of the four requests took."""
        send, receive, seconds = self.socket.send, self.socket.recv, []
        steps, reply = self.steps(), None
        for _ in Script._fields:
            request = steps.send(reply)
            started = perf_counter()
            send(request)
            reply = receive(4096)
            seconds.append(perf_counter() - started)
        return seconds

    def begin(self, request):
        """Returns what `RUN` stands for: the run that it admits, or else a new name."""
        name = b"%d" % next(_serials)
        self.socket.send(request.replace(b"RUN", name))
        admitted = _RUN.search(self.socket.recv(4096))
        return admitted[1] if admitted else name

    def seconds_for(self, requests, run):
        """Each is sent when the one before has been answered."""
        serial = b"%d" % next(_serials)
        filled = [each.replace(b"RUN", run).replace(b"SERIAL", serial) for each in requests]
        started = perf_counter()
        for request in filled:
            self.socket.send(request)
            self.socket.recv(4096)
        return perf_counter() - started

    def steps(self):
        """Yields one run's requests, and is sent the reply to each."""
        _, checkpoint, charge, finish = self._script
        run = _RUN.search((yield self._admit()))[1] or b"echo"
        yield checkpoint.replace(b"RUN", run)
        yield charge.replace(b"RUN", run)
        self.runs += 1
        yield finish.replace(b"RUN", run)

    def batches(self, runs):
        """Each step sends the rest of some runs and admits as many new ones, in one write."""
        rest, live = b"".join(self._script[1:]), []
        try:
            while True:
                admits = [self._admit() for _ in range(runs)]
                live = _RUN.findall(self._exchange(rest, live, admits))
                yield
        finally:
            self._exchange(rest, live, [])

    def _exchange(self, rest, live, admits):
        self.socket.sendall(
            b"".join([rest.replace(b"RUN", run or b"echo") for run in live] + admits)
        )
        self.runs += len(live)
        replies, owed = b"", 3 * len(live) + len(admits)
        while owed:
            chunk = self.socket.recv(CHUNK_BYTES)
            assert chunk, "the server closed the connection"
            replies, owed = replies + chunk, owed - chunk.count(b"\n")
        return replies

    def _admit(self):
        return self._script.admit.replace(b"SERIAL", b"%d" % next(_serials))


def side_by_side(callers, seconds):
    """Requests a second, while each caller keeps one in flight."""
    started, requests, busy = perf_counter(), 0, {}
    with select.epoll() as poller:
        for caller in callers:
            poller.register(caller.socket, select.EPOLLIN)
            busy[caller.socket.fileno()] = (
                caller.socket,
                (steps := _until(caller, started + seconds)),
            )
            caller.socket.send(next(steps))
        while busy:
            for fd, _ in poller.poll():
                sock, steps = busy[fd]
                requests += 1
                try:
                    sock.send(steps.send(sock.recv(4096)))
                except StopIteration:
                    del busy[fd]
        return requests / (perf_counter() - started)


def _until(caller, deadline):
    yield from caller.steps()
    while perf_counter() < deadline:
        yield from caller.steps()


def check_ledger(sandbox, callers):
    """Every run that was sent was permitted its call, charged and ended well."""
    lines = read_ledger(sandbox.state, Skipped())
    ends = [
        (line.outcome, line.model_calls, line.tokens) for line in lines if line.profile == "bench"
    ]
    assert ends == [("ok", 1, TOKENS)] * sum(caller.runs for caller in callers), set(ends)
