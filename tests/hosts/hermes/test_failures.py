"""Turns that the real Hermes leaves badly still end, and with the right outcome."""

import json

import pytest

from tests.hosts.hermes.scripts import (
    Gate,
    assert_ledger_adds_up,
    await_lines,
    runs,
    view,
)
from tests.support.model_server import Reply, say, steps

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    "failure",
    [Reply("Bad request.", status=400), say("and on", truncated=True)],
    ids=["api error", "endless truncation"],
)
def test_runs_end_when_hermes_leaves_the_turn_without_a_hook(hermes, sandbox, model, failure):
    hermes.skill("a")
    sandbox.serve(discover=True)
    model.script = steps(view("a"), failure)

    hermes.ask("Go.")
    assert runs(sandbox) == [("a", "error"), (None, "error")]
    assert_ledger_adds_up(sandbox, model)


def test_runs_end_on_an_error_and_an_interrupt_in_a_process_that_outlives_its_turns(
    hermes, sandbox, model
):
    hermes.skill("a", "writes_to: [roster]")
    daemon = sandbox.serve(discover=True)
    chat = hermes.chat()

    model.script = steps(Reply("Bad request.", status=400))
    chat.enter("/a go")
    await_lines(sandbox, 2)
    assert runs(sandbox) == [("a", "error"), (None, "error")]

    model.script = never = Gate(say("Too late."))
    chat.enter("/a again")
    never.wait()
    chat.press("\x03")
    await_lines(sandbox, 4)
    never.open()
    assert runs(sandbox)[2:] == [("a", "cancelled"), (None, "cancelled")]
    assert daemon.call("status")["runs"] == []


def test_a_rate_limited_call_is_charged_nothing_and_passes_on_retry_after(hermes, sandbox, model):
    limited = Reply("Slow down.", status=429, headers={"Retry-After": "1"})
    model.script = lambda call: limited if len(model.calls) == 1 else say("Done.")

    assert hermes.ask("Go.").stdout == "Done.\n"
    (spooled,) = sandbox.state.glob("spool/*")  # With no daemon, the charges can be read as sent.
    failed, retried = json.loads(spooled.read_text())["reports"]
    assert (failed["tokens"], failed["retry_after_ms"]) == (0, 1000)
    assert retried["usage"]["completion_tokens"] == 20
