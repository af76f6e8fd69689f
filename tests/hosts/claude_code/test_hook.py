"""The installed hook against the real daemon, in the cases that a real host seldom shows."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time

import pytest

from skilld.cli.main import main
from skilld.client.spool import new_key
from skilld.hosts.hooks.session import is_alive, locked
from tests.durability.samples import FORMATS
from tests.hosts.claude_code.stand_in import StandIn, append, reply_row
from tests.hosts.hermes.scripts import await_lines, line_of, runs
from tests.support.daemon import eventually


@pytest.fixture
def host(sandbox):
    host = StandIn(sandbox)
    yield host
    shutil.rmtree(host.root)  # Which ends its watcher.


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


def test_usage_that_trails_a_load_is_charged_to_the_run_that_made_the_call(host, sandbox):
    append(host.transcript, reply_row("from an earlier day", 5000))
    sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    host.tool("Skill", skill="notes")
    host.fire("PostToolUse", tool_use_id="use-1", tool_response={"success": True})
    first = reply_row("first", output_tokens=7)
    host.fire("PostToolBatch", tool_calls=[])
    append(host.transcript, first)
    host.fire("UserPromptSubmit", prompt="Typed while it works")
    host.reply("second", output_tokens=30)
    host.stop()
    await_lines(sandbox, 2)
    host.reply("after the turn", output_tokens=4)
    host.fire("SessionEnd")

    spent = [(line["model_calls"], line["output_tokens"]) for line in sandbox.ledger()]
    assert spent == [(1, 30), (1, 7), (1, 4)]
    assert sandbox.ledger()[0]["skill"] == "notes"


def test_a_turn_whose_end_the_daemon_missed_is_ended_when_it_answers_again(host, sandbox):
    sandbox.serve()
    host.fire("UserPromptSubmit", prompt="Go")
    sandbox.stop()
    host.reply("first")
    host.stop()
    daemon = sandbox.serve()
    eventually(lambda: daemon.call("status")["runs"] == [])
    assert sum(line.get("output_tokens", 0) for line in eventually(sandbox.ledger)) == 20
    assert set(runs(sandbox)) == {(None, "ok")}


def test_a_turn_that_the_released_hooks_began_is_ended_once_the_daemon_answers(host, sandbox):
    run = sandbox.serve().call("admit", skill="old", lane="claude-code:session-1", pid=os.getpid())
    sandbox.stop()
    old = json.loads((FORMATS / "v1-claude-code/session.json").read_text())
    old["lanes"][""]["turn"]["frames"][0]["run"] = run["run"]
    (host.root / "skilld/sessions").mkdir(exist_ok=True)
    (host.root / "skilld/sessions/session-1.json").write_text(json.dumps(old))
    host.tool()
    sandbox.serve()
    eventually(lambda: ("old", "cancelled") in runs(sandbox))
    assert host.tool() == {}


def test_a_call_that_is_only_in_the_hosts_totals_is_counted_at_the_hosts_price(host, sandbox):
    def totals(**models):
        names = ("inputTokens", "cacheReadInputTokens", "outputTokens", "costUSD")
        usage = {
            model: dict(zip(names, counts, strict=True), cacheCreationInputTokens=0)
            for model, counts in models.items()
        }
        append(host.transcript, {"type": "cost-state", "startTime": 1, "modelUsage": usage})

    sandbox.serve()
    totals(routed=(5000, 0, 500, 1))
    host.fire("SessionStart", source="resume")
    host.fire("UserPromptSubmit", prompt="Go")
    host.reply("first")
    totals(routed=(5100, 900, 520, 1.5), titler=(40, 0, 6, 0.25))
    host.fire("SessionEnd")

    turn, title = sandbox.ledger()
    assert (turn["output_tokens"], title["output_tokens"], title["input_tokens"]) == (20, 6, 40)
    assert (title["model"], title["cost_usd"]) == ("titler", 0.25)


def test_the_users_status_line_goes_on_and_its_quota_reading_holds_cron(host, sandbox):
    path = host.root / "settings.json"
    theirs = {"type": "command", "command": "cut -c 3-13 # mine"}
    path.write_text(json.dumps({"statusLine": theirs}))
    main(["attach", "claude-code"])
    daemon = sandbox.serve('[[quota_reserves]]\nprovider = "anthropic"\nabove_percent = 70')
    reading = {"five_hour": {"used_percentage": 75, "resets_at": time.time() + 600}}
    command = json.loads(path.read_text())["statusLine"]["command"]
    given = json.dumps({"rate_limits": reading})
    shown = subprocess.check_output(command, shell=True, input=given, text=True, env=host.env)
    assert shown == "rate_limits\n"

    def reason():
        turn = {"id": new_key(), "origin": "cron"}
        return daemon.call("turn.model", turn=turn, provider="anthropic").get("reason")

    eventually(lambda: reason() == "quota")
    path.write_text(path.read_text().replace("{", '{"theme": "dark", ', 1))
    main(["detach", "claude-code"])
    assert json.loads(path.read_text())["statusLine"] == theirs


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
    watcher = start_watcher(host)
    assert is_alive(watcher)
    host.fire("SessionEnd")
    eventually(lambda: has_exited(watcher))
    assert [*host.root.glob("skilld/sessions/*"), *host.root.glob("**/watchers/*")] == []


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


def imports_of_a_hook(host):
    command = host.command("PreToolUse").replace(" -I ", " -I -X importtime ")
    options = {"input": "{}", "env": host.env, "capture_output": True, "text": True}
    done = subprocess.run(command, shell=True, **options)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def start_watcher(host):
    """Begin a turn, and return its watcher once that takes hooks."""
    host.fire("UserPromptSubmit", prompt="Go")
    eventually(lambda: list(host.root.glob("skilld/adapter/watchers/*")))
    (stored,) = host.root.glob("skilld/sessions/*")
    return eventually(lambda: json.loads(stored.read_bytes().partition(b"\n")[0])["watcher"])


def test_only_a_turns_first_hook_loads_the_adapter_and_none_imports_what_is_slow(host):
    imported = imports_of_a_hook(host)
    assert "skilld.client.turn_base" in imported
    assert not imported & {"dataclasses", "logging", "pathlib", "site", "subprocess"}
    start_watcher(host)
    assert not imports_of_a_hook(host) & {"json", "os", "skilld.client"}


@pytest.mark.parametrize("trouble", [signal.SIGSTOP, signal.SIGKILL])
def test_a_hook_answers_for_itself_when_the_watcher_is_away(host, trouble):
    watcher = start_watcher(host)
    (stored,) = host.root.glob("skilld/sessions/*")
    with open(locked(stored)):  # So that it is not stopped with the session in its hands.
        os.kill(watcher, trouble)
    host.env["SKILLD_FAIL_CLOSED"] = "1"
    try:
        assert is_denial(host.tool())
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(watcher, signal.SIGCONT)


def test_a_hook_that_waits_holds_up_no_other_and_ends_when_the_host_kills_it(host, sandbox):
    roster = str(sandbox.folder / "roster.json")
    sandbox.skill("swap", f"writes_to: [{roster}]")
    daemon = sandbox.serve()
    writer = daemon.call("admit", skill="writer")["run"]
    daemon.call("acquire", run=writer, paths=[roster])
    start_watcher(host)
    with host.start_tool("Skill", skill="swap") as waiting:
        eventually(lambda: "queued" in [run["state"] for run in daemon.call("status")["runs"]])
        assert "json" not in imports_of_a_hook(host)
        os.killpg(waiting.pid, signal.SIGKILL)
        assert waiting.stdout.read() == b""  # It returns once nobody works for the hook.
