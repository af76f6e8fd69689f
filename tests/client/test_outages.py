"""The daemon is absent, frozen, foreign or restarting, and the work goes on."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from skilld.client import Client, DaemonUnavailable, Stopped, leases
from tests.client.conftest import live_runs, options_for, stock
from tests.support.daemon import eventually
from tests.support.metrics import await_requests


def spooled(sandbox):
    return [json.loads(path.read_text()) for path in sorted(sandbox.state.glob("spool/*.jsonl"))]


def work(client):
    with client.run("plain", profile="studio") as run, run.lock("notes"):
        run.checkpoint("bash")
        run.charge(30)
        run.charge(12)
    return run


def test_work_without_a_daemon_warns_once_and_reaches_the_ledger_later(sandbox, caplog):
    client = Client(**options_for(sandbox))
    assert [work(client).record, work(client).record] == [None, None]
    assert ["skilld serve" in message for message in caplog.messages] == [True]
    sandbox.serve()
    eventually(lambda: len(sandbox.ledger()) == 2)
    expected = {"skill": "plain", "profile": "studio", "tokens": 42, "tool_calls": 1}
    assert all(line.items() >= expected.items() for line in sandbox.ledger())


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"", "did not answer"),
        (b'{"id":1,"result":{"protocol":2}}\n', "protocol 2"),
        (b'{"id":1,"error":{"code":-32601,"message":"no"}}\n', "not skilld"),
        (b"HTTP/1.1 400 Bad Request\r\n", "not skilld"),
    ],
)
def test_a_frozen_or_foreign_daemon_is_as_good_as_none(sandbox, impostor, reply, cause):
    impostor(lambda line: reply)
    warnings = []
    work(Client(**options_for(sandbox, timeout_seconds=5 if reply else 0.02, warn=warnings.append)))
    assert [cause in warning for warning in warnings] == [True]
    assert [call["tokens"] for call in spooled(sandbox)[0]["calls"]] == [30, 12]


def test_a_frozen_daemon_costs_one_timeout_and_not_one_a_call(sandbox, impostor):
    asked = []
    impostor(lambda line: asked.append(line) or b"")
    work(Client(**options_for(sandbox, timeout_seconds=0.02)))
    assert len(eventually(lambda: asked)) == 1


def test_failing_closed_does_no_work_and_records_none(sandbox, monkeypatch):
    monkeypatch.setenv("SKILLD_FAIL_CLOSED", "1")
    with pytest.raises(DaemonUnavailable), Client(**options_for(sandbox)).run("plain"):
        pytest.fail("the block ran")
    assert spooled(sandbox) == []


def test_a_spool_that_cannot_be_written_warns_and_breaks_nothing(sandbox):
    sandbox.state.write_text("a file in the folder's place")
    warnings = []
    work(Client(**options_for(sandbox, warn=warnings.append)))
    assert "could not be kept" in warnings[-1]


def test_a_long_outage_spools_every_charge_once(sandbox):
    with Client(**options_for(sandbox)).run("plain") as run:
        for _ in range(250):
            run.charge(1)
    keys = [call["key"] for line in spooled(sandbox) for call in line["calls"]]
    assert len(keys) == len(set(keys)) == 250


def test_what_was_spooled_during_an_outage_stops_the_run_once_the_daemon_is_back(sandbox):
    """`small` has 100 tokens and 2 tool calls."""
    client = Client(**options_for(stock(sandbox)))
    for budget_field, spend in {
        "tokens": lambda run: [run.charge(1) for _ in range(101)],
        "tool_calls": lambda run: [run.checkpoint("bash") for _ in range(3)],
    }.items():
        with client.run("small") as run:
            spend(run)
            sandbox.serve()
            with pytest.raises(Stopped) as stop:
                run.checkpoint()
        assert stop.value.budget_field == budget_field
        eventually(lambda: not list(sandbox.state.glob("spool/*")))
        sandbox.stop()
    totals = [sum(line[field] for line in sandbox.ledger()) for field in ("tokens", "tool_calls")]
    assert totals == [101, 3]


def test_a_charge_that_a_frozen_daemon_took_late_counts_once(sandbox):
    sandbox.serve()
    with Client(**options_for(sandbox, timeout_seconds=0.5)).run("plain") as run:
        eventually(lambda: run.checkpoint() or run.id)  # A busy machine may miss that timeout.
        with sandbox.frozen():
            run.charge(7)
            run.charge(5)
    eventually(lambda: len(sandbox.ledger()) == 2)
    assert sorted(line["tokens"] for line in sandbox.ledger()) == [5, 7]
    assert {line["outcome"] for line in sandbox.ledger()} == {"ok"}


def test_a_restart_costs_no_run_no_spend_and_no_place_in_the_queue(sandbox):
    stock(sandbox).serve()
    client = Client(**options_for(sandbox))
    waiting = threading.Event()

    def write():
        with client.run("writer", on_wait=lambda why: waiting.set()) as run:
            return run

    with ThreadPoolExecutor() as pool:
        with client.run("writer") as first:
            first.charge(10)
            admitted = first.id
            second = pool.submit(write)
            assert waiting.wait(60)
            sandbox.stop(signal.SIGKILL)
            first.charge(20)
            sandbox.serve()
            first.charge(30)
            assert not second.done()
        assert second.result().record["outcome"] == "ok"
    assert (first.id, first.record["tokens"]) == (admitted, 60)
    assert [line["outcome"] for line in sandbox.ledger()] == ["ok", "ok"]


def test_leases_are_renewed_and_finishes_delivered_while_the_owner_is_busy(sandbox, monkeypatch):
    monkeypatch.setattr(leases, "MAX_RENEW_SECONDS", 0.05)
    sandbox.serve()
    client = Client(**options_for(sandbox))
    with client.run("busy") as busy:
        with client.run("ends-in-the-outage"):
            sandbox.stop()
        sandbox.serve(metrics=True)
        eventually(sandbox.ledger)
        await_requests(sandbox, "renew", 2)
        assert [run["run"] for run in live_runs(sandbox)] == [busy.id]
    assert [line["outcome"] for line in sandbox.ledger()] == ["ok", "ok"]


def test_renewals_keep_up_with_a_short_lease(sandbox, monkeypatch):
    """Its connection keeps the run alive, so only the renewals are in question."""
    monkeypatch.setattr(leases, "MAX_RENEW_SECONDS", 3600)
    sandbox.serve("lease_seconds = 0.15", metrics=True)
    with Client(**options_for(sandbox)).run("busy") as run:
        await_requests(sandbox, "renew", 2)
    assert run.record["outcome"] == "ok"


def test_a_lost_tree_is_admitted_again_with_its_locks(client, daemon):
    with client.run("outer") as outer, client.run("inner") as inner, inner.lock("notes"):
        lost = {outer.id, inner.id}
        lose(daemon, outer)
        inner.checkpoint("bash")
        assert not lost & {outer.id, inner.id}
        assert "notes" in str(daemon.connect().call("status")["locks"])
    assert (inner.record["parent"], inner.record["tool_calls"]) == (outer.id, 1)


def test_a_stopped_run_is_never_admitted_again(client, daemon):
    with client.run("small") as run:
        with pytest.raises(Stopped):
            run.charge(101)
        lose(daemon, run)
        with pytest.raises(Stopped):
            run.checkpoint("bash")
        assert live_runs(daemon) == []


def lose(daemon, run):
    """Cut the run's connection, as a proxy in between might."""
    for connection in run._requests._connections:
        connection.close()
    eventually(lambda: run.id in [line["run"] for line in daemon.ledger()])
