"""The real Claude Code waits for what others hold, and lets go of what it holds."""

import json
import shutil
import subprocess

import pytest

from tests.hosts.claude_code.scripts import assert_all_is_counted_once, delegate, load, shell
from tests.hosts.hermes.scripts import (
    Gate,
    assert_ledger_adds_up,
    await_lines,
    by_prompt,
    line_of,
    runs,
)
from tests.support.model_server import say, steps

pytestmark = pytest.mark.integration

LOCK = "writes_to: [roster.json]"


def test_an_interrupted_turn_frees_its_lock_while_the_host_stays_open(claude, sandbox, model):
    claude.skill("swap-shift", LOCK)
    sandbox.serve(discover=True)
    thinking = Gate(say("Too late."))
    model.script = by_prompt(Inner=steps(shell("true"), thinking), swap=steps(delegate("Inner")))
    process = claude.start("--input-format", "stream-json", stdin=subprocess.PIPE)

    def send(**message):
        print(json.dumps(message), file=process.stdin, flush=True)

    send(type="user", message={"role": "user", "content": "/swap-shift"})
    thinking.wait()
    send(type="control_request", request_id="1", request={"subtype": "interrupt"})
    await_lines(sandbox, 3)
    assert process.poll() is None
    assert runs(sandbox) == [(None, "cancelled"), ("swap-shift", "cancelled"), (None, "cancelled")]
    thinking.open()


def test_a_failing_model_ends_the_turn_as_an_error(claude, sandbox, model):
    sandbox.serve(discover=True)
    model.script = steps(shell("true"), say("No such model.", status=400))
    claude.ask("Go")
    assert runs(sandbox) == [(None, "error")]
    assert_all_is_counted_once(sandbox, model)


def test_without_a_transcript_calls_are_still_limited(claude, sandbox, model):
    claude.skill("tidy", "budget: {max_model_calls: 4, max_tokens: 400}")
    sandbox.serve(discover=True)
    model.script = by_prompt(
        Inner=steps(shell("true"), say("Found.")),
        Go=steps(load("tidy"), delegate("Inner"), shell("true")),
    )
    assert claude.ask("Go", "--no-session-persistence")["terminal_reason"] == "hook_stopped"
    assert line_of(sandbox, "tidy")["budget_field"] == "model_calls"


def test_a_removed_install_blocks_nothing_and_says_so_once(claude, sandbox, model):
    sandbox.serve(discover=True)
    claude.ask("Before")
    assert_ledger_adds_up(sandbox, model)
    shutil.rmtree(claude.root / "skilld")
    model.script = steps(shell("touch made"), say("Done."))
    events = claude.finish(claude.start("Go"))

    assert (claude.workdir / "made").exists()
    notices = [event for event in events if event.get("subtype") != "hook_started"]
    assert any("hooks cannot start" in json.dumps(event) for event in notices)
    assert "skilld" not in model.calls[-1].results[0]


def test_skilld_run_in_the_shell_is_a_child_of_its_own_lanes_top(claude, sandbox, model):
    claude.skill("boss", LOCK)
    claude.skill("clerk", LOCK)
    sandbox.serve("slots = 1", discover=True)
    model.script = by_prompt(
        Helper=steps(shell("skilld run clerk -- touch helper"), say("Filed.")),
        Go=steps(
            load("boss"),
            shell("skilld run clerk -- touch 'the shell' | cat"),
            delegate("Helper"),
            say("All filed."),
        ),
    )

    assert claude.ask("Go.")["result"] == "All filed."
    assert {path.name for path in claude.workdir.iterdir()} == {"the shell", "helper"}
    own, helpers, helper, boss, _ = sandbox.ledger()
    assert (own["parent"], helpers["parent"]) == (boss["run"], helper["run"])
    assert_all_is_counted_once(sandbox, model)
