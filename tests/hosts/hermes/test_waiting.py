"""Real Hermes processes take turns."""

import shlex

import pytest

from tests.hosts.hermes.scripts import (
    Gate,
    assert_ledger_adds_up,
    await_lines,
    by_prompt,
    calls_about,
    line_of,
    live_run,
    runs,
    shell,
    view,
)
from tests.support.daemon import SKILLD, eventually
from tests.support.hermes import PATIENCE_SECONDS
from tests.support.metrics import await_requests
from tests.support.model_server import say, steps, use

pytestmark = pytest.mark.integration


def test_with_one_slot_a_person_preempts_a_cron_job_which_outlasts_its_watchdog_and_finishes(
    hermes, sandbox, model
):
    hermes.profile("jobs")
    hermes.attach()
    hermes.skill("digest", profile="jobs")
    daemon = sandbox.serve("slots = 1\noverdraft_after_seconds = 600", discover=True)
    job_call, person_call = Gate(shell("echo . >> job.log")), Gate(say("Here you are."))
    model.script = by_prompt(
        Nightly=steps(job_call, say("Digest sent.")), Urgent=steps(person_call)
    )

    words = hermes.cron_job("Nightly", "digest", profile="jobs")
    person = hermes.chat()  # Started first, since the watchdog runs while the job is at its gate.
    job = hermes.start(*words, profile="jobs", env={"HERMES_CRON_TIMEOUT": "20"})
    job_call.wait()
    person.enter("Urgent")
    live_run(daemon, profile="default", state="queued")
    job_call.open()
    person_call.wait()
    # Hermes' idle limit, and the 5 s between its checks.
    eventually(lambda: live_run(daemon, skill="digest", state="suspended")["wait_ms"] > 26_000)
    assert not (hermes.workdir / "job.log").exists()
    person_call.open()

    eventually(lambda: "Here you are." in person.screen, PATIENCE_SECONDS)
    hermes.finish(job)
    (report,) = hermes.home("jobs").glob("cron/output/*/*.md")
    assert "Digest sent." in report.read_text()
    assert (hermes.workdir / "job.log").read_text() == ".\n"
    assert len(calls_about(model, "Nightly")) == 2
    digest = line_of(sandbox, "digest")
    assert (digest["outcome"], digest["origin"], digest["preemptions"]) == ("ok", "cron", 1)
    assert_ledger_adds_up(sandbox, model)


def test_a_wait_longer_than_a_tool_may_take_moves_to_the_next_model_call(hermes, sandbox, model):
    hermes.skill("hire", "writes_to: [roster]")
    daemon = sandbox.serve("defer_after_seconds = 600", discover=True, metrics=True)
    holder = daemon.call("admit", skill="hire", tied=True)["run"]
    model.script = steps(view("hire"), view("hire"), say("Hired."))

    turn = hermes.start("-z", "Go.", env={"HERMES_CONCURRENT_TOOL_TIMEOUT_S": "2"})
    eventually(lambda: len(daemon.call("status")["runs"]) == 3, PATIENCE_SECONDS)
    await_requests(sandbox, "turn.model", 6)  # Each is held for 250 ms: past the tool's limit.
    assert len(model.calls) == 1
    daemon.call("finish", run=holder)

    assert hermes.finish(turn).stdout == "Hired.\n"
    put_off, loaded = model.calls[-1].results
    assert "Make it again" in put_off
    assert "Do the work." in loaded
    assert runs(sandbox) == [("hire", "ok"), ("hire", "ok"), (None, "ok")]


def test_a_queued_turn_says_why_and_can_be_interrupted(hermes, sandbox, model):
    daemon = sandbox.serve("slots = 1", discover=True)
    daemon.call("admit", skill="hog", profile="other", tied=True)
    chat = hermes.chat()
    chat.enter("Go.")
    eventually(lambda: "skilld: " in chat.screen, PATIENCE_SECONDS)

    chat.press("\x03")
    await_lines(sandbox, 1)
    assert runs(sandbox) == [(None, "cancelled")]
    assert model.calls == []


def test_incident_skilld_run_in_a_shell_or_a_code_kernel_is_a_child(hermes, sandbox, model):
    hermes.skill("boss", "writes_to: [roster]")
    hermes.skill("clerk", "writes_to: [roster]")
    sandbox.serve("slots = 1", discover=True)
    # Hermes gives its shell a login's PATH, and its scripts none of skilld's variables.
    run = f"{shlex.join(SKILLD)} run --socket {sandbox.socket} --state {sandbox.state} clerk --"
    code = f"import os; os.system({f'{run} touch kernel'!r})"
    model.script = by_prompt(
        Helper=steps(shell(f"{run} touch helper"), say("Filed.")),
        Go=steps(
            view("boss"),
            shell(f"{run} touch 'the shell' | cat"),
            use("delegate_task", goal="Helper"),
            use("execute_code", code=code),
            say("All filed."),
        ),
    )

    assert hermes.ask("Go.").stdout == "All filed.\n"
    assert {path.name for path in hermes.workdir.iterdir()} == {"the shell", "helper", "kernel"}
    own, helpers, helper, scripts, boss, _ = sandbox.ledger()
    assert own["parent"] == scripts["parent"] == boss["run"]
    assert helpers["parent"] == helper["run"]


def test_a_background_subagent_outlives_the_turn_that_started_it(hermes, sandbox, model):
    hermes.skill("boss")
    sandbox.serve(discover=True)
    slow = Gate(say("Filed."))
    model.script = by_prompt(
        Helper=steps(slow),
        Go=steps(view("boss"), use("delegate_task", goal="Helper"), say("It is under way.")),
    )

    hermes.chat().enter("Go.")
    slow.wait()
    await_lines(sandbox, 2)
    assert runs(sandbox) == [("boss", "ok"), (None, "ok")]
    slow.open()
    await_lines(sandbox, 4)  # Its result opens a new turn.
    boss, _, child, _ = sandbox.ledger()
    assert (child["parent"], child["detached"], child["outcome"]) == (boss["run"], True, "ok")
    assert child["lane"] != boss["lane"]
    assert_ledger_adds_up(sandbox, model)


def test_the_time_that_a_person_takes_to_approve_a_command_is_free(hermes, sandbox, model):
    hermes.profile("default", approvals={"mode": "manual"})
    hermes.attach()
    hermes.skill("tidy")
    (hermes.workdir / "scrap").mkdir()
    daemon = sandbox.serve(discover=True)
    model.script = steps(shell("rm -rf scrap"), say("Tidied."))

    chat = hermes.chat()
    chat.enter("/tidy go")
    eventually(lambda: "Allow once" in chat.screen, PATIENCE_SECONDS)

    def uncharged_ms():
        run = live_run(daemon, skill="tidy")
        return run["age_ms"] - run["wait_ms"] - run["wall_ms"]

    eventually(lambda: uncharged_ms() >= 1000)
    chat.press("\r")
    await_lines(sandbox, 2)
    assert not (hermes.workdir / "scrap").exists()
    assert line_of(sandbox, "tidy")["approval_ms"] >= 1000
