import contextlib
import socket
import tempfile
import threading

import pytest

from skilld.client import Client
from tests.client.javascript import Script
from tests.support.daemon import PATIENCE_SECONDS, Sandbox

LIBRARY = {
    "small": "budget:\n  max_tokens: 100\n  max_tool_calls: 2",
    "brief": "budget:\n  max_wall_seconds: 0.05",
    "writer": "writes_to: [notes]",
}


def stock(sandbox):
    for name, manifest in LIBRARY.items():
        sandbox.skill(name, manifest)
    return sandbox


def options_for(sandbox, **options):
    """A busy test machine is no outage, so these clients are patient."""
    base = {"socket": sandbox.socket, "state": sandbox.state, "timeout_seconds": PATIENCE_SECONDS}
    return base | options


def live_runs(sandbox):
    return sandbox.connect().call("status")["runs"]


@pytest.fixture(scope="package")
def daemon():
    """One daemon for the tests that leave it as they found it."""
    with tempfile.TemporaryDirectory(prefix="skilld-test-", dir="/tmp") as folder:
        sandbox = stock(Sandbox(folder))
        sandbox.serve()
        yield sandbox
        sandbox.close()


@pytest.fixture
def client(daemon):
    with Client(**options_for(daemon, fail_closed=True)) as client:
        yield client


@pytest.fixture
def impostor(sandbox):
    """Listens where the daemon should, and sends each line's `answer(line)`."""
    listener = socket.socket(socket.AF_UNIX)

    def serve(answer):
        try:
            while True:
                with listener.accept()[0] as peer, peer.makefile("rb") as lines:
                    for line in lines:
                        peer.sendall(answer(line))
        except OSError:
            return

    def listen(answer):
        listener.bind(str(sandbox.socket))
        listener.listen()
        threading.Thread(target=serve, args=[answer], daemon=True).start()
        return str(sandbox.socket)

    with listener:
        yield listen


@pytest.fixture(params=["node", "bun"])
def js(request, sandbox):
    with contextlib.closing(Script(sandbox, request.param)) as script:
        yield script
