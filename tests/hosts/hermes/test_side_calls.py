"""The calls that the real Hermes makes for itself are counted, once."""

import sqlite3
from contextlib import closing

import pytest

from tests.hosts.hermes.scripts import assert_ledger_adds_up, runs, shell, view
from tests.support.model_server import Reply, say, steps

pytestmark = pytest.mark.integration


def test_incident_compression_is_counted_with_its_turn_and_not_again_on_import(
    hermes, sandbox, model
):
    compression = {"in_place": False, "protect_last_n": 2, "protect_first_n": 1}
    hermes.profile("default", compression=compression)
    hermes.attach()
    hermes.skill("a")
    sandbox.serve(discover=True)
    work = [shell(f"seq {n} 3000") for n in range(8)]
    replies = iter([view("a"), *work, Reply("Payload too large.", status=413), say("Done.")])
    model.script = lambda call: next(replies) if call.tools else say("A summary.")

    assert "Done." in hermes.run("chat", "-Q", "-q", "Go.").stdout
    with closing(sqlite3.connect(hermes.root / "state.db")) as database:
        assert ("compression",) in database.execute("SELECT end_reason FROM sessions").fetchall()
    assert runs(sandbox) == [("a", "ok"), (None, "ok")]
    assert_ledger_adds_up(sandbox, model)
    assert sandbox.cli("import", "hermes").returncode == 0
    assert_ledger_adds_up(sandbox, model)


def test_incident_a_mixture_of_agents_is_counted_whole_and_meets_a_cap(hermes, sandbox, model):
    first, second, last = ({"provider": "custom:scripted", "model": m} for m in ("a", "b", "c"))
    preset = {"reference_models": [first, second], "aggregator": last}
    moa = {"default_preset": "trio", "presets": {"trio": preset}}
    chosen = {"provider": "moa", "default": "trio", "context_length": 200_000}
    hermes.profile("default", model=chosen, moa=moa)
    hermes.attach()
    prices = "".join(f"[prices.{m}]\ninput = 0\noutput = 10000\n" for m in "abc")
    cap = '[[caps]]\nname = "day"\nper = "day"\nmax_cost_usd = 20\n'
    sandbox.serve(prices + cap, discover=True)
    work = steps(shell("true"), say("Done."))
    model.script = lambda call: work(call) if call.tools else say("Advice.", output_tokens=1000)

    assert "[skilld: " in hermes.ask("Go.", "-t", "terminal").stdout
    assert {"a", "b"} <= {call.body["model"] for call in model.calls}
    assert_ledger_adds_up(sandbox, model)
    cost = sum(line["cost_usd"] or 0 for line in sandbox.ledger())
    assert cost == pytest.approx(model.reported()["output_tokens"] / 100)
