"""The real Claude Code is stopped, whether or not its model listens."""

import json
import sys

import pytest

from tests.hosts.claude_code.scripts import assert_all_is_counted_once, load, shell
from tests.hosts.hermes.scripts import line_of, runs
from tests.support.claude_code import PATIENCE_SECONDS
from tests.support.model_server import say, steps

pytestmark = pytest.mark.integration

WRAP_UP = "This is your last reply"


def test_a_cycle_is_refused_with_its_chain_and_the_body_is_not_sent(claude, sandbox, model):
    claude.skill("plan", "depends_on: [review]", body="Plan body")
    claude.skill("review", "depends_on: [plan]")
    sandbox.serve(discover=True)
    model.script = steps(load("plan"), say("Done."))
    assert claude.ask("Go")["result"] == "Done."
    assert "plan -> review -> plan" in model.calls[1].results[0]
    assert "plan -> review -> plan" in claude.ask("/plan")["result"]

    assert len(model.calls) == 2
    assert "Plan body" not in model.calls[1].text
    assert runs(sandbox) == [
        ("plan", "cycle"),
        (None, "ok"),
        ("plan", "cycle"),
        (None, "cancelled"),
    ]
    assert_all_is_counted_once(sandbox, model)


def test_a_model_that_ignores_refusals_gets_one_more_call_and_the_next_turn_is_free(
    claude, sandbox, model
):
    claude.skill("tidy", "budget: {max_tool_calls: 2}")
    sandbox.serve(discover=True)
    model.script = steps(shell("echo . >> log"))
    shown, errors = claude.start("/tidy").communicate(timeout=PATIENCE_SECONDS)
    assert json.loads(shown.splitlines()[-1])["terminal_reason"] == "hook_stopped"
    assert "says: [skilld: budget_exceeded]" in shown
    assert "[skilld: budget_exceeded]" in errors or sys.platform != "linux"
    assert (claude.workdir / "log").read_text() == ".\n.\n"
    assert [WRAP_UP in call.text for call in model.calls] == [False, False, False, True]

    model.script = steps(say("Hello."))
    assert claude.ask("Hello", "--continue")["result"] == "Hello."
    assert_all_is_counted_once(sandbox, model)


def send_back(claude, times):
    """Add a Stop hook that sends the model back to work so many times."""
    block = json.dumps({"decision": "block", "reason": "Go on."})
    command = f"echo >> stops; [ $(wc -l < stops) -gt {times} ] || echo '{block}'"
    hooks = json.loads((claude.root / "settings.json").read_text())["hooks"]
    hooks["Stop"].append({"hooks": [{"type": "command", "command": command}]})
    claude.settings(hooks=hooks)


@pytest.mark.parametrize(("times", "outcome", "calls"), [(1, "ok", 4), (24, "budget_exceeded", 7)])
def test_a_turn_that_a_stop_hook_sends_back_is_one_turn_under_its_budget(
    claude, sandbox, model, times, outcome, calls
):
    """The one call beyond the budget is the wrap-up."""
    claude.skill("tidy", "budget: {max_model_calls: 6}")
    send_back(claude, times)
    sandbox.serve(discover=True)
    model.script = lambda call: say("Done.") if call.step % 2 else shell(f"echo {call.step}")
    claude.ask("/tidy")

    assert runs(sandbox) == [("tidy", outcome), (None, "ok")]
    assert len(model.calls) == line_of(sandbox, "tidy")["model_calls"] == calls
    assert_all_is_counted_once(sandbox, model)


def test_agents_started_from_the_shell_are_children_and_are_cut_at_the_depth_limit(
    claude, sandbox, model
):
    sandbox.serve("max_depth = 2", discover=True)
    model.script = steps(shell(f"{claude.binary} -p Go"), say("Done."))
    claude.ask("Go")

    refused, inner, outer = sandbox.ledger()
    assert (refused["parent"], inner["parent"]) == (inner["run"], outer["run"])
    assert (refused["reason"], inner["conversation"]) == ("too_deep", outer["lane"])
    assert len(model.calls) == 4


def test_the_result_of_a_stopped_headless_run_carries_the_marker(claude, sandbox, model):
    def killed_meanwhile(_call):
        daemon.call("kill", run=daemon.call("status")["runs"][0]["run"])
        return say("All done.")

    claude.skill("tidy", "budget: {max_tool_calls: 0}")
    daemon = sandbox.serve(discover=True)
    model.script = steps(shell("true"), say("So far: half."))
    assert claude.ask("/tidy")["result"].startswith("So far: half.\n\n[skilld: budget_exceeded]")
    model.script = killed_meanwhile
    assert claude.ask("Go")["result"].startswith("All done.\n\n[skilld: ")
