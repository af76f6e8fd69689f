"""A busy daemon is waited for, and a frozen one is not."""

import signal
import threading

from skilld.hosts.hermes.adapter import daemon as module
from tests.support.daemon import PATIENCE_SECONDS


def test_a_daemon_that_still_greets_is_waited_for_and_one_that_freezes_is_not(sandbox, monkeypatch):
    monkeypatch.setattr(module, "WAIT_MS", 2 * PATIENCE_SECONDS * 1000)
    operator, warnings = sandbox.serve(), []
    patient, hasty = (
        module.Daemon(sandbox.socket, timeout_seconds=seconds, warn=warnings.append)
        for seconds in (PATIENCE_SECONDS, 0.5)
    )
    first, second = (operator.call("admit", skill=name)["run"] for name in "ab")

    threading.Timer(8 * module.PROBE_SECONDS, operator.send, ["kill"], {"run": first}).start()
    assert patient.ask("renew", run=first)["reason"] == "killed"
    assert warnings == []

    threading.Timer(8 * module.PROBE_SECONDS, sandbox.process.send_signal, [signal.SIGSTOP]).start()
    thaw = threading.Timer(PATIENCE_SECONDS, sandbox.process.send_signal, [signal.SIGCONT])
    thaw.start()
    try:
        assert hasty.ask("renew", run=second) == {}
        assert thaw.is_alive()
    finally:
        thaw.cancel()
        sandbox.process.send_signal(signal.SIGCONT)
    assert len(warnings) == 1
