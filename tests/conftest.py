import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import scratch_sandbox

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

HOST_VARIABLES = ("SKILLD_", "HERMES_", "CLAUDE", "XDG_")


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
def sandbox():
    with scratch_sandbox() as sandbox:
        yield sandbox


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return  # The process that started this worker hears of every skip.
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("A skipped test fails CI.")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
