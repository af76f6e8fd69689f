"""The plugin that the release installed in the real Hermes works with today's daemon."""

import re

import pytest

from tests.hosts.hermes.scripts import await_lines, by_prompt, line_of, live_run, runs, shell, view
from tests.released.checks import assert_all_was_governed
from tests.support.model_server import say, steps, use

pytestmark = pytest.mark.integration


def test_a_turn_waits_for_a_lock_and_shares_it_with_its_command_and_its_subagent(
    hermes, sandbox, model
):
    hermes.skill("boss", "writes_to: [roster]")
    hermes.skill("clerk", "writes_to: [roster]")
    daemon = sandbox.serve("defer_after_seconds = 600", discover=True, metrics=True)
    rival = daemon.call("admit", skill="rival", tied=True)["run"]
    daemon.call("acquire", run=rival, paths=["roster"])
    # Hermes gives its shell a login's PATH.
    command = f"PATH={sandbox.env['PATH']} skilld run clerk -- touch filed"
    model.script = by_prompt(
        Helper=steps(view("clerk"), say("Filed.")),
        Go=steps(view("boss"), shell(command), use("delegate_task", goal="Helper"), say("Done.")),
    )

    turn = hermes.start("-z", "Go.")
    live_run(daemon, skill="boss", blocker=rival)
    daemon.call("finish", run=rival)

    assert hermes.finish(turn).stdout == "Done.\n"
    assert (hermes.workdir / "filed").exists()
    assert runs(sandbox) == [(s, "ok") for s in ("rival", "clerk", "clerk", None, "boss", None)]
    _, commands, helpers, helper, boss, root = sandbox.ledger()
    assert commands["parent"] == helper["parent"] == boss["run"]
    assert (helpers["parent"], boss["parent"]) == (helper["run"], root["run"])
    assert root["lane"].startswith("hermes:")
    assert helper["lane"] != root["lane"]
    assert_all_was_governed(sandbox, model)


def test_the_prompt_follows_the_plan_and_a_spent_budget_ends_in_one_wrap_up(hermes, sandbox, model):
    hermes.skill("git", "tier: engineering", body="Body of git.")
    hermes.skill("sketch", "tier: creative")
    hermes.skill("base", body="Body of base.")
    hermes.skill("dig", "depends_on: [base]\nbudget: {max_tool_calls: 2}", body="Body of dig.")
    sandbox.serve(discover=True, metrics=True)

    def stubborn(call):
        if not call.may_use_tools:
            return say("Two holes.")
        return shell(f"touch {call.step}") if call.step else view("dig")

    model.script = stubborn
    assert hermes.ask("Go.").stdout.startswith("Two holes.\n\n[skilld: budget_exceeded]")

    assert "Body of git." in model.calls[0].system
    assert re.findall(r"^    - (\w+)", model.calls[0].system, re.M) == ["base", "dig"]
    assert re.findall(r"Body of (\w+)", model.calls[1].results[0]) == ["dig", "base"]
    assert sorted(path.name for path in hermes.workdir.iterdir()) == ["1", "2"]
    assert line_of(sandbox, "dig")["budget_field"] == "tool_calls"
    assert_all_was_governed(sandbox, model)


def test_what_a_turn_spooled_without_a_daemon_reaches_the_ledger(hermes, sandbox, model):
    hermes.skill("notes")
    model.script = steps(view("notes"), shell("true"), say("Done."))
    assert hermes.ask("Go.").stdout == "Done.\n"

    sandbox.serve(discover=True, metrics=True)
    await_lines(sandbox, 2)
    assert line_of(sandbox, "notes")["source"] == "spool"
    assert_all_was_governed(sandbox, model)
