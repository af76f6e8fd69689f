"""The hooks that the release installed in the real Claude Code work with today's daemon."""

import pytest

from tests.hosts.claude_code.scripts import delegate, load, shell
from tests.hosts.hermes.scripts import Gate, await_lines, by_prompt, line_of, live_run, runs
from tests.released.checks import assert_all_was_governed
from tests.support.model_server import Reply, say, steps

pytestmark = pytest.mark.integration

# A command that starts a run and leaves it behind. That run ends when `started` is removed.
LEAVE_A_RUN_BEHIND = (
    "skilld run straggler -- sh -c 'touch started; while [ -e started ]; do sleep 0.1; done'"
    " >/dev/null 2>&1 & until [ -e started ]; do sleep 0.1; done"
)


def test_a_turn_waits_for_a_lock_and_shares_it_with_its_command_and_its_subagent(
    claude, sandbox, model
):
    claude.skill("boss", "writes_to: [roster]")
    claude.skill("clerk", "writes_to: [roster]")
    daemon = sandbox.serve("defer_after_seconds = 600", discover=True, metrics=True)
    rival = daemon.call("admit", skill="rival", tied=True)["run"]
    daemon.call("acquire", run=rival, paths=["roster"])
    command = "skilld run clerk -- touch filed"
    model.script = by_prompt(
        Helper=steps(load("clerk"), say("Filed.")),
        Go=steps(load("boss"), shell(command), delegate("Helper"), say("Done.")),
    )

    turn = claude.start("Go.")
    live_run(daemon, skill="boss", blocker=rival)
    daemon.call("finish", run=rival)

    assert claude.finish(turn)[-1]["result"] == "Done."
    assert (claude.workdir / "filed").exists()
    assert runs(sandbox) == [(s, "ok") for s in ("rival", "clerk", "clerk", None, "boss", None)]
    _, commands, helpers, helper, boss, root = sandbox.ledger()
    assert commands["parent"] == helper["parent"] == boss["run"]
    assert (helpers["parent"], boss["parent"]) == (helper["run"], root["run"])
    assert (root["profile"], root["lane"].partition(":")[0]) == ("claude-code", "claude-code")
    assert helper["lane"].startswith(root["lane"] + "/")
    assert_all_was_governed(sandbox, model)


def test_a_spent_budget_ends_in_one_wrap_up(claude, sandbox, model):
    claude.skill("essay", "budget: {max_tokens: 3000}")
    sandbox.serve(discover=True, metrics=True)
    work = steps(Reply(tools=shell("true").tools, output_tokens=2000))
    model.script = lambda call: say("Half.") if "your last reply" in call.text else work(call)

    assert claude.ask("/essay")["result"] == "Half."
    assert len(model.calls) == 3
    assert line_of(sandbox, "essay")["budget_field"] == "tokens"
    assert_all_was_governed(sandbox, model)


def test_a_command_that_outlasts_its_call_does_not_hold_up_the_turn(claude, sandbox, model):
    """The adapter finds it in `status`, by its parent and by its lane's prefix."""
    sandbox.serve(discover=True, metrics=True)
    model.script = steps(shell(LEAVE_A_RUN_BEHIND), lambda _: say(f"Ended: {runs(sandbox)}"))

    assert claude.ask("Go.")["result"] == "Ended: [('straggler', 'cancelled')]"
    (claude.workdir / "started").unlink()
    await_lines(sandbox, 3)
    assert runs(sandbox) == [("straggler", "cancelled"), (None, "ok"), ("straggler", "ok")]
    assert_all_was_governed(sandbox, model)


def test_a_skill_that_forks_into_the_background_keeps_its_lock(claude, sandbox, model):
    """The adapter learns from `explain` which locks to hand on."""
    claude.skill("hire", "context: fork\nwrites_to: [roster]", body="Forked")
    daemon = sandbox.serve(discover=True, metrics=True)
    inside = Gate(say("Hired."))
    script = by_prompt(Forked=steps(inside), Go=steps(load("hire"), say("Under way.")))
    model.script = lambda call: script(call) if call.tools else say("A title")

    claude.chat().enter("Go.")
    await_lines(sandbox, 2)
    fork = live_run(daemon, skill=None, holds=[str(sandbox.home / "roster")])
    assert fork["parent"] == line_of(sandbox, "hire")["run"]
    inside.open()


def test_what_a_turn_spooled_without_a_daemon_reaches_the_ledger(claude, sandbox, model):
    claude.skill("notes")
    model.script = steps(load("notes"), shell("true"), say("Done."))
    assert claude.ask("Go.")["result"] == "Done."

    sandbox.serve(discover=True, metrics=True)
    await_lines(sandbox, 2)
    assert line_of(sandbox, "notes")["source"] == "spool"
    assert_all_was_governed(sandbox, model)
