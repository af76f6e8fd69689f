"""The real Hermes is stopped when it runs away, and left alone when it does not."""

import json

import pytest

from tests.hosts.hermes.scripts import (
    Gate,
    assert_ledger_adds_up,
    await_lines,
    line_of,
    runs,
    shell,
    view,
)
from tests.support.hermes import API_MODES
from tests.support.model_server import say, steps, together, use

pytestmark = pytest.mark.integration


def test_a_loop_between_two_skills_costs_ten_calls_at_most(hermes, sandbox, model):
    hermes.skill("a", body="Now load b.")
    hermes.skill("b", body="Now load a.")
    sandbox.serve(discover=True)
    model.script = lambda call: view("ab"[call.step % 2])

    assert "[skilld: loop]" in hermes.ask("Go.").stdout
    assert len(model.calls) <= 10
    assert "cycle" in dict(map(reversed, runs(sandbox)))
    assert_ledger_adds_up(sandbox, model)


def test_incident_rapid_polls_of_a_hung_process_are_warned_of_and_stopped(hermes, sandbox, model):
    sandbox.serve(discover=True)

    def poll(call):
        tool = "process" if "process" in call.tools else "process_manage"
        arguments = {"action": "poll", "session_id": json.loads(call.results[0])["session_id"]}
        if tool in call.tools:
            return use(tool, **arguments)
        return use("tool_call", name=tool, arguments=arguments)

    model.script = steps(use("terminal", command="sleep 120", background=True), poll)
    assert "[skilld: loop]" in hermes.ask("Go.", "-t", "terminal").stdout
    assert "uptime_seconds" in model.calls[2].results[1]
    assert any("brought nothing new" in call.text for call in model.calls if call.may_use_tools)
    assert len(model.calls) <= 45


def test_incident_rereading_one_unchanged_file_is_stopped_within_45_calls(hermes, sandbox, model):
    (hermes.workdir / "notes.txt").write_text("confidential-status")
    sandbox.serve(discover=True)
    model.script = steps(use("read_file", path="notes.txt"))

    assert "[skilld: loop]" in hermes.ask("Go.", "-t", "file").stdout
    assert len(model.calls) <= 45
    stored = b"".join(path.read_bytes() for path in sandbox.state.rglob("*") if path.is_file())
    assert b"confidential-status" not in stored + sandbox.log.read_bytes()


def test_incident_a_reply_that_outlasts_a_wall_budget_is_cut_when_the_grace_ends(
    hermes, sandbox, model
):
    hermes.skill("quick", "budget: {max_wall_seconds: 3}")
    sandbox.serve("stop_grace_seconds = 1", discover=True)
    never = Gate(say("Too late."))
    model.script = steps(view("quick"), never)

    answer = hermes.ask("Go.", "-t", "skills").stdout
    never.open()
    assert answer.startswith("[skilld: budget_exceeded]")
    assert len(model.calls) == 2
    assert ("quick", "budget_exceeded") in runs(sandbox)


@pytest.mark.parametrize("api_mode", API_MODES)
def test_a_spent_budget_ends_the_turn_with_one_wrap_up_though_the_model_ignores_refusals(
    hermes, sandbox, model, api_mode
):
    hermes.profile("default", api_mode)
    hermes.attach()
    hermes.skill("dig", "budget: {max_tool_calls: 2}")
    sandbox.serve(discover=True)

    def stubborn(call):
        reply = shell(f"touch {call.step}") if call.step else view("dig")
        reply.text = "" if call.may_use_tools else "Two holes so far."
        return reply

    model.script = stubborn
    answer = hermes.ask("Go.").stdout

    assert answer.startswith("Two holes so far.\n\n[skilld: budget_exceeded]")
    assert [call.may_use_tools for call in model.calls] == [True] * 4 + [False]
    assert sorted(path.name for path in hermes.workdir.iterdir()) == ["1", "2"]
    dig = line_of(sandbox, "dig")
    assert (dig["outcome"], dig["budget_field"]) == ("budget_exceeded", "tool_calls")
    assert dig["tool_calls"] == 2
    assert_ledger_adds_up(sandbox, model)


def test_tools_count_once_in_a_batch_or_a_script_and_only_a_body_is_a_load(hermes, sandbox, model):
    hermes.skill("a")
    notes = hermes.skill("notes").with_name("references")
    notes.mkdir()
    (notes / "more.md").write_text("More notes.")
    sandbox.serve(discover=True)
    poll = "from hermes_tools import terminal\nfor _ in range(35): terminal('true')"
    model.script = steps(
        view("a"),
        view("notes", file_path="references/more.md"),
        view("absent"),
        together(*(use("read_file", path=f"{n}.txt") for n in range(6))),
        use("execute_code", code=poll),
        say("All done."),
    )

    done = hermes.ask("Go.")
    assert (done.stdout, done.stderr) == ("All done.\n", "")
    assert not any("[skilld" in call.text for call in model.calls)
    assert runs(sandbox) == [("a", "ok"), (None, "ok")]
    assert line_of(sandbox, "a")["tool_calls"] == 2 + 6 + 1 + 35
    assert_ledger_adds_up(sandbox, model)


def test_a_review_may_read_any_skills_and_the_background_budget_ends_it(hermes, sandbox, model):
    hermes.profile("default", skills={"creation_nudge_interval": 1})
    hermes.attach()
    hermes.skill("a")
    hermes.skill("b")
    sandbox.serve("[origins.background]\nbudget = { max_model_calls = 12 }", discover=True)
    model.script = steps(shell("true"), say("Done."), lambda call: view("ab"[call.step % 2]))

    hermes.chat().enter("Go.")
    await_lines(sandbox, 2)
    turn, review = sandbox.ledger()
    assert (turn["origin"], turn["outcome"]) == ("interactive", "ok")
    assert (review["origin"], review["outcome"]) == ("background", "budget_exceeded")
    assert review["lane"] == turn["lane"] + "/review"
    assert review["conversation"] == turn["lane"]
    assert len(model.calls) == 2 + 12 + 1
    assert "[skilld: cycle]" not in model.calls[-1].text
    assert_ledger_adds_up(sandbox, model)
