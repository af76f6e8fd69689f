"""The installed hook against the real daemon, in the cases that a real host seldom shows."""

import contextlib
import json
import shutil
import signal
import subprocess

import pytest

from skilld.cli.main import main
from skilld.hosts.claude_code.session import is_alive
from tests.hosts.claude_code.stand_in import StandIn, append, reply_row
from tests.hosts.hermes.scripts import await_lines, line_of, runs
from tests.hosts.stand_in import daemon_of_another_version
from tests.support.daemon import eventually


@pytest.fixture
def host(sandbox):
    host = StandIn(sandbox)
    yield host
    shutil.rmtree(host.root)  # Which ends its minder.


def is_denial(answer):
    return answer.get("hookSpecificOutput", {}).get("permissionDecision") == "deny"


def test_sixteen_hooks_at_once_get_exactly_the_calls_of_a_budget_and_never_an_allow(host, sandbox):
    sandbox.skill("tidy", "budget: {max_tool_calls: 10}")
    sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    assert host.tool("Skill", skill="tidy") == {}
    answers = [host.finish(process) for process in [host.start_tool() for _ in range(16)]]
    assert (answers.count({}), sum(map(is_denial, answers))) == (10, 6)


@pytest.mark.parametrize("trouble", ["no daemon is listening", "did not answer in time"])
def test_sixteen_hooks_go_on_with_one_warning_while_the_daemon_is_away(host, sandbox, trouble):
    del host.env["SKILLD_PATIENCE_MS"]
    if "answer" in trouble:
        sandbox.serve()
        sandbox.process.send_signal(signal.SIGSTOP)
    answers = [host.finish(process) for process in [host.start_tool() for _ in range(16)]]
    (warning,) = filter(None, answers)
    assert list(warning) == ["systemMessage"]
    assert trouble in warning["systemMessage"]


def test_a_daemon_of_another_version_is_named_once_and_the_usage_is_kept(host, sandbox):
    with daemon_of_another_version(sandbox) as methods:
        first = host.fire("UserPromptSubmit", prompt="Go")
        assert host.tool() == {}
        host.reply("first", output_tokens=7)
        assert host.fire("Stop") == {}
    assert list(first) == ["systemMessage"]
    assert "protocol 99" in first["systemMessage"]
    assert set(methods) == {"hello"}
    sandbox.serve()
    eventually(lambda: sum(line.get("output_tokens", 0) for line in sandbox.ledger()) == 7)


def test_usage_that_trails_a_load_is_charged_to_the_run_that_made_the_call(host, sandbox):
    append(host.transcript, reply_row("from an earlier day", 5000))
    sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    host.tool("Skill", skill="notes")
    host.fire("PostToolUse", tool_use_id="use-1", tool_response={"success": True})
    step = host.start("PostToolBatch", tool_calls=[])
    host.reply("first", output_tokens=7)
    host.finish(step)
    host.fire("UserPromptSubmit", prompt="Typed while it works")
    host.reply("second", output_tokens=30)
    host.fire("Stop")
    host.reply("after the turn", output_tokens=4)
    host.fire("SessionEnd")

    spent = [(line["skill"], line["output_tokens"]) for line in sandbox.ledger()]
    assert spent == [("notes", 30), (None, 7), (None, 4)]


def test_a_turn_whose_end_the_daemon_missed_is_ended_when_it_answers_again(host, sandbox):
    sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    sandbox.stop()
    host.reply("first")
    host.fire("Stop")
    daemon = sandbox.serve()
    eventually(lambda: daemon.call("status")["runs"] == [])
    await_lines(sandbox, 2)
    assert sum(line.get("output_tokens", 0) for line in sandbox.ledger()) == 20
    assert set(runs(sandbox)) == {(None, "ok")}


def test_a_run_that_the_hooks_have_lost_track_of_cannot_hold_up_its_conversation(host, sandbox):
    daemon = sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    (turn,) = daemon.call("status")["runs"]
    daemon.call("admit", skill="unsaved", parent=turn["run"], follows=True, tied=True)
    host.reply("first")
    assert host.fire("PostToolBatch", tool_calls=[]) == {}
    assert runs(sandbox) == [("unsaved", "cancelled")]

    (stored,) = host.root.glob("skilld/sessions/*")
    stored.unlink()
    assert host.fire("UserPromptSubmit", prompt="Again", prompt_id="prompt-2") == {}
    assert runs(sandbox)[1:] == [(None, "cancelled")]


def test_detaching_in_the_middle_of_a_turn_frees_its_locks(host, sandbox):
    sandbox.skill("swap", "writes_to: [roster.json]")
    sandbox.serve()
    host.tool("Skill", skill="swap")
    main(["detach", "claude-code"])
    await_lines(sandbox, 2)
    assert line_of(sandbox, "swap")["outcome"] == "cancelled"


def test_failing_closed_refuses_a_prompt_and_switching_off_does_nothing(host):
    host.env["SKILLD_FAIL_CLOSED"] = "1"
    assert host.fire("UserPromptSubmit", prompt="Go")["decision"] == "block"
    host.env["SKILLD_DISABLE"] = "1"
    assert host.fire("UserPromptSubmit", prompt="Go") == {}


def test_nothing_is_left_of_a_session_that_has_ended(host):
    host.fire("UserPromptSubmit", prompt="Go")
    (stored,) = host.root.glob("skilld/sessions/*")
    minder = json.loads(stored.read_bytes())["minder"]
    assert is_alive(minder)
    host.fire("SessionEnd")
    assert not stored.exists()
    eventually(lambda: has_exited(minder))


def has_exited(pid):
    """A container may have nobody to reap it."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2].startswith("Z")
    return not is_alive(pid)


def test_bad_input_a_damaged_session_and_a_broken_install_deny_nothing(host):
    host.fire("SessionStart", source="startup")
    (stored,) = host.root.glob("skilld/sessions/*")
    stored.write_bytes(b"\xff{")
    assert not is_denial(host.tool())
    for raw in (b"", b"[]", b"\xff", b'{"hook_event_name": "PreToolUse"}'):
        assert host.fire("PreToolUse", raw) == {}
    assert host.tool("Skill") == {}
    assert "its hook failed" in host.fire("UserPromptSubmit", session_id=None)["systemMessage"]

    (host.root / "skilld/adapter/skilld/hosts/claude_code/hook.py").write_text("exit(2)")
    assert host.tool() == {}
    assert "hooks cannot start" in host.fire("SessionStart")["systemMessage"]


def test_a_hook_imports_nothing_that_is_slow_to_load(host):
    host.fire("SessionStart")
    command = host.command("PreToolUse").replace(" -I ", " -I -X importtime ")
    done = subprocess.run(command, shell=True, input="{}", capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "skilld.hosts.core.turn" in imported
    assert not imported & {"dataclasses", "logging", "pathlib", "site", "subprocess"}
