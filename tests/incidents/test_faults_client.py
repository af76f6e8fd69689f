"""What the socket could say and `skilld.client` could not."""

import asyncio
import contextlib
import inspect

import pytest

from skilld import protocol
from skilld.client import AsyncClient, AsyncRun, Client, Run, Stopped
from tests.client.conftest import options_for

# A `with` block sets these itself. Its run is tied to its connection, and so needs no `pid`.
MANAGED = {"run", "key", "wait_ms", "tied", "pid"}


@pytest.mark.parametrize("run_type", [Run, AsyncRun])
@pytest.mark.parametrize(
    ("method", "request_type"),
    [
        ("__init__", protocol.Admit),
        ("checkpoint", protocol.Checkpoint),
        ("charge", protocol.Charge),
        ("lock", protocol.Locks),
    ],
)
def test_a_run_takes_every_parameter_of_the_protocol(run_type, method, request_type):
    taken = inspect.signature(getattr(run_type, method)).parameters
    assert set(request_type.__struct_fields__) - MANAGED - set(taken) == set()


def test_a_dollar_cap_sees_the_prompt_before_the_call_is_made(sandbox):
    sandbox.serve(
        'caps = [{name = "day", per = "day", max_cost_usd = 1}]\n'
        "prices.big = {input = 3, output = 15}"
    )
    calls = 0
    with Client(**options_for(sandbox)) as client:
        for _ in range(20):
            with contextlib.suppress(Stopped), client.run("long") as run:
                run.checkpoint(reserve=500, model="big", context_tokens=100_000)
                calls += 1
                run.charge(usage={"input_tokens": 100_000, "output_tokens": 500}, model="big")
    assert calls == 3


def test_a_retry_after_from_the_client_holds_the_next_call(sandbox):
    daemon = sandbox.serve('provider_limits = [{name = "acme", provider = "acme"}]')
    with Client(**options_for(sandbox)) as client, client.run("any") as run:
        run.checkpoint(reserve=0, provider="acme")
        run.charge(provider="acme", retry_after_ms=60_000)
        answer = daemon.call("checkpoint", run=run.id, reserve=0, provider="acme")
    assert answer["reason"] == "provider"


def test_a_block_that_only_reads_its_skill_again_leaves_the_parent_running(sandbox):
    sandbox.serve()
    with Client(**options_for(sandbox)) as client, client.run("notes") as outer:
        with client.run("notes", load=True, follows=True) as again:
            again.charge(7)
        assert (again.read, outer.read, sandbox.ledger()) == (True, False, [])
    assert outer.record["tokens"] == 7


def test_both_clients_send_any_other_method(sandbox):
    sandbox.serve()
    with Client(**options_for(sandbox)) as client, client.run("any") as run:
        client.call("renice", run=run.id, priority=7)
        status = asyncio.run(AsyncClient(**options_for(sandbox)).call("status"))
    assert [row["priority"] for row in status["runs"]] == [7]
