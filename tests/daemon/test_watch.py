import gzip
import json
import signal
import socket
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import trio
from msgspec import Raw

from skilld.config import Config
from skilld.daemon.connection import Connection, Outbox
from skilld.daemon.driver import Driver
from skilld.daemon.lines import Splitter, UnfinishedLines
from skilld.daemon.rpc import Request
from skilld.daemon.slices import SLICE_SIZE
from skilld.daemon.status_method import StatusMethod
from skilld.daemon.store import Store
from skilld.daemon.todays_spend import MAX_SKILLS, OTHER_SKILLS, SpendBySkill
from skilld.daemon.watch import MAX_SUBSCRIBERS, Watch
from skilld.kernel.core import Kernel
from skilld.kernel.events import Ended
from skilld.protocol.subscription import Subscribe
from tests.support.daemon import RpcError, eventually
from tests.support.ledger_lines import append, encoded, line


def subscribed(sandbox):
    wire = sandbox.connect()
    wire.call("subscribe", interval_ms=50)
    return wire


def next_frame(wire):
    slices = []
    while (message := wire.read())["method"] == "runs":
        slices.append(message["params"]["runs"])
    return slices, message["params"]


def summary_when(wire, check=lambda _: True):
    def attempt():
        _, summary = next_frame(wire)
        return summary["today"] and check(summary) and summary

    return eventually(attempt)


def spend(wire, skill, tokens, cost_usd):
    run = wire.call("admit", skill=skill)["run"]
    wire.call("charge", run=run, tokens=tokens, cost_usd=cost_usd)
    return run


def centres(summary):
    return [
        (c["skill"], c["runs"], c["tokens"], c["cost_usd"]) for c in summary["today"]["dearest"]
    ]


def test_todays_cost_centres_survive_a_crash_and_agree_with_the_report(sandbox):
    now, long_ago = datetime.now(UTC), datetime.now(UTC) - timedelta(days=2)
    append(sandbox.state / "accounting.jsonl", line("old", 900, t=long_ago.isoformat()))
    rotated = sandbox.state / f"accounting-000001-{now:%Y%m%dT%H%M%SZ}.jsonl.gz"
    today = line("a", 1, t=now.isoformat(), cost_usd=0.1)
    rotated.write_bytes(gzip.compress(encoded(today) + b"damaged\n"))
    wire = sandbox.serve()
    wire.call("finish", run=spend(wire, "a", 10, 0.1))
    watcher = subscribed(sandbox)
    summary_when(watcher)
    ended, live = spend(wire, "a", 100, 0.1), spend(wire, "b", 5, 2.0)
    wire.call("finish", run=ended)
    wire.call("charge", run=ended, tokens=1000, cost_usd=0.4)
    wire.call("record", key="k", skill="old", t=long_ago.isoformat(), calls=[{"tokens": 7}])

    expected = [("b", 1, 5, 2.0), ("a", 3, 1111, 0.7)]
    before = summary_when(watcher, lambda summary: centres(summary) == expected)
    sandbox.stop(signal.SIGKILL)
    wire = sandbox.serve()
    after = summary_when(subscribed(sandbox))
    assert after["today"] == before["today"]
    assert [record["tokens"] for record in after["endings"]] == [100, 10, 1]
    assert [r["t"] for r in after["endings"]] == [r["t"] for r in before["endings"]]

    wire.call("finish", run=live)
    report = json.loads(sandbox.cli("report", "--since", "today", "--json").stdout)["total"]
    total = after["today"]["total"]
    assert [report[f] for f in ("runs", "tokens", "cost_usd")] == [4, 1116, total["cost_usd"]]


def test_a_run_that_ends_while_a_frame_is_built_is_counted_once(sandbox):
    wire = sandbox.serve()
    runs = [spend(wire, "a", 1, 0.01) for _ in range(8 * SLICE_SIZE)]
    watcher = subscribed(sandbox)
    summary_when(watcher)
    while runs:
        # The next frame has begun, so these endings fall between its slices.
        assert watcher.read()["method"] == "runs"
        for _ in range(2 * SLICE_SIZE):
            wire.send("finish", run=runs.pop())
        _, summary = next_frame(watcher)
        assert centres(summary) == [("a", 8 * SLICE_SIZE, 8 * SLICE_SIZE, 4.0)]
        wire.call("hello")


def test_a_subscriber_that_does_not_read_is_passed_over_and_holds_nobody_up(sandbox):
    wire = sandbox.serve("slots = 1")
    for request in [wire.send("admit", skill="x" * 500) for _ in range(1000)]:
        wire.result(request)
    stuck, reader = subscribed(sandbox), subscribed(sandbox)
    for _ in range(4):
        slices, _ = next_frame(reader)
    assert max(map(len, slices)) == SLICE_SIZE
    assert sum(map(len, slices)) == 1000

    wire.call("admit", skill="newest")
    assert [sum(map(len, next_frame(stuck)[0])) for _ in range(2)] == [1000, 1001]


def test_subscribers_are_limited_and_one_that_leaves_makes_room(sandbox):
    wire = sandbox.serve()
    with pytest.raises(RpcError, match="interval_ms"):
        wire.call("subscribe", interval_ms=0)
    others = [subscribed(sandbox) for _ in range(MAX_SUBSCRIBERS)]
    with pytest.raises(RpcError, match="subscribers"):
        wire.call("subscribe")
    for other in others:
        other.close()
    wire.call("hello")
    wire.call("finish", run=spend(wire, "a", 3, 0.5))
    assert centres(summary_when(subscribed(sandbox))) == [("a", 1, 3, 0.5)]


def test_skills_past_the_limit_share_one_cost_centre():
    tally = SpendBySkill()
    for number in range(MAX_SKILLS + 10):
        tally.of(f"skill-{number}").add_run(1, None, unpriced=True)
    today = tally.copy().ranked()
    assert (today.dearest[0].skill, today.dearest[0].tokens) == (OTHER_SKILLS, 10)
    assert (today.total.tokens, today.total.cost_usd) == (MAX_SKILLS + 10, None)


async def test_watching_leaves_nothing_behind_and_a_new_day_starts_afresh(tmp_path, nursery):
    # Whatever the hour, one of these zones began its day after the other.
    zones = sorted(("Etc/GMT+6", "Etc/GMT-6"), key=lambda zone: -datetime.now(ZoneInfo(zone)).hour)
    midnight = datetime.now(ZoneInfo(zones[0])).replace(hour=0, minute=0, second=1)
    append(tmp_path / "accounting.jsonl", line("a", 5, t=midnight.isoformat()))
    ours, theirs = socket.socketpair()
    with closing(Store(tmp_path)) as store, ours, theirs:
        driver, outbox = Driver(Kernel(Config(timezone=zones[0])), store), Outbox()
        status = StatusMethod(driver, {})
        standing = list(driver.observers[Ended])
        subscribe = Watch(driver, nursery, status, list).methods["subscribe"].handle
        connection = Connection(ours, 0, Splitter(UnfinishedLines()), outbox, nursery)
        assert (driver.observers[Ended], nursery.child_tasks) == (standing, set())

        async def tokens_today():
            while True:
                await trio.sleep(0.01)
                if pieces := outbox.take().get(connection):
                    lines = b"".join(pieces).splitlines()
                    connection.send(pieces)
                    if today := json.loads(lines[-1])["params"]["today"]:
                        return today["total"]["tokens"]

        subscribe(Subscribe(50), Request(connection, Raw(b"1")))
        assert await tokens_today() == 5
        driver.configure(Config(timezone=zones[1]))
        assert await tokens_today() == 0
        assert len(driver.observers[Ended]) == len(standing) + 1

        await connection.on_close.pop()()
        while nursery.child_tasks:
            await trio.sleep(0.01)
        assert driver.observers[Ended] == standing
