"""The adapter core against the real daemon."""

import json
import os
import signal
import subprocess
import sys

from skilld.hosts.core import link
from skilld.hosts.core.turn import Turn, new_state
from tests.hosts.stand_in import daemon_of_another_version, settled
from tests.support.daemon import eventually

USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}


def test_a_turn_can_be_kept_as_json_between_short_processes(host, sandbox):
    sandbox.skill("a", "budget: {max_tool_calls: 1}")
    sandbox.serve()
    stored = json.dumps(new_state("chat", "default", "interactive", pid=os.getpid()))

    def hook(action):
        nonlocal stored
        turn = host.resume(json.loads(stored))
        result = action(turn)
        turn.link.close()
        stored = json.dumps(turn.state)
        return getattr(result, "action", result)

    assert hook(Turn.before_model) == "go"
    hook(lambda turn: turn.after_model(usage=USAGE))
    assert hook(lambda turn: turn.load("a")) == "go"
    assert [hook(lambda turn: turn.before_tool("shell")) for _ in range(2)] == ["go", "stop"]
    assert [hook(Turn.before_model) for _ in range(2)] == ["wrap_up", "stop"]
    assert hook(Turn.end) is True
    assert host.runs() == [("a", "budget_exceeded"), (None, "ok")]


def test_loads_wait_are_deferred_and_are_offered_again(host, sandbox):
    sandbox.skill("urgent", "priority: 90\nwrites_to: [roster]")
    sandbox.skill("idle", "priority: 10")
    daemon = sandbox.serve()
    holder = daemon.call("admit", skill="urgent")["run"]
    turn = host.turn()

    assert [turn.load("urgent").reason for _ in range(2)] == ["lock", "lock"]
    daemon.call("finish", run=holder)
    assert turn.load("urgent").action == "go"
    assert turn.load("urgent").action == "go"
    deferred = turn.load("idle")
    assert (deferred.action, deferred.reason) == ("refuse", "deferred")
    assert turn.skills == ["urgent"]

    assert turn.end_skill() == "urgent"
    assert '"idle"' in turn.take_notes()
    assert turn.take_notes() == ""
    assert turn.load("idle").action == "go"
    turn.end()
    assert host.runs() == [("urgent", "ok"), ("urgent", "ok"), ("idle", "ok"), (None, "ok")]


def test_a_lost_turn_is_admitted_again_with_its_skills_and_their_locks(host, sandbox):
    sandbox.skill("a", "writes_to: [roster]")
    daemon = sandbox.serve()
    turn = host.turn()
    turn.load("a")
    turn.link.close()
    eventually(lambda: len(sandbox.ledger()) == 2)

    assert settled(turn.before_model) == "go"
    assert daemon.call("admit", skill="a")["reason"] == "lock"
    turn.end()
    assert host.runs() == [("a", "lost"), (None, "lost"), ("a", "ok"), (None, "ok")]


def test_a_daemon_that_starts_mid_turn_is_told_what_it_missed_and_governs_the_rest(host, sandbox):
    sandbox.skill("a", "budget: {max_tool_calls: 0}")
    turn = host.turn()
    assert turn.load("a").action == turn.before_model().action == "go"
    turn.after_model(usage=USAGE)
    assert turn.before_tool("shell").action == "go"
    assert len(host.warnings) == 1

    sandbox.serve()
    assert turn.before_tool("shell").reason == "budget_exceeded"
    missed = sandbox.ledger()[0]
    assert (missed["skill"], missed["output_tokens"], missed["tool_calls"]) == ("a", 50, 1)
    assert missed["lane"] == "chat"


def test_a_frozen_daemon_is_waited_for_once_and_not_by_every_turn(host, sandbox, monkeypatch):
    daemon = sandbox.serve()
    monkeypatch.delenv("SKILLD_PATIENCE_MS")
    monkeypatch.setattr(link, "RETRY_SILENT_SECONDS", 600)
    sandbox.process.send_signal(signal.SIGSTOP)

    turns = [host.turn(f"chat-{n}") for n in range(16)]
    assert {turn.before_tool("shell").action for turn in turns} == {"go"}
    assert sum(each.connections_made for each in host.links) == 1
    assert len(host.warnings) == 1
    for turn in turns:
        turn.end()
    assert [record["tool_calls"] for record in host.spooled()] == [1] * 16
    sandbox.process.send_signal(signal.SIGCONT)
    assert daemon.call("status")["runs"] == []


def test_a_daemon_of_another_version_is_asked_nothing(host, sandbox):
    with daemon_of_another_version(sandbox) as methods:
        turn = host.turn()
        actions = turn.before_model().action, turn.before_tool("shell").action
        turn.link.close()
    assert actions == ("go", "go")
    assert set(methods) == {"hello"}
    assert len(host.warnings) == 1


def test_a_long_outage_is_spooled_as_it_goes(host):
    turn = host.turn()
    for _ in range(120):
        turn.after_model(usage=USAGE)
    assert [len(record["calls"]) for record in host.spooled()] == [50, 50]
    turn.end()
    assert sum(len(record["calls"]) for record in host.spooled()) == 120


def test_failing_closed_is_opt_in_and_makes_no_wrap_up_call(host, monkeypatch):
    turn = host.turn()
    assert turn.before_model().action == "go"
    monkeypatch.setenv("SKILLD_FAIL_CLOSED", "1")
    decision = turn.before_model()
    assert (decision.action, decision.reason) == ("stop", "unavailable")
    assert "skilld serve" in decision.marker


def test_the_core_imports_nothing_slow():
    code = "import sys, skilld.hosts.core.turn; print(*sys.modules)"
    root = link.__file__.rpartition("/skilld/")[0]
    done = subprocess.run([sys.executable, "-S", "-c", code], cwd=root, capture_output=True)
    loaded = set(done.stdout.decode().split())
    assert "skilld.hosts.core.stack" in loaded
    assert not loaded & {"dataclasses", "logging"}


def test_a_waiting_turn_sits_out_a_restart_but_not_a_long_outage(host, sandbox, monkeypatch):
    sandbox.skill("a", "writes_to: [roster]")
    sandbox.serve().call("admit", skill="a")
    monkeypatch.setattr("skilld.hosts.core.turn.KEEP_WAITING_SECONDS", 600)
    turn = host.turn()
    assert turn.load("a").reason == "lock"

    sandbox.stop(signal.SIGKILL)
    assert turn.load("a").action == "wait"
    sandbox.serve()
    assert turn.load("a").reason == "lock"

    sandbox.stop(signal.SIGKILL)
    monkeypatch.setattr("skilld.hosts.core.turn.KEEP_WAITING_SECONDS", 0)
    assert turn.load("a").action == "go"
