import gc
import http.server
import json
import os
import signal
import threading

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import Sandbox, scratch_sandbox
from tests.support.forks import ForkingSandbox
from tests.support.service_manager import standing_in

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

HOST_VARIABLES = (
    "SKILLD_",
    "HERMES_",
    "CLAUDE",
    "CODEX_",
    "GEMINI_",
    "OPENCODE_",
    "OPENCLAW_",
    "XDG_",
)


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    """No test may see the agents, settings or daemon of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(HOST_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SKILLD_SOCKET", str(home / "absent.sock"))
    monkeypatch.chdir(home)


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A suite started in the background would hand its children an ignored SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def sandbox(request):
    kind = Sandbox if request.node.get_closest_marker("integration") else ForkingSandbox
    with scratch_sandbox(kind) as sandbox:
        yield sandbox


@pytest.fixture
def machine(sandbox):
    """A sandbox with a service manager."""
    with standing_in(sandbox):
        yield sandbox


@pytest.fixture
def receiver():
    """A server on loopback for Apprise's `json://`, which keeps what it is sent in `posts`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def pytest_collection_finish():
    gc.freeze()  # Or each full collection in a test walks everything that all of them import.


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return  # The process that started this worker hears of every skip.
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("A skipped test fails CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
